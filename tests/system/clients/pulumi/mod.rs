//! The real Pulumi CLI and Python SDKs.

mod identities;
mod locks;
mod original_bug;
mod sdk_inputs;
mod shared_state;
