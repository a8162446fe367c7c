//! The stand-in `az`.

mod answers;
mod pass_through;
mod tenants;
