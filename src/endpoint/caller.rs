//! Whose a connection's process is.

use crate::model::{ProfileRef, RunId};

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Caller {
    /// An `exec`, which may have ended.
    Run(RunId),
    /// A shell that evaluated `env -p`.
    Profile(ProfileRef),
    /// A shell that evaluated a plain `env`, or no run at all.
    Outside,
    /// Its process cannot be found.
    Unknown,
    /// It is in no run, and the system hides the variables that would name its profile.
    Hidden,
}

impl Caller {
    pub(crate) fn run(&self) -> Option<RunId> {
        match self {
            Self::Run(run) => Some(*run),
            _ => None,
        }
    }

    pub(crate) fn profile(&self) -> Option<ProfileRef> {
        match self {
            Self::Profile(profile) => Some(profile.clone()),
            _ => None,
        }
    }
}
