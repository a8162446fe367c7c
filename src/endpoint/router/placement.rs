//! Finds the run that a connection's process belongs to.

use std::net::SocketAddr;

use tokio::time::{Instant, sleep_until};

use crate::config::loopback_address;
use crate::endpoint::Endpoint;
use crate::endpoint::connections::Connection;
use crate::model::{Failure, ProfileRef, RunId};
use crate::os::blocking::inspect_system;
use crate::os::process::table::{ancestry, variables};
use crate::protocol::{Registration, profile_in};
use crate::vars;

#[derive(Clone, PartialEq, Eq)]
pub enum Caller {
    /// An `exec`, which may have ended.
    Run(RunId),
    /// A shell that evaluated `env -p`.
    Profile(ProfileRef),
    /// A shell that evaluated a plain `env`, or no run at all.
    Outside,
    /// Its process cannot be found.
    Unknown,
}

impl Caller {
    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::Run(run) => Some(*run),
            _ => None,
        }
    }

    pub fn profile(&self) -> Option<ProfileRef> {
        match self {
            Self::Profile(profile) => Some(profile.clone()),
            _ => None,
        }
    }
}

impl Endpoint {
    pub(super) async fn place(&self, connection: &Connection) -> Result<Caller, Failure> {
        if let Some(caller) = connection.caller.get() {
            return Ok(caller.clone());
        }
        let _slot = self.connections.reserve_wait_slot(connection).ok();
        let (settled_at, asked_at) = (self.router.port.settled_at(), Instant::now());
        let mut caller = self.look_up(connection).await?;
        // If the last holder was killed, a run that only its registration shows may not be back yet.
        if caller.run().is_none() && asked_at < settled_at {
            sleep_until(settled_at).await;
            caller = self.look_up(connection).await?;
        }
        Ok(connection.caller.get_or_init(|| caller).clone())
    }

    async fn look_up(&self, connection: &Connection) -> Result<Caller, Failure> {
        let (owners, runs) = (
            self.admission.owners.clone(),
            self.router.runs.lock().clone(),
        );
        let (local, peer) = (connection.local, connection.peer);
        let walk = move || {
            let commands = Vec::from_iter(runs.iter().map(|run| run.command.pid));
            owners
                .peer_process(local, peer, &commands)
                .map_or(Caller::Unknown, |pid| nearest_run(pid, &runs, local))
        };
        Ok(inspect_system(walk).await?)
    }
}

/// Walks up from `pid` to the first process that names a run or is a run's command. This call blocks.
fn nearest_run(pid: u32, runs: &[Registration], standard: SocketAddr) -> Caller {
    let mut caller = Caller::Unknown;
    for process in ancestry(pid) {
        let [name, url] = variables(process.pid, [vars::AZBROKER_RUN, vars::AZBROKER_URL]);
        let registered = runs
            .iter()
            .filter(|run| run.command == process)
            .map(|run| run.id);
        // A nested `exec` keeps its process, so one process can have several runs. The newest is the innermost.
        if let Some(run) = registered
            .chain(name.as_deref().and_then(RunId::parse))
            .max()
        {
            return Caller::Run(run);
        }
        caller = Caller::Outside;
        let is_daemons = |url: &String| {
            loopback_address(url).is_some_and(|shell| shell.port() == standard.port())
        };
        if let Some(url) = url.filter(is_daemons) {
            return profile_in(&url).map_or(caller, Caller::Profile);
        }
        if name.as_deref() == Some(RunId::NONE) {
            break;
        }
    }
    caller
}
