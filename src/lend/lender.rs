//! The near end of a line. The far end may be hostile, so it gets this run's tokens and account and
//! nothing else, at a bounded rate and in bounded memory.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use hyper::{Method, Request};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::line::{self, Answer, Greeting, QUESTION_LIMIT, Question, Ready, RemoteExec};
use crate::client::Link;
use crate::config::TOKEN_PATH;
use crate::env::Env;
use crate::model::{Code, Failure, Secret, one_line};
use crate::peer::Peer;
use crate::protocol::{self, LENT_TO_HEADER, Status, VERSION};

const TOKEN_ROUTES: [&str; 3] = [TOKEN_PATH, "/token", protocol::TOKEN];
const STATUS_ROUTES: [&str; 2] = [protocol::ACCOUNT, protocol::WHOAMI];
const OPEN_QUESTIONS: usize = 32;
/// Each question takes a connection to the broker, and a flood must not use up this machine's ports.
const PACE: Duration = Duration::from_millis(5);

pub(super) struct Lender {
    run: Peer,
    pub status: Status,
}

impl Lender {
    /// `env` is the environment of the run's command.
    pub(super) async fn of_run(env: &Env, patience: Duration) -> Result<Self, Failure> {
        let link = Link::from_env(env)
            .ok_or_else(|| Failure::usage("there is no run to lend", "use `azbroker exec`"))?;
        let run = Peer { link, patience };
        let status = for_far_end(run.status().await?);
        Ok(Self { run, status })
    }

    /// It is the same for every run of one identity and its limits, so Compose has no reason to recreate a container.
    pub(super) fn identity(&self) -> String {
        let account = &self.status.account;
        short_hash(&line::encode(&(
            &account.principal.tenant_id,
            account.user_name(),
            &account.subscription_id,
            &account.profile,
            &self.status.guards,
        )))
    }

    /// Serves the relay at `name` until it hangs up. Anything that it should not have sent ends the line.
    pub(super) async fn serve(
        &self,
        name: &str,
        mut input: impl AsyncBufRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
        exec: Option<RemoteExec>,
    ) -> Result<(), Failure> {
        let patience = self.run.patience;
        let greeting = Greeting {
            version: VERSION.into(),
            identity: self.identity(),
            patience,
            exec,
        };
        // If the relay did not start, what it printed says more than this error would.
        drop(output.write_all(&line::encode(&greeting)).await);
        match timeout(patience, receive::<Ready>(&mut input)).await {
            Ok(Ok(Some(ready))) => ready?,
            Ok(Ok(None)) => return Ok(()),
            Ok(Err(failure)) => return Err(failure),
            Err(_) => return Err(stalled("did not start in time")),
        }

        let mut pace = interval(PACE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let questions = stream::unfold((input, pace), |(mut input, mut pace)| async {
            pace.tick().await;
            let question = receive::<Question>(&mut input).await.transpose()?;
            Some((question, (input, pace)))
        });
        let answer = |question: Result<Question, Failure>| async {
            let question = question?;
            Ok::<_, Failure>(Answer {
                id: question.id,
                reply: self.ask(name, question).await,
            })
        };
        let mut answers = std::pin::pin!(questions.map(answer).buffer_unordered(OPEN_QUESTIONS));
        while let Some(answer) = answers.next().await {
            match timeout(patience, output.write_all(&line::encode(&answer?))).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => break,
                Err(_) => return Err(stalled("does not read its answers")),
            }
        }
        Ok(())
    }

    async fn ask(&self, name: &str, question: Question) -> Result<(u16, String), Failure> {
        let is_status = STATUS_ROUTES.contains(&question.path.as_str());
        let key = self.run.link.key.as_ref().map_or("", Secret::expose);
        let request = request(key, name, question)?;
        let reply = self.run.client()?.relay(request).await?;
        let body = match serde_json::from_slice(reply.body()) {
            Ok(status) if is_status => line::encode(&for_far_end(status)).into(),
            _ => reply.body().clone(),
        };
        let body = String::from_utf8_lossy(&body).into();
        Ok((reply.status().as_u16(), body))
    }
}

/// What the run's broker is asked, under its `key`, for the relay at `name`.
pub(crate) fn request(
    key: &str,
    name: &str,
    question: Question,
) -> Result<Request<Bytes>, Failure> {
    let path = question.path.as_str();
    if !(STATUS_ROUTES.contains(&path)
        || TOKEN_ROUTES.contains(&path)
        || path == protocol::SUBSCRIPTIONS)
    {
        return Err(Failure::new(
            Code::NotAllowed,
            "a run lends its tokens and its account, and nothing else",
            "run this command on the machine where the run was started",
        ));
    }
    let method = if question.is_post {
        Method::POST
    } else {
        Method::GET
    };
    let name = form_urlencoded::byte_serialize(name.as_bytes());
    let mut request = Request::builder()
        .method(method)
        .uri(format!("{}?{}", question.path, question.query))
        .header("X-IDENTITY-HEADER", key)
        .header(LENT_TO_HEADER, String::from_iter(name));
    let bearer = question.has_bearer.then(|| format!("Bearer {key}"));
    for (header, value) in [
        (AUTHORIZATION, bearer),
        (CONTENT_TYPE, question.content_type),
        (USER_AGENT, question.user_agent),
    ] {
        if let Some(value) = value {
            request = request.header(header, value);
        }
    }
    (request.body(question.body.into()))
        .map_err(|_| Failure::usage("the request is not valid HTTP", "encode its query"))
}

/// Paths and ports of this machine would mean something else at the far end.
fn for_far_end(mut status: Status) -> Status {
    status.account.az_folder = None;
    status.account.login_command = None;
    status.standard_address = None;
    status.daemon_url = None;
    status
}

/// Gives `None` at the end of the input.
async fn receive<T: DeserializeOwned>(
    input: &mut (impl AsyncBufRead + Unpin),
) -> Result<Option<T>, Failure> {
    let mut line = Vec::new();
    let read = input
        .take(QUESTION_LIMIT)
        .read_until(b'\n', &mut line)
        .await;
    if !read.is_ok_and(|length| length > 0) {
        return Ok(None);
    }
    serde_json::from_slice(&line).map(Some).map_err(|_| {
        let text = one_line(&String::from_utf8_lossy(&line), 200);
        Failure::usage(
            format!("what came from its relay is no message of azbroker's: {text}"),
            "use one version of azbroker at both ends, and start it again",
        )
    })
}

fn stalled(how: &str) -> Failure {
    let fix = "check that it is not paused or overloaded, and start it again";
    Failure::new(Code::Timeout, format!("its relay {how}"), fix)
}

pub(super) fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..8])
}
