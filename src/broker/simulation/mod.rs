//! A seeded simulation of the real broker on a paused clock.
//!
//! `SIMULATION_SEEDS` picks the runs: `17` is that one seed, and `0..1000000` is a million.

mod oracle;
mod scenario;
pub(super) mod world;

use std::ops::Range;

use oracle::Tally;

const USUAL_SEEDS: Range<u64> = 0..1000;

/// Each of these must arise in at least one run in ten, or the simulation is too weak to prove anything.
const SITUATIONS: [&str; 29] = [
    "IMDS got 15 calls in a second",
    "IMDS got 5 calls at once",
    "a cached token ran out in a sleep",
    "a caller hung up",
    "a flush or a sign-in while a caller waited",
    "a request for a token that had run out",
    "asked again after a transient fault",
    "no source was found",
    "refused as a new principal",
    "refused as not allowed",
    "served after a change of account",
    "served after the clock was set back",
    "served as a person for another id",
    "served as a selected identity",
    "served as the default identity",
    "served as the named application",
    "served for an alias",
    "served for another tenant",
    "served from the cache",
    "served while the source was failing",
    "the source failed",
    "the source gave a new token",
    "the source gave an expired token",
    "the source gave an opaque token",
    "the source gave the wrong principal",
    "the source gave the wrong tenant",
    "the source hung",
    "the source repeated a token",
    "timed out",
];

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else {
        return USUAL_SEEDS;
    };
    let number = |text: &str| -> u64 {
        text.parse()
            .expect("SIMULATION_SEEDS is a seed such as 17, or a range such as 0..1000000")
    };
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Each run has its own runtime, so its tasks end with it.
fn simulate(seed: u64) -> Tally {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(scenario::run(seed))
        .unwrap_or_else(|fault| panic!("SIMULATION_SEEDS={seed}: {fault}"))
}

#[test]
fn every_promise_holds_in_every_run() {
    let (mut total, mut runs) = (Tally::new(), 0);
    for seed in seeds() {
        runs += 1;
        for (situation, count) in simulate(seed) {
            *total.entry(situation).or_default() += count;
        }
    }
    println!("{runs} runs: {total:#?}");
    assert!(runs > 0, "SIMULATION_SEEDS is an empty range");
    if runs >= USUAL_SEEDS.end {
        for situation in SITUATIONS {
            let count = total.get(situation).copied().unwrap_or(0);
            assert!(count >= runs / 10, "{situation}: only {count} times");
        }
    }
}

#[test]
fn a_seed_gives_the_same_run_each_time() {
    for seed in 0..20 {
        assert_eq!(simulate(seed), simulate(seed), "seed {seed}");
    }
}
