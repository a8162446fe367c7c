//! Real Azure clients against the real binary, on loopback mocks. Run it with `tests/system/run clients`.

mod ansible;
mod azurite;
mod differential;
pub mod docs;
mod failure;
mod harmless;
mod helpers;
pub mod job;
mod keys;
mod kubernetes;
mod original_bug;
mod pass_through;
mod postgres;
mod profiles;
mod pulumi;
mod real_az;
pub mod routes;
mod runs;
mod scrub;
mod sdks;
mod several_identities;
mod shells;
mod signals;
mod sources;
mod state;
mod tenants;
mod terraform;
