//! Passes a request on to a run's broker, over one hop on loopback.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::Request;
use hyper::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE};

use crate::client::{self, Client};
use crate::endpoint::Endpoint;
use crate::endpoint::reply::Reply;
use crate::endpoint::request::Received;
use crate::model::{Code, Failure, RunId};
use crate::protocol::RUN_HEADER;

/// This is added to the run's time limit, so that its own reason arrives before we give up.
const MARGIN: Duration = Duration::from_millis(500);

impl Endpoint {
    /// Returns `None` if the run has ended. The router adds no key of its own.
    pub(super) async fn relay(
        &self,
        run: RunId,
        request: &Received<'_>,
        body: &Bytes,
    ) -> Result<Option<Reply>, Failure> {
        let _slot = self.connections.reserve_wait_slot(request.connection)?;
        let (head, name) = (request.head, run.to_string());
        let target = head
            .uri
            .path_and_query()
            .map_or(request.path, |target| target.as_str());
        let mut relayed = Request::builder()
            .method(&head.method)
            .uri(target)
            .header(RUN_HEADER, &name);
        for name in [
            "metadata",
            "x-identity-header",
            AUTHORIZATION.as_str(),
            CONTENT_TYPE.as_str(),
        ] {
            if let Some(value) = head.headers.get(name) {
                relayed = relayed.header(name, value);
            }
        }
        let relayed = relayed
            .body(body.clone())
            .expect("the parts of a request that was parsed");
        let limit = self
            .router
            .registration(run)
            .map_or(self.settings.request_timeout, |run| {
                Duration::from_millis(run.request_timeout_ms)
            });

        match Client::local(run.address(), None, limit + MARGIN)
            .relay(relayed)
            .await
        {
            // Anything may listen on the port of a run that has ended, so the reply must name the run.
            Ok(mut reply)
                if reply
                    .headers()
                    .get(RUN_HEADER)
                    .is_some_and(|proof| *proof == name) =>
            {
                reply.headers_mut().remove(CONNECTION);
                Ok(Some(reply.map(Full::new)))
            }
            Err(client::Error::Failed(failure)) if failure.code == Code::Timeout => Err(failure),
            _ => Ok(None),
        }
    }
}
