//! What needs root, a namespace, or programs such as shells and systemd's tools.

mod another_user;
mod arc;
mod dead_mount;
mod default_port;
mod file_calls;
mod forwarded;
mod hung_az;
mod inheritance;
mod manual;
mod metrics;
mod namespaces;
mod off_loopback;
mod services;
mod shells;
mod sidecar;
mod stand_in_folders;
mod terminal;
