//! Black-box tests of the real binary against loopback mocks.

#[path = "../support/mod.rs"]
mod support;

mod mocks;
