//! The stated limits on input. `docs/state.md` lists them.

pub(crate) const MIB: u64 = 1024 * 1024;

/// A state file, both as stored and once expanded.
pub(crate) const STATE_BYTES: u64 = 512 * MIB;
/// A YAML or HCL file, or a kubeconfig.  Each is parsed into a tree.
pub(crate) const SOURCE_BYTES: u64 = 4 * MIB;

/// Compressed input may grow this many times, or to [`EXPANSION_FLOOR`] if that is more.
pub(crate) const EXPANSION_RATIO: u64 = 500;
pub(crate) const EXPANSION_FLOOR: u64 = 32 * MIB;

pub(crate) const JSON_DEPTH: usize = 512;
/// How deep YAML and HCL may nest.
pub(crate) const SOURCE_DEPTH: usize = 64;
