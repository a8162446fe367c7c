//! What the system shows of the process behind a connection. These calls block.

use std::net::SocketAddr;

use crate::config::{base_url, loopback_address};
use crate::model::{RunId, Secret};
use crate::os::process::table::{self, ProcessId};
use crate::protocol::{PROFILE_PREFIX, Registration, profile_in};
use crate::vars;

const NAMES: [&str; 3] = [
    vars::AZBROKER_RUN,
    vars::AZBROKER_URL,
    vars::IDENTITY_HEADER,
];

/// A process's values of `NAMES`, unless they cannot be read.
type Variables = Option<[Option<String>; 3]>;

/// Whose a process is.
#[derive(Clone, Debug)]
pub(crate) enum Caller {
    /// It belongs to an `exec`, which may have ended.
    Run(RunId),
    /// Its own variables name the broker that it called.
    Shell(Shell),
    /// Its variables name no broker, and no run or profile is above it.
    Plain,
    /// It may belong to a run or a profile. The text says why.
    Doubtful(&'static str),
    /// It belongs to a run that has not registered yet.
    Unregistered,
    /// It cannot be found, as when it is in another container.
    Unseen,
}

/// What `env` exported.
#[derive(Clone, Debug)]
pub(crate) struct Shell {
    pub url: String,
    pub key: Option<Secret>,
    /// The run whose command the process is. It is an `exec` that is about to start that command, or a
    /// command that has since evaluated `env`.
    pub command_of: Option<RunId>,
}

/// A process as the audit log names it.
#[derive(Clone)]
pub(crate) struct Program {
    pub pid: u32,
    pub name: Option<String>,
}

/// The runs that were there before a daemon. One that has ended never registers, and a live one may be late.
#[derive(Default)]
pub(crate) struct Survey {
    /// Some process belongs to a run, which may have ended.
    pub has_runs: bool,
    /// The commands of the live ones.
    pub commands: Vec<ProcessId>,
}

impl Caller {
    /// The process `pid` has called `called`, whose router lists `runs` and expects those of `commands`.
    pub(crate) fn of(
        pid: u32,
        called: SocketAddr,
        runs: &[Registration],
        commands: &[ProcessId],
    ) -> Self {
        let with_variables = |process: ProcessId| (process, table::variables(process.pid, NAMES));
        let ancestry = table::ancestry(pid).map(with_variables);
        Self::in_ancestry(ancestry, ProcessId::has_no_parent, called, runs, commands)
    }

    pub(crate) fn run(&self) -> Option<RunId> {
        match self {
            Self::Run(run) => Some(*run),
            _ => None,
        }
    }

    /// A shell is judged by the caller's own variables, since a terminal keeps those that it was started
    /// with after its shell has changed them. Only a run is looked for further up.
    fn in_ancestry(
        mut ancestry: impl Iterator<Item = (ProcessId, Variables)>,
        has_no_parent: impl Fn(ProcessId) -> bool,
        called: SocketAddr,
        runs: &[Registration],
        commands: &[ProcessId],
    ) -> Self {
        let Some((caller, own)) = ancestry.next() else {
            return Self::Unseen;
        };
        // A nested `exec` keeps its process, so one process can have several runs. The newest is the innermost.
        let run_of_command = |process| {
            runs.iter()
                .filter(|run| run.command == process)
                .map(|run| run.id)
                .max()
        };
        let mut verdict = match &own {
            None => Self::Doubtful("its variables are hidden or overwritten"),
            Some([_, None, _]) => Self::Plain,
            Some([_, Some(url), key]) if leads_to(url, called) => Self::Shell(Shell {
                url: url.clone(),
                key: key.as_deref().map(Secret::new),
                command_of: run_of_command(caller),
            }),
            Some(_) => Self::Doubtful("its variables name another broker"),
        };
        let mut top = caller;
        for (process, variables) in std::iter::once((caller, own)).chain(ancestry) {
            let [name, url, _] = variables.unwrap_or_default();
            let named = name.as_deref().and_then(RunId::parse);
            if matches!(verdict, Self::Shell(_)) && named.is_none() {
                return verdict;
            }
            if let Some(run) = run_of_command(process).max(named) {
                return Self::Run(run);
            }
            if commands.contains(&process) {
                return Self::Unregistered;
            }
            let url = url.unwrap_or_default();
            if matches!(verdict, Self::Plain) && url.contains(PROFILE_PREFIX) {
                verdict = Self::Doubtful("it has lost the variables of a profile's shell");
            }
            // `env` and `env --unset` take a shell out of whatever it was started under.
            if leads_to(&url, called) || name.as_deref() == Some(RunId::NONE) {
                return verdict;
            }
            top = process;
        }
        // Above a parent that is hidden there can only be older processes.
        let may_be_above = |run: &Registration| run.command.started <= top.started;
        if matches!(verdict, Self::Plain) && runs.iter().any(may_be_above) && !has_no_parent(top) {
            return Self::Doubtful("some of the processes above it cannot be seen");
        }
        verdict
    }
}

impl Program {
    /// `az` only asks for whatever started it, so that is the one to name.
    pub(crate) fn of(pid: u32) -> Option<Self> {
        let mut programs = table::ancestry(pid).map(|ProcessId { pid, .. }| Self {
            pid,
            name: table::program(pid),
        });
        let asker = programs.next()?;
        if matches!(asker.name.as_deref(), Some("az" | "az.exe")) {
            return programs.next().or(Some(asker));
        }
        Some(asker)
    }
}

impl Survey {
    pub(crate) fn take() -> Self {
        let mut survey = Self::default();
        for pid in table::all_pids() {
            let names = [vars::AZBROKER_RUN, vars::AZBROKER_HELPER_OF];
            let [run, command] = table::variables(pid, names).unwrap_or_default();
            survey.has_runs |=
                command.is_some() || run.is_some_and(|run| RunId::parse(&run).is_some());
            survey
                .commands
                .extend(command.as_deref().and_then(ProcessId::parse));
        }
        survey
    }
}

/// Whether `url` is that of the broker at `called`, or of a well-named profile there.
fn leads_to(url: &str, called: SocketAddr) -> bool {
    let is_here = loopback_address(url).is_some_and(|address| address.port() == called.port())
        || format!("{url}/").starts_with(&format!("{}/", base_url(called)));
    is_here && (profile_in(url).is_some() || !url.contains(PROFILE_PREFIX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Callers;

    const DAEMON: &str = "http://127.0.0.1:7";
    const PROD: &str = "http://127.0.0.1:7/profiles/prod.1";
    const HIDDEN: Variables = None;
    const PLAIN: Variables = Some([None, None, None]);

    fn with(run: &str, url: &str) -> Variables {
        Some([run, url, ""].map(|text| (!text.is_empty()).then(|| text.into())))
    }

    /// The caller comes first in `chain`, and started at 100. A listed run's command started at `started`.
    fn placed(chain: &[Variables], is_whole: bool, started: u64) -> String {
        let process = |started| ProcessId { pid: 1, started };
        let run = Registration {
            id: RunId::new(1, 2, false),
            command: process(started),
            key_digest: Vec::new(),
            callers: Callers::SameUser,
            request_timeout_ms: 0,
        };
        let ancestry = (0..=100).rev().map(process).zip(chain.to_vec());
        let called = loopback_address(DAEMON).unwrap();
        match Caller::in_ancestry(ancestry, |_| is_whole, called, &[run], &[process(97)]) {
            Caller::Run(_) => "run".into(),
            Caller::Shell(shell) => shell.url,
            Caller::Plain => "plain".into(),
            Caller::Doubtful(_) => "doubtful".into(),
            Caller::Unregistered => "unregistered".into(),
            Caller::Unseen => "unseen".into(),
        }
    }

    #[test]
    fn a_shell_is_told_by_the_callers_own_variables_and_only_a_run_by_ancestry() {
        let in_run = with("exec-1-2-3", "http://127.0.0.1:3");
        let (in_shell, in_prod) = (with("shell-1-2", DAEMON), with("shell-1-2", PROD));
        let elsewhere = with("", "http://127.0.0.1:8/profiles/prod.1");
        let misnamed = with("", "http://127.0.0.1:7/profiles/Prod");
        for (chain, expected) in [
            (vec![], "unseen"),
            (vec![PLAIN, HIDDEN], "plain"),
            (vec![HIDDEN, in_shell.clone()], "doubtful"),
            (vec![HIDDEN, PLAIN, in_run.clone()], "run"),
            (vec![PLAIN, in_prod.clone()], "doubtful"),
            (vec![in_shell.clone(), in_prod.clone()], DAEMON),
            (vec![in_prod, in_run.clone()], PROD),
            (vec![PLAIN, in_shell, in_run.clone()], "plain"),
            (vec![with("none", ""), in_run], "plain"),
            (vec![PLAIN; 4], "unregistered"),
            (vec![elsewhere], "doubtful"),
            (vec![misnamed], "doubtful"),
        ] {
            assert_eq!(placed(&chain, true, 0), expected, "{chain:?}");
        }
    }

    #[test]
    fn a_broken_ancestry_counts_only_if_a_runs_command_could_be_above_the_break() {
        let chain = [PLAIN, PLAIN];
        assert_eq!(placed(&chain, false, 99), "run");
        assert_eq!(placed(&chain, false, 50), "doubtful");
        assert_eq!(placed(&chain, false, 101), "plain");
    }
}
