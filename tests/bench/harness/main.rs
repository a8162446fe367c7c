//! The benchmarks behind `tests/bench/run`. They need Linux, for its namespaces and `/proc`.

#[cfg(target_os = "linux")]
#[path = "../../clients/rig/mod.rs"]
#[allow(dead_code, unused_imports)]
mod rig;
#[cfg(target_os = "linux")]
#[path = "../../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod rows;
#[cfg(target_os = "linux")]
mod subject;

fn main() {
    #[cfg(target_os = "linux")]
    if subject::binary().is_some() {
        rig::tools::assert_network_is_loopback_only();
        std::process::exit(rows::run(std::env::args().skip(1).collect()));
    }
    eprintln!("nothing was run: use tests/bench/run, on Linux");
}
