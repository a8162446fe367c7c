//! What differs between systems: files, processes, signals and socket owners.

pub mod text;
