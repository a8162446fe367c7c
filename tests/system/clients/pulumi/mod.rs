//! The real Pulumi CLI and Python SDKs.

mod original_bug;
mod sdk_inputs;
