//! Why a stack could not be checked or scrubbed.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::state::backups;
use crate::state::error::Unreadable;
use crate::state::quoting::{self, printable};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StackError {
    #[error("`pulumi` is not on PATH")]
    NoPulumi,
    #[error("`pulumi` cannot be started: {0}")]
    Start(io::Error),
    #[error("`pulumi stack {verb}` did not end within {limit:?}")]
    TimedOut { verb: &'static str, limit: Duration },
    /// `said` is Pulumi's own error, shortened and without secrets.
    #[error("`pulumi stack {verb}` failed: {said}")]
    Failed { verb: &'static str, said: String },
    #[error("`pulumi stack {0}` printed something other than a list")]
    NotAList(&'static str),
    #[error("it has no stack, or none of those projects")]
    NoStacks,
    #[error("a Pulumi project is needed at {}, and there is none", printable(&.0.to_string_lossy()))]
    NoProject(PathBuf),
    #[error("--stack needs one Pulumi project, and there are {0}")]
    SeveralProjects(usize),
    #[error("in {}, {}", printable(&.0.to_string_lossy()), .1)]
    InProject(PathBuf, Box<Self>),
    #[error("the command was interrupted")]
    Interrupted,
    #[error("its export cannot be read: {0}")]
    Export(#[from] Unreadable),
    #[error("it is locked")]
    Locked { stack: String },
    #[error("it has pending operations, which an import would drop")]
    Pending,
    #[error("it changed while it was being scrubbed")]
    Changed,
    #[error("its backup cannot be written: {0}")]
    Backup(io::Error),
    #[error("after the import it does not hold what was imported")]
    Differs,
    #[error("an update ran during the scrub, and the import may have overwritten it")]
    Overwrote {
        stack: String,
        version: u64,
        backup: PathBuf,
    },
    /// The import began, so the stack may have changed.
    #[error("{cause}")]
    Unsure {
        cause: Box<Self>,
        stack: String,
        backup: PathBuf,
    },
}

impl StackError {
    /// Whether the stack could be read, so that only its scrub failed.
    pub(crate) fn was_read(&self) -> bool {
        matches!(
            self,
            Self::Locked { .. }
                | Self::Pending
                | Self::Changed
                | Self::Backup(_)
                | Self::Overwrote { .. }
                | Self::Unsure { .. }
                | Self::Interrupted
        )
    }

    pub(crate) fn fix(&self) -> String {
        let fix = match self {
            Self::NoPulumi | Self::Start(_) => "install the Pulumi CLI, and put it on PATH",
            Self::TimedOut { .. } => {
                "if the backend needs a sign-in, run this under `azbroker exec`; if it is only slow, raise --timeout"
            }
            Self::Failed { .. } => {
                "make that command work here without a prompt: it may need `pulumi login`, a passphrase in a variable, or `azbroker exec`"
            }
            Self::NoProject(_) => {
                "name a folder that has a Pulumi.yaml, or leave out the path to use the backend that `pulumi` finds here"
            }
            Self::SeveralProjects(_) => "name the folder of that stack's project",
            Self::InProject(_, cause) => &cause.fix(),
            Self::Overwrote {
                stack,
                version,
                backup,
            } => &format!(
                "the backend's history has that update's state. Import it with `{}`{}, then scrub again. The state from before the update is in {}",
                quoting::recover_update_pipe(stack, *version),
                if *version == 0 {
                    ", where FILE is the stack's newest *.checkpoint.json under .pulumi/history"
                } else {
                    ""
                },
                printable(&backup.to_string_lossy())
            ),
            Self::NotAList(_) => "check that `pulumi` on PATH is the Pulumi CLI",
            Self::NoStacks => {
                "check with `pulumi whoami --verbose` that this is the backend that you mean"
            }
            Self::Interrupted => "run it again: a stack that is clean is left alone",
            Self::Export(why) => why.fix(),
            Self::Locked { stack } => &format!(
                "wait for its update; if that run is dead, run `{}`",
                quoting::cancel_command(stack)
                    .as_deref()
                    .unwrap_or("pulumi cancel")
            ),
            Self::Pending => "settle them with `pulumi refresh`, then scrub again",
            Self::Changed => "wait for whatever is updating it, then scrub again",
            Self::Backup(_) => backups::FIX,
            Self::Differs => "check whether an update ran meanwhile",
            Self::Unsure {
                cause,
                stack,
                backup,
            } => &match quoting::restore_command(stack, backup) {
                Some(restore) => format!(
                    "{}. If the stack is damaged, restore it with `{restore}`",
                    cause.fix()
                ),
                None => format!(
                    "{}. Its backup is {}",
                    cause.fix(),
                    printable(&backup.to_string_lossy())
                ),
            },
        };
        fix.to_owned()
    }
}
