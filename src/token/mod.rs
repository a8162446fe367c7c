//! The values that every layer shares.

mod failure;
mod secret;

pub use failure::{Code, Failure};
pub use secret::Secret;
