//! The routes behind our own commands, and those by which brokers share the standard port.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::Method;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::Endpoint;
use super::connections::Connection;
use super::reply::{self, Reply};
use super::request::{Attempt, Received, read_body};
use super::router::Destination;
use crate::broker::{Broker, Mode};
use crate::client::Client;
use crate::config::TOKEN_PATH;
use crate::model::{Account, Code, Failure, Id, Reason};
use crate::os::blocking::inspect_system;
use crate::os::process::ExitWatch;
use crate::os::process::table::ProcessId;
use crate::protocol::{self, Flushed, Guards, Holder, Status, Stopping};

impl Endpoint {
    pub(super) async fn command(&self, request: &Received<'_>, body: Incoming) -> Reply {
        let mut attempt = Attempt::new(request, &self.broker);
        let failure = match self.admit_and_run(&mut attempt, body).await {
            Ok(reply) => return reply,
            Err(failure) => failure,
        };
        if matches!(
            failure.code,
            Code::NotAdmitted | Code::NotAllowed | Code::InvalidRequest
        ) {
            drop(self.record(&attempt, Err(&failure)).await);
        }
        reply::refusal(&failure, request.path.starts_with(protocol::PREFIX))
    }

    async fn admit_and_run(
        &self,
        attempt: &mut Attempt<'_>,
        body: Incoming,
    ) -> Result<Reply, Failure> {
        let request = attempt.request;
        let Received {
            connection,
            head,
            path,
            ..
        } = request;
        self.admission.check_headers(&request.presented)?;
        // These give out no token and no identity, so our own user needs no key for them.
        if protocol::PORT_ROUTES.contains(path) {
            connection.require_own_user(&self.admission.owners).await?;
            return self.share_port(request, body).await;
        }
        request.check_version()?;
        if (&head.method, *path) == (&Method::GET, protocol::ROUTE) && connection.is_routed {
            return self.tell_route(attempt).await;
        }
        if *path != protocol::ATTACH {
            self.check_own_routes_are_open(connection)?;
        }
        self.admit(attempt).await?;
        let broker = attempt.broker();
        match (&head.method, *path) {
            (&Method::GET, protocol::ROUTE) => Ok(reply::ok(&self.run_id())),
            (&Method::POST, protocol::ATTACH) => self
                .attach(self.json(body).await?)
                .await
                .map(|()| reply::ok(&())),
            (&Method::POST, protocol::FLUSH) => {
                if attempt.of_profile.is_none() {
                    self.profiles.iter().for_each(|profiles| profiles.flush());
                }
                self.flush(broker).await
            }
            (&Method::POST, protocol::LEAVE) => self.let_leave().await.map(|()| reply::ok(&())),
            (&Method::POST, protocol::STOP) => self.stop(connection).await,
            (&Method::GET, path) => {
                let reply = self
                    .describe(broker, connection, path, head.uri.query())
                    .await?;
                attempt.check_pin().await.map(|()| reply)
            }
            _ => Err(no_such_route()),
        }
    }

    async fn share_port(&self, request: &Received<'_>, body: Incoming) -> Result<Reply, Failure> {
        let (connection, router) = (request.connection, &self.router);
        let route = (&request.head.method, request.path);
        if route == (&Method::POST, protocol::RUNS) && connection.is_routed {
            // The router must hear of a run that we cannot understand too.
            let run = self.json(body).await;
            router.register(request.check_version().and(run))?;
            connection.is_registration.store(true, Relaxed);
        }
        request.check_version()?;
        let process = ProcessId::own();
        match route {
            (_, protocol::RUNS) if connection.is_routed => Ok(reply::ok(&Holder { process })),
            (&Method::GET, protocol::PORT) => Ok(reply::ok(&router.port_state())),
            (&Method::POST, protocol::CLAIM_PORT) => Ok(reply::ok(&router.offer_port()?)),
            (&Method::POST, protocol::RELEASE_PORT) => Ok(reply::ok(&router.port.release().await?)),
            (&Method::POST, protocol::TAKE_PORT) => Ok(reply::ok(&router.port.take().await?)),
            _ => Err(no_such_route()),
        }
    }

    /// A daemon answers for every caller that is in no run, since this gives out no token.
    async fn tell_route(&self, attempt: &mut Attempt<'_>) -> Result<Reply, Failure> {
        let request = attempt.request;
        let admitted = self.admit(attempt).await;
        if !request.connection.is_own_user(&self.admission.owners).await {
            admitted?;
        }
        let relayed = match self.destination(request, attempt.admitted_by).await {
            Ok(Destination::Run(run)) => self.relay(run, request, &Default::default()).await?,
            Err(failure) if self.run.is_some() => return Err(failure),
            _ => None,
        };
        Ok(relayed.unwrap_or_else(|| reply::ok(&self.run_id())))
    }

    async fn describe(
        &self,
        broker: &Arc<Broker>,
        connection: &Connection,
        path: &str,
        query: Option<&str>,
    ) -> Result<Reply, Failure> {
        let deadline = broker.deadline();
        let _slot = (!broker.is_ready())
            .then(|| self.connections.reserve_wait_slot(connection))
            .transpose()?;
        match path {
            protocol::WHOAMI => Ok(self.status(broker, broker.whoami(deadline).await?)),
            protocol::ACCOUNT => {
                match broker.account(deadline).await.map_err(|failure| {
                    match broker.settings().az_config_dir {
                        Some(_) => failure.because(Reason::OtherAzFolder),
                        None => failure,
                    }
                })? {
                    account if account.principal.tenant_id.is_some() => {
                        Ok(self.status(broker, account))
                    }
                    _ => Ok(self.status(broker, broker.whoami(deadline).await?)),
                }
            }
            protocol::SUBSCRIPTIONS => {
                let parameter = |wanted: &str| {
                    let mut all = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
                    all.find_map(|(name, value)| (name == wanted).then_some(value))
                };
                let tenants = Id::list(&parameter("tenants").unwrap_or_default());
                let listing = match parameter("recent").as_deref() {
                    Some("true") => broker.recent_subscriptions(&tenants, deadline).await?,
                    _ => broker.subscriptions(&tenants, deadline).await?,
                };
                Ok(reply::ok(&listing))
            }
            _ => Err(no_such_route()),
        }
    }

    fn status(&self, broker: &Broker, account: Account) -> Reply {
        let (settings, run) = (broker.settings(), self.run.as_ref());
        reply::ok(&Status {
            account,
            cloud: settings.cloud.az_name().into(),
            arm_url: settings.arm_url.to_string(),
            graph_url: settings.graph_url.to_string(),
            pinned: broker.mode() == Mode::Pinned,
            guards: Guards {
                expect_principal: settings.expect_principal.clone(),
                allow_resources: settings
                    .allowed_resources()
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
                allow_tenants: settings.allow_tenants.clone(),
                audit_log: settings.audit_log.is_some() || self.settings.audit_log.is_some(),
            },
            is_limited: settings.restricts() || settings.outer.any,
            client_id_aliases: settings.client_id_aliases.clone(),
            standard_address: run.map(|_| settings.listen),
            daemon_url: run.and_then(|run| run.daemon_url.clone()),
        })
    }

    async fn flush(&self, broker: &Arc<Broker>) -> Result<Reply, Failure> {
        broker.flush_upstream().await?;
        let flushed = broker.cached_tokens();
        broker.flush();
        tracing::info!(flushed, "cached tokens were flushed");
        if broker.mode() == Mode::Following {
            // The daemon is ready only while it holds a token, so it gets a new one now.
            let broker = Arc::clone(broker);
            tokio::spawn(async move { broker.whoami(broker.deadline()).await.map(drop) });
        }
        Ok(reply::ok(&Flushed { flushed }))
    }

    async fn stop(&self, connection: &Connection) -> Result<Reply, Failure> {
        let millis = |time: Duration| time.as_millis() as u64;
        if let Some(outer) = self.outer_client() {
            let mut reply = reply::ok(&Stopping {
                delay_ms: millis(outer?.stop().await?),
                drain_ms: 0,
            });
            reply
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
            return Ok(reply);
        }
        if self.run.is_some() {
            return Err(Failure::new(
                Code::NotAllowed,
                "this broker belongs to `azbroker exec`",
                "end its command, and it stops too",
            ));
        }
        connection.hold();
        let relaying = self.router.relaying_until() - Instant::now();
        self.stop.notify_one();
        Ok(reply::ok(&Stopping {
            delay_ms: millis(self.settings.shutdown_delay),
            drain_ms: millis(self.settings.request_timeout.max(relaying) + Duration::from_secs(3)),
        }))
    }

    /// The outer run is asked first, so that its audit log gets the refusal too.
    async fn let_leave(&self) -> Result<(), Failure> {
        let Some(run) = &self.run else {
            return Ok(());
        };
        if let Some(outer) = run.outer.as_ref().filter(|outer| outer.run.is_some()) {
            outer.client(self.settings.request_timeout)?.leave().await?;
        }
        if self.settings.restricts() {
            return Err(Failure::new(
                Code::NotAllowed,
                "this run has limits, so a command inside it cannot sign in by itself or leave it",
                "run that command outside this `azbroker exec`",
            ));
        }
        Ok(())
    }

    async fn attach(&self, inner_broker: ProcessId) -> Result<(), Failure> {
        let watch = ExitWatch::new(inner_broker.pid).map_err(|error| {
            Failure::system(format!("cannot watch the inner run: {error}"), "try again")
        })?;
        // In another pid namespace its pid is another process, which may never end.
        if !inspect_system(move || inner_broker.is_alive()).await? {
            return Err(Failure::system(
                "the outer run cannot see the inner one's processes, so it will not stay for it",
                "keep the outer command running until the inner one has ended",
            ));
        }
        let count = self.inner_runs.clone();
        count.send_modify(|count| *count += 1);
        tokio::spawn(async move {
            watch.exited().await;
            count.send_modify(|count| *count -= 1);
        });
        Ok(())
    }

    fn outer_client(&self) -> Option<Result<Client, Failure>> {
        Some(
            self.run
                .as_ref()?
                .outer
                .as_ref()?
                .client(self.settings.request_timeout),
        )
    }

    async fn json<T: DeserializeOwned>(&self, body: Incoming) -> Result<T, Failure> {
        serde_json::from_slice(&read_body(body, self.broker.deadline()).await?).map_err(|_| {
            Failure::usage(
                "the body is not what this route takes",
                "use one version of azbroker",
            )
        })
    }
}

fn no_such_route() -> Failure {
    Failure::usage(
        "no such path or method",
        format!("GET {TOKEN_PATH}?resource=RESOURCE"),
    )
}
