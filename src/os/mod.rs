//! What differs between systems: files, processes, signals and socket owners.

pub(crate) mod blocking;
pub(crate) mod console;
pub(crate) mod files;
pub(crate) mod held_signals;
pub(crate) mod inert_copy;
pub(crate) mod launcher;
pub(crate) mod memory;
pub(crate) mod out_of_memory;
pub(crate) mod permissions;
pub(crate) mod port;
pub(crate) mod process;
pub(crate) mod signals;
pub(crate) mod socket_owner;
pub(crate) mod spool;
pub(crate) mod stamp;
pub(crate) mod startup;
pub(crate) mod supervised;
pub(crate) mod system_proxy;
pub(crate) mod systemd;
pub(crate) mod text;
#[cfg(windows)]
mod win32;
