//! The daemon's life and its records.

mod audit;
mod control;
mod health;
#[cfg(unix)]
mod kills;
mod logs;
mod ports;
mod shutdown;
#[cfg(target_os = "linux")]
mod systemd;
