//! The soak behind `tests/soak/run`. It needs Linux, for its namespaces and `/proc`.

#[cfg(target_os = "linux")]
#[path = "../../bench/harness/subject.rs"]
mod subject;
#[cfg(target_os = "linux")]
#[path = "../../support/mod.rs"]
mod support;
#[cfg(target_os = "linux")]
#[path = "../../clients/rig/tools.rs"]
#[allow(dead_code)]
mod tools;

#[cfg(target_os = "linux")]
mod soak;

fn main() {
    #[cfg(target_os = "linux")]
    if subject::binary().is_some() {
        tools::assert_network_is_loopback_only();
        let duration = std::env::args().nth(1).and_then(|arg| arg.parse().ok());
        return soak::run(support::seconds(duration.expect("a number of seconds")));
    }
    eprintln!("nothing was run: use tests/soak/run, on Linux");
}
