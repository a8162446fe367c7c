//! OIDC assertions for a run's providers, in the dialects of GitHub Actions and Azure Pipelines.

use serde_json::json;

use super::Endpoint;
use super::reply::{self, Reply};
use super::request::Received;
use crate::model::{Code, Failure, Id};

impl Endpoint {
    /// The audience that a caller names is ignored, so an assertion is only ever good for Entra.
    pub(super) async fn assertion(&self, request: &Received<'_>) -> Result<Reply, Failure> {
        self.admission.check_headers(&request.presented)?;
        // An assertion opens more than a token does, so no other key and no kind of caller will do.
        let has_key = |run: &super::OwnRun| {
            request
                .presented
                .bearer
                .is_some_and(|key| run.key.matches(key))
        };
        if !self.run.as_ref().is_some_and(has_key)
            || self
                .has_run_ended
                .load(std::sync::atomic::Ordering::Relaxed)
        {
            return Err(Failure::new(
                Code::NotAdmitted,
                "an assertion is given only to a live run, for its own key",
                "start the tool under `azbroker exec`",
            ));
        }
        let query = request.head.uri.query().unwrap_or_default();
        let mut parameters = form_urlencoded::parse(query.as_bytes());
        let connection = parameters.find(|(name, _)| name == "serviceConnectionId");
        let connection = connection
            .map(|(name, id)| Id::parameter(&name, &id))
            .transpose()?;
        let _slot = self.connections.reserve_wait_slot(request.connection)?;
        let assertion = self.broker.assertion(connection.as_ref()).await?;
        Ok(reply::ok(
            &json!({ "value": assertion.expose(), "oidcToken": assertion.expose() }),
        ))
    }
}
