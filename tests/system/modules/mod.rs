//! Real clients that must be built from Go modules or fetched from Maven. Run it with `tests/system/run modules`.

mod azcopy;
mod azd;
mod bridged_provider;
mod public_cloud;
mod sdks;
mod selected_stack;
