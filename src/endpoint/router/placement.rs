//! Finds the run that a connection's process belongs to.

use std::net::SocketAddr;

use tokio::time::{Instant, sleep_until};

use crate::config::loopback_address;
use crate::endpoint::Endpoint;
use crate::endpoint::caller::Caller;
use crate::endpoint::connections::Connection;
use crate::model::{Failure, RunId};
use crate::os::blocking::inspect_system;
use crate::os::process::table::{ProcessId, ancestry, variables};
use crate::protocol::{Registration, profile_in};
use crate::vars;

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
            let chain = owners
                .peer_process(local, peer, &commands)
                .into_iter()
                .flat_map(ancestry);
            let names = [vars::AZBROKER_RUN, vars::AZBROKER_URL];
            nearest_run(
                chain.map(|process| (process, variables(process.pid, names))),
                &runs,
                local,
            )
        };
        Ok(inspect_system(walk).await?)
    }
}

/// A process's `AZBROKER_RUN` and `AZBROKER_URL`, unless the system hides them.
type RunAndUrl = Option<[Option<String>; 2]>;

/// Walks up from the caller to the first process that names a run or is a run's command.
fn nearest_run(
    ancestry: impl Iterator<Item = (ProcessId, RunAndUrl)>,
    runs: &[Registration],
    standard: SocketAddr,
) -> Caller {
    let mut ancestry = ancestry.peekable();
    // A shell's profile shows only in the variables of the programs that it starts.
    let is_hidden = match ancestry.peek() {
        Some((_, variables)) => variables.is_none(),
        None => return Caller::Unknown,
    };
    let mut in_shell = Caller::Outside;
    for (process, variables) in ancestry {
        let [name, url] = variables.unwrap_or_default();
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
        let is_daemons = |url: &String| {
            loopback_address(url).is_some_and(|shell| shell.port() == standard.port())
        };
        if let Some(url) = url.filter(is_daemons) {
            in_shell = profile_in(&url).map_or(Caller::Outside, Caller::Profile);
            break;
        }
        if name.as_deref() == Some(RunId::NONE) {
            break;
        }
    }
    if is_hidden { Caller::Hidden } else { in_shell }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ProfileRef;

    const DAEMON: &str = "http://127.0.0.1:7";

    fn placed(chain: &[RunAndUrl]) -> Caller {
        let processes = (1..).map(|pid| ProcessId { pid, started: 0 });
        nearest_run(
            processes.zip(chain.to_vec()),
            &[],
            loopback_address(DAEMON).unwrap(),
        )
    }

    #[test]
    fn a_caller_whose_variables_are_hidden_is_placed_in_a_run_or_not_at_all() {
        let run = RunId::new(1, 2, false);
        let profile = ProfileRef::parse("prod").unwrap();
        let (hidden, plain) = (None, Some([None, None]));
        let in_run = Some([Some(run.to_string()), None]);
        let in_shell = Some([None, Some(DAEMON.into())]);
        let in_profile = Some([None, Some(crate::protocol::profile_url(DAEMON, &profile))]);
        for (parent, if_visible, if_hidden) in [
            (&plain, Caller::Outside, Caller::Hidden),
            (&hidden, Caller::Outside, Caller::Hidden),
            (&in_shell, Caller::Outside, Caller::Hidden),
            (
                &in_profile,
                Caller::Profile(profile.clone()),
                Caller::Hidden,
            ),
            (&in_run, Caller::Run(run), Caller::Run(run)),
        ] {
            assert!(
                placed(&[plain.clone(), parent.clone()]) == if_visible,
                "{parent:?}"
            );
            assert!(
                placed(&[hidden.clone(), parent.clone()]) == if_hidden,
                "{parent:?}"
            );
        }
        assert!(placed(&[]) == Caller::Unknown);
    }
}
