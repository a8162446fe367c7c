//! The soak behind `tests/bench/soak/run`. It needs Linux, for its namespaces and `/proc`.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "tests have no event loop to block, and set up their own files and variables"
)]

#[cfg(target_os = "linux")]
mod soak;

fn main() {
    #[cfg(target_os = "linux")]
    if kit::measure::binary().is_some() {
        kit::rig::tools::assert_network_is_loopback_only();
        let duration = std::env::args().nth(1).and_then(|arg| arg.parse().ok());
        return soak::run(kit::seconds(duration.expect("a number of seconds")));
    }
    eprintln!("nothing was run: use tests/bench/soak/run, on Linux");
}
