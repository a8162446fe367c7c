//! The image in real containers, and the recipes, on loopback mocks. Run it with `tests/image/run`.

#![cfg(target_os = "linux")]

#[path = "../clients/rig/mod.rs"]
#[allow(dead_code, unused_imports)]
mod rig;
#[path = "../support/mod.rs"]
mod support;

mod contents;
mod manifests;
mod name_server;
mod podman;
mod recipes;
mod sidecar;
mod site;
mod yaml;
