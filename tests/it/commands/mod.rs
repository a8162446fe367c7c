//! The command line: usage, settings, `env`, the manual and the docs.

mod docs;
mod env;
mod job;
mod keep;
mod kube;
mod manual;
mod settings;
mod stand_in_install;
mod usage;
