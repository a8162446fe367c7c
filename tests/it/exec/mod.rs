//! `azbroker exec`.

mod environment;
mod lifecycle;
mod nesting;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod terminal;
