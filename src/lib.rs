//! One Azure token endpoint on loopback. The interface is the `azbroker` binary; see the README.

#![deny(unsafe_code)]
#![warn(unreachable_pub)]
// Tests set up their own files and variables.
#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod azcli;
mod broker;
mod cli;
mod client;
mod config;
mod doctor;
mod endpoint;
mod env;
#[cfg(fuzzing)]
#[allow(clippy::disallowed_methods, reason = "it has no event loop")]
pub mod fuzzing;
#[cfg(test)]
mod generated_docs;
mod handoff;
mod lend;
mod log;
mod model;
#[allow(
    unsafe_code,
    clippy::disallowed_methods,
    reason = "system calls are at home here"
)]
mod os;
mod peer;
mod plan;
mod policy;
mod profile;
mod protocol;
mod run;
mod setup;
mod source;
#[allow(
    clippy::disallowed_methods,
    reason = "it is never called on an event loop"
)]
mod state;
mod terminal;
mod upstream;
mod vars;

/// Runs the `azbroker` command. Call it before any thread is started.
pub fn run() -> std::process::ExitCode {
    os::startup::enter(cli::run)
}
