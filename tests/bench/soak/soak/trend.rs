//! Detects whether a daemon holds more resources late in the soak than it did early.

use std::fmt;

use kit::measure::median;

/// The soak is compared in thirds, and each third needs a cycle.
pub const FEWEST_CYCLES: usize = 3;
/// The allocator's caches fill slowly, and each thread has its own. A rise within this is not a leak.
const STEP_KIB: f64 = 1024.0;
/// A cycle has about a thousand requests, so leaking 16 bytes in each would add this much.
const CREEP_KIB: f64 = 16.0;
/// With fewer cycles than this, the heap is still settling and a slow leak cannot be seen.
const CYCLES_TO_SEE_CREEP: usize = 12;

/// What a daemon holds between two cycles.
pub struct Rest {
    /// Resident memory that no file backs, in KiB.
    pub heap: u64,
    pub descriptors: u64,
    pub threads: u64,
}

impl fmt::Display for Rest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "heap {} KiB, ", self.heap)?;
        write!(
            f,
            "{} descriptors, {} threads",
            self.descriptors, self.threads
        )
    }
}

/// Prints each third's median, and returns what grew from the second to the last.
/// The first third is left out, because the heap grows when each fault first occurs.
pub fn growth(rests: &[Rest]) -> Vec<String> {
    let check = |name: &str, pick: fn(&Rest) -> u64, allowance: f64| {
        let [first, second, last] = [0, 1, 2].map(|third| {
            let part = &rests[rests.len() * third / 3..rests.len() * (third + 1) / 3];
            median(part.iter().map(|rest| pick(rest) as f64))
        });
        println!("  {name}, by thirds: {first}, {second}, {last}");
        (last > second + allowance).then(|| format!("{name} grew from {second} to {last}"))
    };
    let grown = [
        check("heap in KiB", |rest| rest.heap, STEP_KIB),
        check("descriptors", |rest| rest.descriptors, 2.0),
        check("threads", |rest| rest.threads, 2.0),
        creep(rests),
    ];
    grown.into_iter().flatten().collect()
}

/// A small leak shows as a rise in most cycles.
fn creep(rests: &[Rest]) -> Option<String> {
    if rests.len() < CYCLES_TO_SEE_CREEP {
        println!("  too few cycles to see a small leak");
        return None;
    }
    let pairs = rests[rests.len() / 3..].windows(2);
    let rise = median(pairs.map(|pair| pair[1].heap as f64 - pair[0].heap as f64));
    println!("  heap's median rise in a cycle: {rise} KiB");
    (rise >= CREEP_KIB).then(|| format!("the heap rises by {rise} KiB in a cycle"))
}
