//! The benchmarks behind `tests/bench/run`. They need Linux, for its namespaces and `/proc`.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "tests have no event loop to block, and set up their own files and variables"
)]

#[cfg(target_os = "linux")]
mod rows;

fn main() {
    #[cfg(target_os = "linux")]
    if kit::measure::binary().is_some() {
        kit::rig::tools::assert_network_is_loopback_only();
        std::process::exit(rows::run(std::env::args().skip(1).collect()));
    }
    eprintln!("nothing was run: use tests/bench/run, on Linux");
}
