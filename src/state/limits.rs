//! The stated limits on input. `docs/limits.md` lists them.

pub(super) const MIB: u64 = 1024 * 1024;

/// A state file, both as stored and once expanded.
pub(super) const STATE_BYTES: u64 = 512 * MIB;
/// A YAML or HCL file, or a kubeconfig. Each is parsed into a tree.
pub(super) const SOURCE_BYTES: u64 = 4 * MIB;

/// Compressed input may grow this many times, or to [`EXPANSION_FLOOR`] if that is more.
pub(super) const EXPANSION_RATIO: u64 = 500;
const EXPANSION_FLOOR: u64 = 32 * MIB;
/// What a saved plan holds, once expanded.
pub(super) const PLAN_BYTES: u64 = 256 * MIB;
/// How many files a saved plan may hold.
pub(super) const PLAN_FILES: usize = 20_000;

pub(super) const JSON_DEPTH: usize = 512;
/// How deep YAML and HCL may nest.
pub(super) const SOURCE_DEPTH: usize = 64;

/// How far compressed input of this size may expand.
pub(super) fn expansion_limit(packed: u64) -> u64 {
    packed.saturating_mul(EXPANSION_RATIO).max(EXPANSION_FLOOR)
}
