//! The command line: usage, settings, `env`, the manual and the docs.

mod docs;
mod env;
mod kube;
mod manual;
mod settings;
mod usage;
