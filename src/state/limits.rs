//! The stated limits on input. `docs/state.md` lists them.

pub const MIB: u64 = 1024 * 1024;

/// A state file, both as stored and once expanded.
pub const STATE_BYTES: u64 = 512 * MIB;
/// A YAML or HCL file, or a kubeconfig.  Each is parsed into a tree.
pub const SOURCE_BYTES: u64 = 4 * MIB;

/// Compressed input may grow this many times, or to [`EXPANSION_FLOOR`] if that is more.
pub const EXPANSION_RATIO: u64 = 500;
pub const EXPANSION_FLOOR: u64 = 32 * MIB;

pub const JSON_DEPTH: usize = 512;
/// How deep YAML and HCL may nest.
pub const SOURCE_DEPTH: usize = 64;
