//! What differs between systems: files, processes, signals and socket owners.

pub mod blocking;
pub mod console;
pub mod files;
pub mod held_signals;
pub mod inert_copy;
pub mod launcher;
pub mod memory;
pub mod out_of_memory;
pub mod permissions;
pub mod port;
pub mod process;
pub mod signals;
pub mod socket_owner;
pub mod spool;
pub mod stamp;
pub mod supervised;
pub mod system_proxy;
pub mod systemd;
pub mod text;
#[cfg(windows)]
mod win32;
