//! The proxy that Windows and macOS keep in their own settings. Python follows it while no proxy
//! variable is set, and makes no exception for loopback by itself.

#[cfg(not(target_os = "linux"))]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use crate::model::fits_wildcards;

/// Whether there is such a proxy, and it would get a request to 127.0.0.1.
pub(crate) fn catches_loopback() -> bool {
    #[cfg(target_os = "linux")]
    let exceptions: Option<Vec<String>> = None;
    #[cfg(not(target_os = "linux"))]
    let exceptions = system::exceptions();
    exceptions.is_some_and(|hosts| !hosts.iter().any(|host| covers_loopback(host.trim())))
}

/// Windows' `<local>` does not count, since it covers only names with no dot.
fn covers_loopback(exception: &str) -> bool {
    const LOOPBACK: &str = "127.0.0.1";
    match exception.split_once('/') {
        // Python takes a network only on macOS.
        Some((network, _)) => {
            cfg!(target_os = "macos") && ["127", "127.0.0.0", LOOPBACK].contains(&network)
        }
        None => fits_wildcards(exception, LOOPBACK),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exception_for_the_address_itself_counts() {
        for exception in ["127.0.0.1", "127.*", "*", "127.*.*.*"] {
            assert!(covers_loopback(exception), "{exception}");
        }
        assert_eq!(covers_loopback("127.0.0.0/8"), cfg!(target_os = "macos"));
        for exception in [
            "<local>",
            "localhost",
            "*.local",
            "169.254/16",
            "10.*",
            "127.0.0.10",
            "",
        ] {
            assert!(!covers_loopback(exception), "{exception}");
        }
    }
}
