//! Talking to the services behind the sources: HTTP out, and reading their tokens and errors.

pub mod entra_errors;
pub mod http;
pub mod token_reply;
