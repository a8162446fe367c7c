//! The credential helpers, and the daemon at login.

mod docker;
mod git;
#[cfg(unix)]
mod lasting;
#[cfg(unix)]
mod rewriting;
#[cfg(unix)]
mod service;

use kit::*;

#[track_caller]
fn helper(sandbox: &Sandbox, args: &[&str], input: &str) -> Output {
    Process::spawn_with_input(sandbox.command(["credential"]).args(args), input).wait()
}
