//! The stand-in `az`.

mod answers;
#[cfg(unix)]
mod folders;
mod pass_through;
mod tenants;
