//! Answers one request.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};

use super::admit::Presented;
use super::connections::Connection;
use super::graph::is_graph;
use super::reply::{self, Reply};
use super::request::{Attempt, Received, read_body, too_large};
use super::router::{Destination, run_has_ended};
use super::{Endpoint, dialect};
use crate::broker::Grant;
use crate::config::{ASSERTION_PATH, TOKEN_PATH};
use crate::model::{Ask, Failure, Resource};
use crate::peer::Pin;
use crate::protocol::{self, PROFILE_PREFIX, RUN_HEADER, RUN_PREFIX};

const TARGET_LIMIT: usize = 4 * 1024;
const PLAIN: &str = "text/plain; charset=utf-8";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    ManagedIdentity,
    Azd,
    Own,
}

enum Served {
    Token(Grant, Resource),
    /// Another run's broker has made the whole reply.
    Relayed(Reply),
}

impl Endpoint {
    pub(super) async fn answer(
        self: &Arc<Self>,
        connection: &Connection,
        request: Request<Incoming>,
    ) -> Result<Reply, Infallible> {
        self.connections.begin_request(connection);
        let (head, body) = request.into_parts();
        let (named_run, path) = split_name(plain(head.uri.path()), RUN_PREFIX);
        let (profile, path) = split_name(path, PROFILE_PREFIX);
        let (pin, path) = split_name(path, Pin::PREFIX);
        let presented = Presented::of(&head.headers);
        let named_run = presented.run.or(named_run.map(str::as_bytes));
        let request = Received {
            connection,
            head: &head,
            path,
            profile,
            pin,
            presented,
        };
        let mut reply = match named_run {
            None => self.route(&request, body).await,
            Some(name) => Box::pin(self.route_for_run(name, &request, body)).await,
        };
        if path.starts_with(protocol::PREFIX) {
            let version = HeaderValue::from_static(protocol::VERSION);
            reply
                .headers_mut()
                .insert(protocol::VERSION_HEADER, version);
        }
        // A router that has given up the port no longer knows of every run.
        if self.connections.is_draining()
            || (connection.is_routed && self.router.has_given_up_port())
        {
            reply
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.connections.end_request(connection);
        Ok(reply)
    }

    /// A later run may listen on the port of one that has ended, so the name must be checked.
    async fn route_for_run(
        self: &Arc<Self>,
        name: &[u8],
        request: &Received<'_>,
        body: Incoming,
    ) -> Reply {
        let is_ours = self
            .run_id()
            .is_some_and(|own| own.to_string().as_bytes() == name);
        let is_live = is_ours && !request.connection.is_routed && !self.has_run_ended.load(Relaxed);
        let Some(proof) = is_live
            .then(|| HeaderValue::from_bytes(name).ok())
            .flatten()
        else {
            return reply::refusal(&run_has_ended(), false);
        };
        let mut reply = self.route(request, body).await;
        reply.headers_mut().insert(RUN_HEADER, proof);
        reply
    }

    async fn route(self: &Arc<Self>, request: &Received<'_>, body: Incoming) -> Reply {
        let Received {
            head,
            path,
            presented,
            ..
        } = request;
        let dialect = match (&head.method, *path) {
            (&Method::POST, TOKEN_PATH | "/token")
                if presented.bearer.is_some() && (*path == "/token" || !is_form(head)) =>
            {
                Dialect::Azd
            }
            (&Method::GET | &Method::POST, TOKEN_PATH) => Dialect::ManagedIdentity,
            (&Method::GET, protocol::TOKEN) => Dialect::Own,
            (&Method::GET | &Method::POST, ASSERTION_PATH) => {
                let outcome = Box::pin(self.assertion(request)).await;
                return outcome.unwrap_or_else(|failure| reply::refusal(&failure, false));
            }
            (&Method::GET | &Method::HEAD, "/healthz") => {
                return reply::text(StatusCode::OK, PLAIN, "alive\n");
            }
            (&Method::GET | &Method::HEAD, "/readyz") => return Box::pin(self.readiness()).await,
            (&Method::GET | &Method::HEAD, "/metrics") => {
                return self.counters.page(&self.broker, self.connections.count());
            }
            // The box keeps the rare routes from enlarging every connection.
            _ => return Box::pin(self.command(request, body)).await,
        };
        let mut attempt = Attempt::new(request, &self.broker);
        let mut outcome = match self.issue(&mut attempt, dialect, body).await {
            Ok(Served::Relayed(reply)) => return reply,
            Ok(Served::Token(grant, resource)) => Ok((grant, resource)),
            Err(failure) => Err(failure),
        };
        let recorded = self.record(&attempt, outcome.as_ref().map(|(grant, _)| grant));
        if let Err(lost) = recorded.await {
            outcome = outcome.and(Err(lost));
        }
        let granted = outcome.as_ref().map(|(grant, _)| grant);
        match &outcome {
            _ if dialect == Dialect::Azd => reply::for_azd(granted),
            Ok((grant, resource)) => reply::token(grant, resource),
            Err(failure) => reply::refusal(failure, dialect == Dialect::Own),
        }
    }

    /// Notes in `attempt` how far the request got.
    async fn issue(
        &self,
        attempt: &mut Attempt<'_>,
        dialect: Dialect,
        body: Incoming,
    ) -> Result<Served, Failure> {
        let (request, deadline) = (attempt.request, attempt.deadline);
        let Received {
            connection, head, ..
        } = request;
        if dialect == Dialect::Own {
            request.check_version()?;
            self.check_own_routes_are_open(connection)?;
        }
        self.admission.check_headers(&request.presented)?;
        let admitted = self.admit(attempt).await;
        let mut destination = Ok(Destination::Own);
        if dialect != Dialect::Own && !self.says_whose_it_is(attempt) {
            destination = self.destination(request, attempt.admitted_by).await;
        }
        // A run admits its own callers, whatever our `callers` says.
        if !matches!(destination, Ok(Destination::Run(_))) {
            admitted.clone()?;
        }
        let destination = destination?;

        let query = head.uri.query().unwrap_or_default();
        if head.uri.path().len() + query.len() > TARGET_LIMIT {
            return Err(too_large("request line", TARGET_LIMIT));
        }
        let mut content = Bytes::new();
        if !body.is_end_stream() {
            content = Box::pin(read_body(body, deadline)).await?;
        }
        match destination {
            Destination::Own => {}
            Destination::Run(run) => match Box::pin(self.relay(run, request, &content)).await? {
                Some(reply) => return Ok(Served::Relayed(reply)),
                // We answer in the place of a run that has ended, and its key no longer counts.
                None => admitted?,
            },
            Destination::Shell(shell) => {
                attempt.pin = Pin::in_url(&shell.url);
                if let Some(profile) = protocol::profile_in(&shell.url) {
                    let key = shell.key.as_ref().map(|key| key.expose().as_bytes());
                    Box::pin(self.open_profile(attempt, &profile, key)).await?;
                }
            }
        }
        if dialect != Dialect::Own && self.has_run_ended.load(Relaxed) {
            return Err(run_has_ended());
        }

        let ask = match dialect {
            Dialect::Azd => dialect::from_azd(&content)?,
            _ => dialect::from_parameters(query.as_bytes(), &content, dialect == Dialect::Own)?,
        };
        let broker = &Arc::clone(attempt.broker());
        let ask: &Ask = attempt.ask.insert(ask);
        if broker.is_sign_in_check_due() {
            Box::pin(broker.follow_sign_in(deadline)).await?;
        }
        let grant = match broker.cached(ask) {
            Some(answer) => answer.inspect(|_| _ = self.counters.cache_hits.inc())?,
            None => {
                let _slot = self.connections.reserve_wait_slot(connection)?;
                Box::pin(broker.token(ask, deadline)).await?
            }
        };
        let resource = ask.resource.clone();
        if dialect == Dialect::ManagedIdentity && is_graph(&resource, broker.settings()) {
            Box::pin(self.require_chosen_tenant(attempt)).await?;
        }
        attempt.check_pin().await?;
        Ok(Served::Token(grant, resource))
    }

    async fn readiness(&self) -> Reply {
        if self
            .broker
            .follow_sign_in(self.broker.deadline())
            .await
            .is_ok()
            && self.broker.is_ready()
        {
            return reply::text(StatusCode::OK, PLAIN, "ready\n");
        }
        reply::text(
            StatusCode::SERVICE_UNAVAILABLE,
            PLAIN,
            "not ready: `azbroker whoami` says why\n",
        )
    }
}

/// Drops the slashes that some clients add.
fn plain(path: &str) -> &str {
    // The JavaScript SDK doubles the first slash when a variable ends in one.
    let path = path
        .strip_prefix('/')
        .filter(|rest| rest.starts_with('/'))
        .unwrap_or(path);
    path.strip_suffix('/').unwrap_or(path)
}

/// Separates the name that follows `prefix`, if the path starts so, from the rest.
fn split_name<'a>(path: &'a str, prefix: &str) -> (Option<&'a str>, &'a str) {
    match path
        .strip_prefix(prefix)
        .and_then(|rest| Some(rest.split_at(rest.find('/')?)))
    {
        Some((name, rest)) => (Some(name), rest),
        None => (None, path),
    }
}

fn is_form(head: &Parts) -> bool {
    let content_type = head.headers.get(hyper::header::CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/x-www-form"))
}
