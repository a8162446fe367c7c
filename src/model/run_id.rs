//! The name of one `exec`, as `AZBROKER_RUN` holds it.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::from_epoch_seconds;

/// It includes the port of the run's broker, so a router can relay to a run that it has not met yet.
/// A later run compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RunId {
    started_ms: u64,
    port: u16,
    pid: u32,
    /// The broker listens on `::1`, because loopback has no IPv4 address.
    is_on_ipv6: bool,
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
            is_on_ipv6: false,
            mirrors_daemon,
        }
    }

    pub(crate) fn on_ipv6(self, is_on_ipv6: bool) -> Self {
        Self { is_on_ipv6, ..self }
    }

    /// Returns `None` for any other text, such as the name of a shell.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let plain = text.strip_suffix("-daemon");
        let text = plain.unwrap_or(text);
        let unmarked = text.strip_suffix("-v6");
        let parts: Vec<&str> = unmarked.unwrap_or(text).split('-').collect();
        let ["exec", pid, started_ms, port] = parts[..] else {
            return None;
        };
        Some(Self {
            started_ms: started_ms.parse().ok()?,
            port: port.parse().ok()?,
            pid: pid.parse().ok()?,
            is_on_ipv6: unmarked.is_some(),
            mirrors_daemon: plain.is_some(),
        })
    }

    pub(crate) fn started_at(self) -> SystemTime {
        from_epoch_seconds(self.started_ms / 1000)
    }

    /// Where the run's broker listens.
    pub(crate) fn address(self) -> SocketAddr {
        if self.is_on_ipv6 {
            (Ipv6Addr::LOCALHOST, self.port).into()
        } else {
            (Ipv4Addr::LOCALHOST, self.port).into()
        }
    }

    pub(crate) fn url(self) -> String {
        format!("http://{}", self.address())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = if self.is_on_ipv6 { "-v6" } else { "" };
        let suffix = if self.mirrors_daemon { "-daemon" } else { "" };
        write!(
            f,
            "exec-{}-{}-{}{family}{suffix}",
            self.pid, self.started_ms, self.port
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_of_a_run_with_a_port_reads_back() {
        for id in [
            RunId::new(7, 40_000, false),
            RunId::new(7, 1, true).on_ipv6(true),
        ] {
            assert_eq!(RunId::parse(&id.to_string()), Some(id));
        }
        for text in ["exec-7-1800000000000", "shell-7-1-2", "exec-7-1-70000", ""] {
            assert_eq!(RunId::parse(text), None, "{text}");
        }
    }
}
