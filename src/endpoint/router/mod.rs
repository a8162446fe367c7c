//! Sends each request on the standard port to the run or the shell that its caller belongs to.
//!
//! azurerm and azuread call that port with no key, so only their process can tell whose they are.

mod port;
mod relay;
mod rule;
mod runs;
mod sockets;

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use port::{Port, Wire};
pub(crate) use rule::{Destination, no_daemon, run_has_ended};
use rule::{Situation, Verdict, judge};
use runs::Runs;
pub(crate) use runs::digest_of;
use sockets::Sockets;
pub(crate) use sockets::{Server, cannot_listen};

use super::caller::{Caller, Shell, Survey};
use super::connections::Connection;
use super::profiles::ProfileBrokers;
use super::reply::Reply;
use super::request::Received;
use crate::config::{Callers, Settings};
use crate::model::{Failure, RunId};
use crate::os::blocking::inspect_system;
use crate::os::socket_owner::Owners;
use crate::protocol::{Handover, PortState, ROUTE, Registration};

/// This is added to a run's time limit, so that its own reason arrives before we give up.
const MARGIN: Duration = Duration::from_millis(500);

/// How long a caller waits for the survey, or for its run to register.
const PATIENCE: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct Router {
    pub port: Arc<Port<Sockets>>,
    runs: Arc<Runs>,
    /// A daemon has none.
    own: Option<RunId>,
    /// A run has none.
    profiles: Option<Arc<dyn ProfileBrokers>>,
    owners: Owners,
    /// A daemon takes it when it starts. A run needs none, since it serves no caller that it cannot place.
    survey: Arc<OnceCell<Survey>>,
    request_timeout: Duration,
    /// The latest deadline of any request that was relayed.
    relaying_until: Mutex<Instant>,
}

impl Router {
    pub(super) fn new(
        settings: &Settings,
        own: Option<&Registration>,
        profiles: Option<Arc<dyn ProfileBrokers>>,
        owners: Owners,
        server: Weak<dyn Server>,
    ) -> Self {
        let runs = Arc::<Runs>::default();
        let router = Self {
            port: Port::new(Sockets {
                address: settings.listen,
                server,
                own: own.cloned(),
                runs: Arc::clone(&runs),
            }),
            runs,
            own: own.map(|own| own.id),
            profiles,
            owners,
            survey: Arc::new(OnceCell::new_with(own.map(|_| Survey::default()))),
            request_timeout: settings.request_timeout,
            relaying_until: Mutex::new(Instant::now()),
        };
        match own {
            Some(own) => drop(router.runs.add(own.clone())),
            None => {
                let survey = Arc::clone(&router.survey);
                tokio::spawn(async move { _ = survey.get_or_init(take_survey).await });
            }
        }
        router
    }

    /// Serves a daemon's listener.
    pub(crate) fn hold(&self, listener: TcpListener) {
        self.port.hold_as_daemon(self.port.wire.serve(listener));
    }

    /// Whether any run but our own depends on us for the standard port.
    pub(crate) async fn has_other_live_runs(&self) -> bool {
        !self.port.wire.other_runs().await.is_empty()
    }

    pub(super) fn has_met_run(&self) -> bool {
        self.runs.has_met_any()
    }

    /// A router that has given up the port no longer knows of every run.
    pub(super) fn has_given_up_port(&self) -> bool {
        self.has_met_run() && !self.port.is_held()
    }

    /// While no run or profile is in play, every caller is the daemon's, and none costs a search.
    pub(super) fn is_needed_for(&self, connection: &Connection) -> bool {
        connection.is_routed
            && connection.is_from_this_machine()
            && (self.is_any_in_play() || self.port.unsettled_until().is_some())
    }

    /// `admitted_by` is the holder's own verdict. A caller that it does not admit may still be a run's.
    pub(super) async fn destination(
        &self,
        request: &Received<'_>,
        admitted_by: Option<Callers>,
    ) -> Result<Destination, Failure> {
        let connection = request.connection;
        // A run's own broker checks its key, so the router only has to recognise it.
        let mut digests = request.presented.keys().map(|key| digest_of(&key));
        let keyed = digests.find_map(|digest| self.runs.find(|run| run.key_digest == digest));
        if let Some(run) = keyed {
            return Ok(self.for_run(run.id));
        }
        let is_own_user = connection.is_own_user(&self.owners).await;
        let is_open = |run: &Registration| run.callers == Callers::Loopback;
        if admitted_by.is_none() && !is_own_user && self.runs.find(is_open).is_none() {
            return Ok(Destination::Own);
        }
        let caller = match self.place(connection).await? {
            None => return Ok(Destination::Own),
            // `exec` asks where its command will be sent, while it still has its shell's variables.
            Some(Caller::Shell(Shell {
                command_of: Some(run),
                ..
            })) if request.path == ROUTE => Caller::Run(run),
            Some(caller) => caller,
        };
        // To a run's broker a relayed request is from our user, so we apply its `callers`.
        if let Some(id) = caller.run()
            && Some(id) != self.own
            && self.runs.find(|run| run.id == id && is_open(run)).is_none()
        {
            connection.require_own_user(&self.owners).await?;
        }
        let situation = Situation {
            is_daemon: self.own.is_none(),
            has_profiles: self.profiles.as_ref().is_some_and(|all| all.have_existed()),
            admitted_by: admitted_by.unwrap_or(Callers::SameUser),
            is_own_user,
        };
        match judge(caller, &situation) {
            Verdict::Go(Destination::Run(run)) => Ok(self.for_run(run)),
            Verdict::Go(destination) => Ok(destination),
            Verdict::OwnUnless(among, _) if !self.runs.has_live(among, self.own).await => {
                Ok(Destination::Own)
            }
            Verdict::OwnUnless(_, refusal) | Verdict::Refuse(refusal) => Err(refusal),
        }
    }

    /// Returns `None` if the run has ended, and we are the daemon whose answers it gave.
    pub(super) async fn relay(
        &self,
        run: RunId,
        request: &Received<'_>,
        body: &Bytes,
    ) -> Result<Option<Reply>, Failure> {
        let listed = self.runs.find(|listed| listed.id == run);
        let limit = listed.map(|run| Duration::from_millis(run.request_timeout_ms));
        let patience = limit.unwrap_or(self.request_timeout) + MARGIN;
        let deadline = self.relaying_until().max(Instant::now() + patience);
        *self.relaying_until.lock() = deadline;
        match relay::pass_on(run, request, body, patience).await? {
            None if !run.mirrors_daemon || self.own.is_some() => Err(run_has_ended()),
            reply => Ok(reply),
        }
    }

    pub(super) fn relaying_until(&self) -> Instant {
        *self.relaying_until.lock()
    }

    /// `run` is an error if the run's request could not be understood.
    pub(super) fn register(&self, run: Result<Registration, Failure>) -> Result<(), Failure> {
        // A run that registered after the list was handed over would be unknown to the next holder.
        self.port.require_steady()?;
        let added = run.and_then(|run| self.runs.add(run));
        if !matches!(added, Ok(false)) {
            let runs = Arc::clone(&self.runs);
            tokio::spawn(async move { runs.forget_ended().await });
        }
        added
            .map(drop)
            .inspect_err(|_| self.runs.note_turned_away())
    }

    pub(super) fn offer_port(&self) -> Result<Handover, Failure> {
        self.port.offer(self.own.is_none(), self.runs.all())
    }

    pub(super) fn port_state(&self) -> PortState {
        PortState {
            is_held_by_daemon: self.own.is_none(),
            runs: Vec::from_iter(self.runs.all().iter().map(|run| (run.id, run.command))),
        }
    }

    fn is_any_in_play(&self) -> bool {
        self.has_met_run()
            || self.survey.get().is_none_or(|survey| survey.has_runs)
            || self
                .profiles
                .as_ref()
                .is_some_and(|all| all.may_be_in_use())
    }

    fn for_run(&self, run: RunId) -> Destination {
        if Some(run) == self.own {
            Destination::Own
        } else {
            Destination::Run(run)
        }
    }

    /// Returns `None` if it turns out that nothing is in play.
    async fn place(&self, connection: &Connection) -> Result<Option<Caller>, Failure> {
        if let Some(caller) = connection.caller.get() {
            return Ok(Some(caller.clone()));
        }
        let (mut settled_at, late_at) = (self.port.unsettled_until(), Instant::now() + PATIENCE);
        let caller = loop {
            let caller = self.look_up(connection).await?;
            match (&caller, settled_at.take()) {
                (Some(Caller::Run(_)), _) => break caller,
                // If the last holder was killed, a run that only its registration shows may not be back yet.
                (_, Some(settled_at)) => sleep_until(settled_at).await,
                (Some(Caller::Unregistered), None) if Instant::now() < late_at => {
                    sleep(POLL_INTERVAL).await
                }
                _ => break caller,
            }
        };
        Ok(caller.map(|caller| connection.caller.get_or_init(|| caller).clone()))
    }

    async fn look_up(&self, connection: &Connection) -> Result<Option<Caller>, Failure> {
        let commands = self.survey.get_or_init(take_survey).await.commands.clone();
        if !self.is_any_in_play() {
            return Ok(None);
        }
        let (owners, runs) = (self.owners.clone(), self.runs.all());
        let (local, peer) = (connection.local, connection.peer);
        let search = move || {
            let families = Vec::from_iter(runs.iter().map(|run| run.command.pid));
            let pid = owners.peer_process(local, peer, &families);
            pid.map_or(Caller::Unseen, |pid| {
                Caller::of(pid, local, &runs, &commands)
            })
        };
        Ok(Some(inspect_system(search).await?))
    }
}

/// A process that is stuck can hold the survey up, and it may belong to a run.
async fn take_survey() -> Survey {
    match timeout(PATIENCE, inspect_system(Survey::take)).await {
        Ok(Ok(survey)) => survey,
        _ => Survey {
            has_runs: true,
            commands: Vec::new(),
        },
    }
}
