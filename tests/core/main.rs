//! Black-box tests of the real binary against loopback mocks.

#[path = "../support/mod.rs"]
mod support;

mod admission;
mod azure_cli;
mod cache;
mod choice;
mod client_secret;
mod commands;
mod deadlines;
mod dialects;
mod environment;
mod exec;
mod identity;
mod imds;
mod limits;
mod machines;
mod mocks;
mod nesting;
mod settings;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod terminal;
