//! What a stand-in gives to the code that runs it.

use std::ffi::OsString;

use futures_util::future::LocalBoxFuture;

use crate::azcli::Launch;
use crate::env::Env;
use crate::model::Failure;

type Work<'a> = LocalBoxFuture<'a, Result<Outcome, Failure>>;

pub(crate) struct StandIn {
    /// This binary acts as the stand-in when it is called by this name.
    pub name: &'static str,
    /// Otherwise it is put on `PATH` only where the real program is, so that no script takes it for that.
    pub works_alone: bool,
    pub run: for<'a> fn(&'a [OsString], &'a Env) -> Work<'a>,
    /// Words a failure as that program's callers expect it.
    pub error_text: fn(&Failure) -> String,
}

pub(crate) enum Outcome {
    /// Print this on stdout, and succeed.
    Print(String),
    /// Report this, with the exit code for wrong usage.
    WrongUsage(Failure),
    /// Become the real program, with the same arguments.
    Run(Launch),
}
