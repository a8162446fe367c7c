//! `azbroker state`, through the real binary.

mod bad_input;
mod check;
mod folders;
mod kubernetes;
mod names;
mod properties;
mod saved_forms;
mod scrub;
mod sources;
mod support;
mod write;
#[cfg(unix)]
mod write_faults;
