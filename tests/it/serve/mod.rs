//! How the daemon starts and stops, and what it logs.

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
mod token_cache;
