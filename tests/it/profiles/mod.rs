//! Named identities.

mod cache;
mod choice;
mod daemon;
mod login;
mod shells;
