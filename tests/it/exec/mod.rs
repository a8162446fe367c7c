//! `azbroker exec`.

mod environment;
mod lifecycle;
mod nesting;
mod other_tools;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod terminal;
