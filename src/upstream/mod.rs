//! Talking to the services behind the sources: HTTP out, and reading their tokens and errors.

pub(crate) mod entra_errors;
pub(crate) mod http;
pub(crate) mod token_reply;
