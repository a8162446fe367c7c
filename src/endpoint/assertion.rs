//! OIDC assertions for a run's providers, in the dialects of GitHub Actions and Azure Pipelines.

use serde_json::json;

use super::Endpoint;
use super::reply::{self, Reply};
use super::request::Received;
use crate::azcli::{self, Profile};
use crate::env::Env;
use crate::model::{Code, Failure, Id};
use crate::os::blocking::inspect_system;
use crate::os::process::table::variables;
use crate::vars;

/// The only variables of a caller that are read here.
const OF_PROVIDER: [&str; 5] = [
    vars::AZBROKER_EXPORTED,
    vars::AZBROKER_STAND_IN,
    vars::AZURE_CONFIG_DIR,
    vars::ARM_SUBSCRIPTION_ID,
    vars::ARM_USE_OIDC,
];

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
        self.check_against_az(request).await?;
        let assertion = self.broker.assertion(connection.as_ref()).await?;
        Ok(reply::ok(
            &json!({ "value": assertion.expose(), "oidcToken": assertion.expose() }),
        ))
    }

    /// A provider that we sent here would have followed `az` with no broker. It never calls the
    /// stand-in, so only its variables can show that a script has since pointed `az` elsewhere.
    async fn check_against_az(&self, request: &Received<'_>) -> Result<(), Failure> {
        let (owners, connection) = (self.admission.owners.clone(), request.connection);
        let (local, peer) = (connection.local, connection.peer);
        let commands = Vec::from_iter(self.run.iter().map(|run| run.registration.command.pid));
        let read = move || variables(owners.peer_process(local, peer, &commands)?, OF_PROVIDER);
        let values = inspect_system(read).await?.unwrap_or_default();
        let set = OF_PROVIDER.into_iter().zip(values);
        let env = Env::from_iter(set.filter_map(|(name, value)| Some((name, value?))));

        let mut default = azcli::last_choice(&env).await?;
        if env.has(vars::AZURE_CONFIG_DIR)
            && !env.is_exported(vars::AZURE_CONFIG_DIR)
            && let Some(theirs) = Profile::of(&env).await?.default_account()
        {
            let ours = self.broker.account(self.broker.deadline()).await?;
            if env.is_exported(vars::ARM_USE_OIDC) && !theirs.user.is(&ours) {
                return Err(Failure::new(
                    Code::WrongIdentity,
                    format!(
                        "az is {} in the folder that AZURE_CONFIG_DIR names, but this provider would be {ours}",
                        theirs.user.name
                    ),
                    "start the script with `azbroker exec --via cli`, or leave AZURE_CONFIG_DIR as the run set it",
                ));
            }
            default = Some(theirs.id.clone());
        }
        match env.text(vars::ARM_SUBSCRIPTION_ID) {
            Some(ours) if env.is_exported(vars::ARM_SUBSCRIPTION_ID) => {
                azcli::check_same_subscription(&ours, default.as_ref())
            }
            _ => Ok(()),
        }
    }
}
