//! macOS: a socket belongs to this user if `libproc` lists it in one of this user's processes.

use std::ffi::{c_int, c_void};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ptr::null_mut;

use super::Ends;

// From <sys/proc_info.h>.
const PROC_ALL_PIDS: u32 = 1;
const PROC_UID_ONLY: u32 = 4;
const PROC_PIDFDSOCKETINFO: c_int = 3;
const SOCKINFO_TCP: c_int = 2;
const TSI_S_LISTEN: c_int = 1;
const INI_IPV4: u8 = 1;
const INI_IPV6: u8 = 2;

/// `socket_fdinfo` for a TCP socket, with the fields that we skip as padding.
#[repr(C, align(8))]
struct SocketInfo {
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

pub struct Lookup {
    uid: u32,
}

impl Default for Lookup {
    fn default() -> Self {
        let uid = rustix::process::geteuid().as_raw();
        Self { uid }
    }
}

impl Lookup {
    pub(super) fn is_mine_by_table(&self, ends: Ends) -> io::Result<bool> {
        Ok(ends.find_in(table(PROC_UID_ONLY, self.uid)?).is_some())
    }

    pub(super) fn process_of(&self, ends: Ends, _families: &[u32]) -> Option<u32> {
        let pid = ends.find_in(table(PROC_UID_ONLY, self.uid).ok()?)?;
        pid.try_into().ok()
    }
}

/// Only root can see other users' sockets.
pub fn holder(address: SocketAddr) -> Option<String> {
    let mut sockets = table(PROC_ALL_PIDS, 0).ok()?;
    let (_, pid) = sockets.find(|(ends, _)| ends.clashes_with(address))?;
    let mut name = [0_u8; 256];
    // SAFETY: the buffer has the stated size.
    let length = unsafe { libc::proc_name(pid, name.as_mut_ptr().cast(), name.len() as u32) };
    Some(match name.get(..length as usize) {
        None | Some([]) => format!("pid {pid}"),
        Some(name) => format!("{} (pid {pid})", String::from_utf8_lossy(name)),
    })
}

/// The TCP sockets of some processes, read lazily. The newest process comes first, and a caller
/// is usually among the newest.
fn table(selection: u32, uid: u32) -> io::Result<impl Iterator<Item = (Ends, c_int)>> {
    // SAFETY: the call writes at most `size` bytes of pids, and returns how many it wrote.
    let pids: Vec<c_int> =
        unsafe { list(|buffer, size| libc::proc_listpids(selection, uid, buffer, size)) }?;
    Ok(pids.into_iter().flat_map(|pid| {
        // SAFETY: as above, with `proc_fdinfo`s.
        let open: io::Result<Vec<libc::proc_fdinfo>> = unsafe {
            list(|buffer, size| libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, buffer, size))
        };
        (open.unwrap_or_default().into_iter())
            .filter(|fd| fd.proc_fdtype == libc::PROX_FDTYPE_SOCKET as u32)
            .filter_map(move |fd| Some((tcp_ends(pid, fd.proc_fd)?, pid)))
    }))
}

/// Asks once for the size of a list, and again for the list.
///
/// # Safety
/// `fill` writes valid `T`s, within the size that it is given, and returns their size in bytes.
unsafe fn list<T>(fill: impl Fn(*mut c_void, c_int) -> c_int) -> io::Result<Vec<T>> {
    let count = |size: c_int| match size {
        1.. => Ok(size as usize / size_of::<T>()),
        _ => Err(io::Error::last_os_error()),
    };
    // The list can grow between the two calls.
    let room = count(fill(null_mut(), 0))? + 64;
    let mut items = Vec::<T>::with_capacity(room);
    let size = (room * size_of::<T>()) as c_int;
    let written = count(fill(items.as_mut_ptr().cast(), size))?;
    // SAFETY: that many were written.
    unsafe { items.set_len(written.min(room)) };
    Ok(items)
}

fn tcp_ends(pid: c_int, fd: c_int) -> Option<Ends> {
    const SIZE: c_int = size_of::<SocketInfo>() as c_int;
    // SAFETY: any bytes make a valid `SocketInfo`, and the call writes at most `SIZE` of them.
    let (info, written) = unsafe {
        let mut info: SocketInfo = std::mem::zeroed();
        let buffer = (&raw mut info).cast();
        let written = libc::proc_pidfdinfo(pid, fd, PROC_PIDFDSOCKETINFO, buffer, SIZE);
        (info, written)
    };
    if written != SIZE || info.kind != SOCKINFO_TCP {
        return None;
    }
    let address = |bytes: [u8; 16], port: c_int| {
        // A wildcard that takes both versions has both flags.
        let is_ipv4 = match info.versions & (INI_IPV4 | INI_IPV6) {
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
    let remote = (info.state != TSI_S_LISTEN).then(|| address(info.remote_ip, info.remote_port));
    Some(Ends::new(address(info.own_ip, info.own_port), remote))
}
