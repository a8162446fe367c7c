//! The stand-in `az`.

mod answers;
mod azd;
#[cfg(unix)]
mod folders;
mod inherited;
mod limits;
mod pass_through;
mod scripts_folder;
mod subscriptions;
mod support;
mod tenants;
