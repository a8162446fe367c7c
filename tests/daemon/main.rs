//! Black-box tests of the daemon: its life, its guards, its records and how it takes a kill.
//!
//! The ignored tests need other programs. `tests/daemon/run` installs those and runs them.

#[path = "../core/machines.rs"]
#[allow(dead_code)]
mod machines;
#[path = "../support/mod.rs"]
mod support;

mod access;
mod audit;
mod control;
mod docs;
mod env;
mod health;
mod keys;
#[cfg(unix)]
mod kills;
mod logs;
mod manual;
mod ports;
#[cfg(target_os = "linux")]
mod services;
#[cfg(unix)]
mod shells;
mod shutdown;
mod steps;
