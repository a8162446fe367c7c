//! What needs root, a namespace, or programs such as shells and systemd's tools.

mod another_user;
mod arc;
mod default_port;
mod manual;
mod metrics;
mod off_loopback;
mod services;
mod shells;
