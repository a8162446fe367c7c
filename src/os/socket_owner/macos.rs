//! macOS: a socket belongs to this user if `libproc` lists it in one of this user's processes.

use std::ffi::{c_int, c_void};
use std::io;

use std::ptr::null_mut;

use super::Ends;
use super::macos_record::SocketInfo;

// From <sys/proc_info.h>.
const PROC_ALL_PIDS: u32 = 1;
const PROC_UID_ONLY: u32 = 4;
const PROC_PIDFDSOCKETINFO: c_int = 3;

pub(crate) struct Sockets {
    uid: u32,
}

impl Default for Sockets {
    fn default() -> Self {
        let uid = rustix::process::geteuid().as_raw();
        Self { uid }
    }
}

impl Sockets {
    /// Only root can see other users' sockets.
    pub(super) fn all() -> io::Result<impl Iterator<Item = (Ends, u32)>> {
        table(PROC_ALL_PIDS, 0)
    }

    pub(super) fn at_least_mine(&self) -> io::Result<impl Iterator<Item = (Ends, u32)>> {
        table(PROC_UID_ONLY, self.uid)
    }

    /// `listed` is the socket's process, if `at_least_mine` has it. That lists no other user's.
    pub(crate) fn is_mine(&self, listed: Option<u32>) -> io::Result<bool> {
        Ok(listed.is_some())
    }
}

pub(crate) fn program_of(pid: u32) -> io::Result<String> {
    let mut name = [0_u8; 256];
    // SAFETY: the buffer has the stated size.
    let length =
        unsafe { libc::proc_name(pid as c_int, name.as_mut_ptr().cast(), name.len() as u32) };
    match name.get(..length as usize) {
        None | Some([]) => Err(io::Error::last_os_error()),
        Some(name) => Ok(String::from_utf8_lossy(name).into()),
    }
}

/// The TCP sockets of some processes, read lazily. The newest process comes first, and a caller
/// is usually among the newest.
fn table(selection: u32, uid: u32) -> io::Result<impl Iterator<Item = (Ends, u32)>> {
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
            .filter_map(move |fd| Some((tcp_ends(pid, fd.proc_fd)?, pid as u32)))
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
    let mut info = SocketInfo::blank();
    // SAFETY: any bytes make a valid `SocketInfo`, and the call writes at most `SIZE` of them.
    let written = unsafe {
        libc::proc_pidfdinfo(pid, fd, PROC_PIDFDSOCKETINFO, (&raw mut info).cast(), SIZE)
    };
    if written == SIZE {
        info.tcp_ends()
    } else {
        None
    }
}
