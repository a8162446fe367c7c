//! Every test that needs root or an installed program. It fails when that is missing.
//!
//! `tests/system/run` installs the programs and runs these tests in a network with only loopback.

#![cfg(target_os = "linux")]
#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "tests have no event loop to block, and set up their own files and variables"
)]

mod clients;
mod host;
mod image;
mod modules;
mod reach;
