//! One sign-in for all steps of a CI job, with real tools in those steps.

mod action;
pub mod runner;
mod scripts;
