//! One Azure token endpoint on loopback. The interface is the `azbroker` binary; see the README.

mod broker;
mod cli;
mod client;
mod config;
mod endpoint;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handoff;
mod os;
mod source;
mod state;
mod token;

pub use cli::run;
