//! Starting a run: finding its broker, gathering the facts for its plan, and saying who it is.

mod announce;
mod apply;
mod context;
pub(crate) mod daemon;
mod daemon_profiles;
pub(crate) mod exec;
mod helper;
pub(crate) mod job;
pub(crate) mod kept_token;
mod program;
pub(crate) mod shell;

pub(crate) use apply::check_system_proxy;
pub(crate) use context::{Context, block_on, leave_run};
pub(crate) use helper::{serve as serve_as_helper, serve_job};

use crate::model::Failure;

pub(crate) fn cannot_handle_signals(error: std::io::Error) -> Failure {
    Failure::system(
        format!("cannot handle signals: {error}"),
        "raise the limit on open files",
    )
}
