//! The name of one `exec`, as `AZBROKER_RUN` holds it.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};

use serde::{Deserialize, Serialize};

/// It includes the port of the run's broker, so a router can relay to a run that it has not met yet.
/// A later run compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RunId {
    started_ms: u64,
    port: u16,
    pid: u32,
    /// The run has a daemon's identity and adds no restriction, so that daemon may serve its callers.
    pub mirrors_daemon: bool,
}

impl RunId {
    /// The value of `AZBROKER_RUN` in a shell that has left the run or the profile that it was started in.
    pub(crate) const NONE: &str = "none";

    pub(crate) fn new(pid: u32, port: u16, mirrors_daemon: bool) -> Self {
        let started_ms = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        Self {
            started_ms,
            port,
            pid,
            mirrors_daemon,
        }
    }

    /// Returns `None` for the name of a shell, and for that of an older `exec`, which has no port in it.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let plain = text.strip_suffix("-daemon");
        let parts: Vec<&str> = plain.unwrap_or(text).split('-').collect();
        let ["exec", pid, started_ms, port] = parts[..] else {
            return None;
        };
        Some(Self {
            started_ms: started_ms.parse().ok()?,
            port: port.parse().ok()?,
            pid: pid.parse().ok()?,
            mirrors_daemon: plain.is_some(),
        })
    }

    /// Where the run's broker listens.
    pub(crate) fn address(self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    pub(crate) fn url(self) -> String {
        format!("http://{}", self.address())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = if self.mirrors_daemon { "-daemon" } else { "" };
        write!(
            f,
            "exec-{}-{}-{}{suffix}",
            self.pid, self.started_ms, self.port
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_of_a_run_with_a_port_reads_back() {
        for id in [RunId::new(7, 40_000, false), RunId::new(7, 1, true)] {
            assert_eq!(RunId::parse(&id.to_string()), Some(id));
        }
        for text in ["exec-7-1800000000000", "shell-7-1-2", "exec-7-1-70000", ""] {
            assert_eq!(RunId::parse(text), None, "{text}");
        }
    }
}
