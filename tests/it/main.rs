//! Every test of the real binary that needs only Rust. Azure is played by the mocks in `kit`.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "tests have no event loop to block, and set up their own files and variables"
)]

mod admission;
mod architecture;
mod commands;
mod doctor;
mod endpoint;
mod exec;
mod identity;
mod mocks;
mod profiles;
mod runs;
mod serve;
mod setup;
mod sources;
#[cfg(target_os = "linux")]
mod stalls;
mod stand_in;
mod state;
#[cfg(windows)]
mod windows;
