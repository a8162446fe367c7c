//! `azbroker exec`.

mod environment;
mod inside_limits;
mod lifecycle;
mod nesting;
mod other_tools;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod terminal;
