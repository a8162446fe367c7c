//! Answers one request.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use tokio::time::{Instant, timeout_at};

use super::admit::Presented;
use super::audit::Event;
use super::connections::Connection;
use super::reply::{self, Reply};
use super::{Endpoint, api, dialect};
use crate::broker::{Grant, Mode};
use crate::config::TOKEN_PATH;
use crate::token::{Account, Ask, Code, Failure};

const TARGET_LIMIT: usize = 4 * 1024;
const BODY_LIMIT: usize = 16 * 1024;
const PLAIN: &str = "text/plain; charset=utf-8";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    ManagedIdentity,
    Azd,
    Own,
}

impl Endpoint {
    pub(super) async fn answer(
        &self,
        connection: &Connection,
        request: Request<Incoming>,
    ) -> Result<Reply, Infallible> {
        self.connections.begin_request(connection);
        let (head, body) = request.into_parts();
        let mut reply = self.route(connection, &head, body).await;
        if self.connections.is_draining() {
            reply
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.connections.end_request(connection);
        Ok(reply)
    }

    async fn route(&self, connection: &Connection, head: &Parts, body: Incoming) -> Reply {
        // The JavaScript SDK doubles the first slash when a variable ends in one.
        let path = head.uri.path();
        let path = path
            .strip_prefix('/')
            .filter(|rest| rest.starts_with('/'))
            .unwrap_or(path);
        let path = path.strip_suffix('/').unwrap_or(path);
        let presented = Presented::of(&head.headers);
        let dialect = match (&head.method, path) {
            (&Method::POST, TOKEN_PATH | "/token")
                if presented.bearer.is_some() && !is_form(head) =>
            {
                Dialect::Azd
            }
            (&Method::GET | &Method::POST, TOKEN_PATH) => Dialect::ManagedIdentity,
            (&Method::GET, api::TOKEN) => Dialect::Own,
            (&Method::GET | &Method::HEAD, "/healthz") => {
                return reply::text(StatusCode::OK, PLAIN, "alive\n");
            }
            (&Method::GET | &Method::HEAD, "/readyz") => return self.readiness(),
            (&Method::GET | &Method::HEAD, "/metrics") => return self.metrics(),
            // Boxed, so that the rare routes do not enlarge every connection.
            _ => return Box::pin(self.command(connection, head, path, &presented)).await,
        };
        let mut event = Event {
            connection,
            admitted_by: None,
            ask: None,
        };
        let outcome = self
            .issue(&mut event, dialect, head, &presented, body)
            .await;
        self.record(&event, outcome.as_ref());
        match (&outcome, &event.ask) {
            _ if dialect == Dialect::Azd => reply::for_azd(outcome.as_ref()),
            (Ok(grant), Some(ask)) => reply::token(grant, &ask.resource),
            (Err(failure), _) => reply::refusal(failure),
            (Ok(_), None) => unreachable!("a token is granted only for what was asked"),
        }
    }

    /// Notes in `event` how far the request got.
    async fn issue(
        &self,
        event: &mut Event<'_>,
        dialect: Dialect,
        head: &Parts,
        presented: &Presented<'_>,
        body: Incoming,
    ) -> Result<Grant, Failure> {
        event.admitted_by = Some(self.admission.admit(event.connection, presented)?);
        let query = head.uri.query().unwrap_or_default();
        if head.uri.path().len() + query.len() > TARGET_LIMIT {
            return Err(too_large("request line", TARGET_LIMIT));
        }
        let (mut deadline, mut content) = (None, Bytes::new());
        if !body.is_end_stream() {
            content = Box::pin(read_body(body, *deadline.insert(self.broker.deadline()))).await?;
        }
        let ask: &Ask = event.ask.insert(match dialect {
            Dialect::Azd => dialect::from_azd(&content)?,
            _ => dialect::from_parameters(query.as_bytes(), &content, dialect == Dialect::Own)?,
        });
        if let Some(answer) = self.broker.cached(ask) {
            return answer.inspect(|_| self.counters.count_cache_hit());
        }
        let _seat = self.connections.take_seat(event.connection)?;
        Box::pin(
            self.broker
                .token(ask, deadline.unwrap_or_else(|| self.broker.deadline())),
        )
        .await
    }

    async fn command(
        &self,
        connection: &Connection,
        head: &Parts,
        path: &str,
        presented: &Presented<'_>,
    ) -> Reply {
        let mut event = Event {
            connection,
            admitted_by: None,
            ask: None,
        };
        let outcome = async {
            event.admitted_by = Some(self.admission.admit(connection, presented)?);
            self.run_command(connection, &head.method, path).await
        };
        outcome.await.unwrap_or_else(|failure| {
            if matches!(failure.code, Code::NotAdmitted | Code::InvalidRequest) {
                self.record(&event, Err(&failure));
            }
            reply::refusal(&failure)
        })
    }

    async fn run_command(
        &self,
        connection: &Connection,
        method: &Method,
        path: &str,
    ) -> Result<Reply, Failure> {
        let (broker, deadline) = (&self.broker, self.broker.deadline());
        let _seat = (method == Method::GET && !broker.is_ready())
            .then(|| self.connections.take_seat(connection))
            .transpose()?;
        match (method, path) {
            (&Method::GET, api::WHOAMI) => Ok(self.status(broker.whoami(deadline).await?)),
            (&Method::GET, api::ACCOUNT) => match broker.account(deadline).await? {
                account if account.principal.tenant_id.is_some() => Ok(self.status(account)),
                _ => Ok(self.status(broker.whoami(deadline).await?)),
            },
            (&Method::GET, api::SUBSCRIPTIONS) => {
                Ok(reply::ok(&broker.subscriptions(deadline).await?))
            }
            (&Method::POST, api::FLUSH) => {
                let flushed = broker.cached_tokens();
                broker.flush();
                tracing::info!("cached tokens were flushed");
                if broker.mode() == Mode::Following {
                    // Readiness goes by a token in hand.
                    let broker = Arc::clone(broker);
                    tokio::spawn(async move { broker.whoami(deadline).await.map(drop) });
                }
                Ok(reply::ok(&api::Flushed { flushed }))
            }
            (&Method::POST, api::STOP) if broker.mode() == Mode::Pinned => Err(Failure::new(
                Code::NotAllowed,
                "this broker belongs to `azbroker exec`",
                "end its command, and it stops too",
            )),
            (&Method::POST, api::STOP) => {
                connection.hold();
                self.stop.notify_one();
                Ok(reply::ok(&api::Stopping {
                    delay_ms: self.settings.shutdown_delay.as_millis() as u64,
                    drain_ms: (self.settings.request_timeout + Duration::from_secs(3)).as_millis()
                        as u64,
                }))
            }
            _ => Err(Failure::new(
                Code::InvalidRequest,
                "no such path or method",
                format!("GET {TOKEN_PATH}?resource=RESOURCE"),
            )),
        }
    }

    fn status(&self, account: Account) -> Reply {
        reply::ok(&api::Status {
            account,
            cloud: self.settings.cloud.az_name().into(),
            arm_url: self.settings.arm.to_string(),
            pinned: self.broker.mode() == Mode::Pinned,
            guards: api::Guards {
                expect_principal: self.settings.expect_principal.clone(),
                allow_resources: self
                    .settings
                    .allowed
                    .resources
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
                allow_tenants: self.settings.allowed.tenants.clone(),
                audit_log: self.audit.is_some(),
            },
        })
    }

    fn readiness(&self) -> Reply {
        if self.broker.is_ready() {
            return reply::text(StatusCode::OK, PLAIN, "ready\n");
        }
        reply::text(
            StatusCode::SERVICE_UNAVAILABLE,
            PLAIN,
            "not ready: `azbroker whoami` says why\n",
        )
    }

    fn record(&self, event: &Event<'_>, outcome: Result<&Grant, &Failure>) {
        self.counters
            .count_request(outcome.err().map(|failure| failure.code));
        if let Err(failure) = outcome {
            tracing::debug!("refused {}: {failure}", event.connection.peer);
        }
        if let Some(audit) = &self.audit {
            audit.record(event, outcome);
        }
    }
}

fn is_form(head: &Parts) -> bool {
    let content_type = head.headers.get(hyper::header::CONTENT_TYPE);
    head.uri.path() != "/token"
        && content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/x-www-form"))
}

async fn read_body(body: Incoming, deadline: Instant) -> Result<Bytes, Failure> {
    if body.size_hint().lower() > BODY_LIMIT as u64 {
        return Err(too_large("body", BODY_LIMIT));
    }
    match timeout_at(deadline, Limited::new(body, BODY_LIMIT).collect()).await {
        Ok(Ok(content)) => Ok(content.to_bytes()),
        Ok(Err(error)) if error.is::<http_body_util::LengthLimitError>() => {
            Err(too_large("body", BODY_LIMIT))
        }
        Ok(Err(_)) => Err(Failure::new(
            Code::InvalidRequest,
            "the body is cut short or malformed",
            "send it whole",
        )),
        Err(_) => Err(Failure::new(
            Code::Timeout,
            "the body did not arrive within request_timeout",
            "send it at once",
        )),
    }
}

fn too_large(part: &str, limit: usize) -> Failure {
    Failure::new(
        Code::InvalidRequest,
        format!("the {part} is over the limit of {limit} bytes"),
        "send only the resource and an identity",
    )
}
