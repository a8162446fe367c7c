//! Who is served and who is refused.

mod callers;
mod keys;
mod requests;
