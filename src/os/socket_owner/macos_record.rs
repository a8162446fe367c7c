//! What macOS says about one socket. It makes no system call, so it is tested everywhere.

use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::Ends;

// From <sys/proc_info.h>.
const SOCKINFO_TCP: c_int = 2;
const TSI_S_LISTEN: c_int = 1;
const INI_IPV4: u8 = 1;
const INI_IPV6: u8 = 2;

/// `socket_fdinfo` for a TCP socket, with the fields that we skip as padding.
#[repr(C, align(8))]
pub(crate) struct SocketInfo {
    _file_and_socket: [u8; 256],
    kind: c_int,
    _reserved: u32,
    remote_port: c_int,
    own_port: c_int,
    _generation_and_flags: [u8; 16],
    versions: u8,
    _time_to_live: [u8; 7],
    remote_ip: [u8; 16],
    own_ip: [u8; 16],
    _ip_options: [u8; 16],
    state: c_int,
    _rest: [u8; 444],
}

const _: () = assert!(size_of::<SocketInfo>() == 792);

impl SocketInfo {
    pub(crate) fn blank() -> Self {
        // SAFETY: it holds only numbers.
        unsafe { std::mem::zeroed() }
    }

    pub(super) fn tcp_ends(&self) -> Option<Ends> {
        if self.kind != SOCKINFO_TCP {
            return None;
        }
        let address = |bytes: [u8; 16], port: c_int| {
            // A wildcard that takes both versions has both flags.
            let is_ipv4 = match self.versions & (INI_IPV4 | INI_IPV6) {
                INI_IPV4 => true,
                INI_IPV6 => false,
                _ => bytes[..12] == [0; 12] && bytes[12] != 0,
            };
            let ip = match bytes {
                [.., a, b, c, d] if is_ipv4 => Ipv4Addr::new(a, b, c, d).into(),
                _ => IpAddr::from(bytes),
            };
            SocketAddr::new(ip, u16::from_be(port as u16))
        };
        let remote =
            (self.state != TSI_S_LISTEN).then(|| address(self.remote_ip, self.remote_port));
        Some(Ends::new(address(self.own_ip, self.own_port), remote))
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use super::*;

    const ESTABLISHED: c_int = 4;

    #[test]
    fn addresses_are_read_in_every_family() {
        let loopback = Ipv4Addr::LOCALHOST;
        let both = INI_IPV4 | INI_IPV6;
        for (versions, ip, expected) in [
            (INI_IPV4, loopback.to_ipv6_compatible(), "127.0.0.1"),
            (INI_IPV4, Ipv6Addr::UNSPECIFIED, "0.0.0.0"),
            (INI_IPV6, Ipv6Addr::LOCALHOST, "::1"),
            (both, Ipv6Addr::UNSPECIFIED, "::"),
            (both, loopback.to_ipv6_compatible(), "127.0.0.1"),
            (both, loopback.to_ipv6_mapped(), "127.0.0.1"),
        ] {
            let at = |port| SocketAddr::new(expected.parse().unwrap(), port);
            let mut info = SocketInfo {
                versions,
                own_ip: ip.octets(),
                remote_ip: ip.octets(),
                own_port: 80_u16.to_be().into(),
                remote_port: 50_000_u16.to_be().into(),
                state: ESTABLISHED,
                ..SocketInfo::blank()
            };
            assert_eq!(info.tcp_ends(), None);
            info.kind = SOCKINFO_TCP;
            assert_eq!(info.tcp_ends(), Some(Ends::new(at(80), Some(at(50_000)))));
            info.state = TSI_S_LISTEN;
            assert_eq!(info.tcp_ends(), Some(Ends::new(at(80), None)));
        }
    }
}
