//! Passes a request on to a run's broker, over one hop on loopback.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::Request;
use hyper::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE};

use crate::client::{self, Client, retrying};
use crate::endpoint::reply::Reply;
use crate::endpoint::request::Received;
use crate::model::{Code, Failure, Retry, RunId};
use crate::protocol::{CALLER_HEADER, RUN_HEADER};

const PROBE_PATIENCE: Duration = Duration::from_secs(1);

/// Returns `None` if the run has ended. The router adds no key of its own.
pub(super) async fn pass_on(
    run: RunId,
    request: &Received<'_>,
    body: &Bytes,
    patience: Duration,
) -> Result<Option<Reply>, Failure> {
    let Received {
        head, connection, ..
    } = request;
    let target = head.uri.path_and_query();
    let mut relayed = Request::builder()
        .method(&head.method)
        .uri(target.map_or(request.path, |target| target.as_str()))
        .header(
            CALLER_HEADER,
            format!("{} {}", connection.peer, connection.local),
        );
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
    let relayed = relayed.body(body.clone());
    send(
        run,
        relayed.expect("the parts of a request that was parsed"),
        patience,
    )
    .await
}

pub(super) async fn has_ended(run: RunId) -> bool {
    let probe = Request::get("/healthz").body(Bytes::new());
    let reply = send(run, probe.expect("a constant request"), PROBE_PATIENCE).await;
    matches!(reply, Ok(None))
}

async fn send(
    run: RunId,
    mut request: Request<Bytes>,
    patience: Duration,
) -> Result<Option<Reply>, Failure> {
    let name = run.to_string();
    let header = name.parse().expect("a run's name is plain text");
    request.headers_mut().insert(RUN_HEADER, header);
    let broker = Client::local(run.address(), None, patience);
    let attempt = || async {
        match broker.relay(request.clone()).await {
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
            // A crowded broker hangs up, and we may be out of descriptors. Neither shows an end.
            Err(client::Error::Failed(failure))
                if failure.retry != Retry::No || failure.code == Code::Timeout =>
            {
                Err(client::Error::Failed(failure))
            }
            _ => Ok(None),
        }
    };
    retrying(patience, attempt).await
}
