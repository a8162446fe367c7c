//! The image in real containers, and the recipes, on loopback mocks. Run it with `tests/system/run image`.

mod contents;
mod manifests;
mod name_server;
mod podman;
mod recipes;
mod sidecar;
mod site;
pub mod yaml;
