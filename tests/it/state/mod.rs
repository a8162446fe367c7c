//! `azbroker state`, through the real binary.

mod bad_input;
mod check;
mod folders;
mod kubernetes;
mod names;
mod places;
mod planted;
mod properties;
mod reports;
mod saved_forms;
mod saved_plans;
mod scrub;
mod sources;
#[cfg(unix)]
mod stacks;
pub mod support;
mod unread;
mod write;
#[cfg(unix)]
mod write_faults;
