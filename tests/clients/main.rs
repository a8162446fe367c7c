//! Real Azure clients against the real binary, on loopback mocks. Run it with `tests/clients/run`.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod azurite;
mod failure;
mod kubernetes;
mod original_bug;
mod pass_through;
mod pulumi;
mod real_az;
mod rig;
mod scrub;
mod sdks;
mod signals;
mod sources;
mod terraform;
