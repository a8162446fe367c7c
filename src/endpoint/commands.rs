//! The routes behind our own commands, and those by which brokers share the standard port.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::Method;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use serde::de::DeserializeOwned;

use super::Endpoint;
use super::audit::Attempt;
use super::connections::Connection;
use super::reply::{self, Reply};
use super::request::{Received, read_body};
use super::router::{no_daemon, run_has_ended};
use crate::broker::{Broker, Mode};
use crate::client::Client;
use crate::config::TOKEN_PATH;
use crate::model::{Account, Code, Failure, Id, Reason};
use crate::os::process::ExitWatch;

use crate::protocol::{self, Flushed, Guards, Holder, Status, Stopping};

impl Endpoint {
    pub(super) async fn command(self: &Arc<Self>, request: &Received<'_>, body: Incoming) -> Reply {
        let mut attempt = Attempt {
            connection: request.connection,
            admitted_by: None,
            ask: None,
        };
        let outcome = self.admit_and_run(&mut attempt, request, body).await;
        outcome.unwrap_or_else(|failure| {
            if matches!(
                failure.code,
                Code::NotAdmitted | Code::NotAllowed | Code::InvalidRequest
            ) {
                self.record(&attempt, Err(&failure));
            }
            reply::refusal(&failure, request.path.starts_with(protocol::PREFIX))
        })
    }

    /// On the standard port our own commands look for a daemon, so a run does not answer them there.
    pub(super) fn check_own_routes_are_open(&self, connection: &Connection) -> Result<(), Failure> {
        match &self.run {
            Some(_) if connection.is_routed => Err(no_daemon()),
            Some(_) if self.has_run_ended.load(Relaxed) && !self.has_inner_runs() => {
                Err(run_has_ended())
            }
            _ => Ok(()),
        }
    }

    async fn admit_and_run(
        self: &Arc<Self>,
        attempt: &mut Attempt<'_>,
        request: &Received<'_>,
        body: Incoming,
    ) -> Result<Reply, Failure> {
        let Received {
            connection,
            head,
            path,
            presented,
            ..
        } = request;
        request.check_version()?;
        // These give out no token and no identity, so they need no key.
        if let (
            &Method::POST,
            protocol::CLAIM_PORT | protocol::RELEASE_PORT | protocol::TAKE_PORT,
        ) = (&head.method, *path)
        {
            self.admission.check_headers(presented)?;
            self.require_own_user(connection).await?;
            return match *path {
                protocol::CLAIM_PORT => self.offer_port().map(|handover| reply::ok(&handover)),
                protocol::RELEASE_PORT => self.release_port().await.map(|()| reply::ok(&())),
                _ => self.take_port().await.map(|()| reply::ok(&())),
            };
        }
        if ![protocol::ROUTE, protocol::RUNS, protocol::ATTACH].contains(path) {
            self.check_own_routes_are_open(connection)?;
        }
        let admitted_by = *attempt
            .admitted_by
            .insert(self.admission.admit(connection, presented).await?);
        let of_profile = match request.named_profile()? {
            Some(profile) => Some(
                self.broker_of_profile(&profile, request, admitted_by)
                    .await?,
            ),
            None => None,
        };
        let broker = of_profile.as_ref().unwrap_or(&self.broker);
        let holder = || {
            reply::ok(&Holder {
                pid: std::process::id(),
            })
        };
        match (&head.method, *path) {
            (&Method::GET, protocol::ROUTE) if connection.is_routed => {
                let relayed = self
                    .relay_to_own_run(request, &Default::default(), None, admitted_by)
                    .await?;
                Ok(relayed.unwrap_or_else(|| reply::ok(&self.run_id())))
            }
            (&Method::GET, protocol::ROUTE) => self
                .check_own_routes_are_open(connection)
                .map(|()| reply::ok(&self.run_id())),
            (&Method::GET, protocol::RUNS) if connection.is_routed => Ok(holder()),
            (&Method::POST, protocol::RUNS) if connection.is_routed => {
                self.require_own_user(connection).await?;
                self.router
                    .register(self.json(body).await?)
                    .await
                    .map(|()| holder())
            }
            (&Method::POST, protocol::ATTACH) => {
                self.attach(self.json(body).await?).map(|()| reply::ok(&()))
            }
            (&Method::POST, protocol::FLUSH) => {
                if of_profile.is_none() {
                    self.profiles.iter().for_each(|profiles| profiles.flush());
                }
                self.flush(broker).await
            }
            (&Method::POST, protocol::LEAVE) => self.let_leave().await.map(|()| reply::ok(&())),
            (&Method::POST, protocol::STOP) => self.stop(connection).await,
            (&Method::GET, path) => {
                self.describe(broker, connection, path, head.uri.query())
                    .await
            }
            _ => Err(no_such_route()),
        }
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
            graph_url: Some(settings.graph_url.to_string()),
            pinned: broker.mode() == Mode::Pinned,
            guards: Guards {
                expect_principal: settings.expect_principal.clone(),
                allow_resources: settings
                    .allowed_resources()
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
                allow_tenants: settings.allow_tenants.clone(),
                audit_log: self.audit.is_some(),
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
        self.stop.notify_one();
        Ok(reply::ok(&Stopping {
            delay_ms: millis(self.settings.shutdown_delay),
            drain_ms: millis(self.settings.request_timeout + Duration::from_secs(3)),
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

    fn attach(&self, inner_broker: u32) -> Result<(), Failure> {
        let watch = ExitWatch::new(inner_broker).map_err(|error| {
            Failure::system(format!("cannot watch the inner run: {error}"), "try again")
        })?;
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

    pub(super) async fn require_own_user(&self, connection: &Connection) -> Result<(), Failure> {
        match self
            .admission
            .owners
            .peer_is_mine(connection.local, connection.peer)
            .await
        {
            Ok(true) => Ok(()),
            _ => Err(Failure::new(
                Code::NotAdmitted,
                "the caller is not known to be the broker's user, and that is needed here",
                "run as the broker's user, or set the run's callers to loopback",
            )),
        }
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
