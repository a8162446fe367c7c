//! Windows: the TCP table names a socket's process, and the process's token names its user.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{ERROR_INSUFFICIENT_BUFFER, NO_ERROR};
use windows_sys::Win32::NetworkManagement::IpHelper::{
    GetExtendedTcpTable, MIB_TCP_STATE_LISTEN, MIB_TCP6ROW_OWNER_PID, MIB_TCPROW_OWNER_PID,
    TCP_TABLE_OWNER_PID_ALL,
};
use windows_sys::Win32::Networking::WinSock::{AF_INET, AF_INET6};
use windows_sys::Win32::Security::{
    GetLengthSid, GetTokenInformation, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::Threading::{
    OpenProcessToken, PROCESS_NAME_WIN32, PROCESS_QUERY_LIMITED_INFORMATION,
    QueryFullProcessImageNameW,
};

use super::{Ends, no_such_socket};
use crate::os::win32::{check, open_process, own};

pub(crate) struct Sockets {
    user: Option<Vec<u8>>,
}

impl Default for Sockets {
    fn default() -> Self {
        let user = user_of(std::process::id()).ok();
        Self { user }
    }
}

impl Sockets {
    pub(super) fn all() -> io::Result<impl Iterator<Item = (Ends, u32)>> {
        table().map(Vec::into_iter)
    }

    pub(super) fn at_least_mine(&self) -> io::Result<impl Iterator<Item = (Ends, u32)>> {
        Self::all()
    }

    /// `listed` is the socket's process, if `at_least_mine` has it.
    pub(crate) fn is_mine(&self, listed: Option<u32>) -> io::Result<bool> {
        let me = (self.user.as_ref()).ok_or_else(|| io::Error::other("our own user is unknown"))?;
        Ok(user_of(listed.ok_or_else(no_such_socket)?)? == *me)
    }
}

fn inspect(pid: u32) -> io::Result<OwnedHandle> {
    open_process(pid, PROCESS_QUERY_LIMITED_INFORMATION)
}

/// The bytes of the user's security identifier.
fn user_of(pid: u32) -> io::Result<Vec<u8>> {
    let process = inspect(pid)?;
    let mut token = null_mut();
    // SAFETY: the process handle is open, and the token handle is new.
    let token = unsafe {
        check(OpenProcessToken(
            process.as_raw_handle(),
            TOKEN_QUERY,
            &mut token,
        ))?;
        own(token)?
    };
    // A `TOKEN_USER`, and then the identifier that it points to, of at most 68 bytes.
    let mut buffer = [0_u64; 32];
    let (size, mut used) = (size_of_val(&buffer) as u32, 0);
    let start = buffer.as_mut_ptr().cast();
    // SAFETY: the buffer is aligned and has the stated size. After success it holds the above.
    unsafe {
        check(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            start,
            size,
            &mut used,
        ))?;
        let sid = (*start.cast::<TOKEN_USER>()).User.Sid;
        Ok(std::slice::from_raw_parts(sid.cast::<u8>(), GetLengthSid(sid) as usize).to_vec())
    }
}

pub(crate) fn program_of(pid: u32) -> io::Result<String> {
    let process = inspect(pid)?;
    let mut path = [0; 1024];
    let mut length = path.len() as u32;
    // SAFETY: the handle is open and the buffer has the stated length.
    check(unsafe {
        let handle = process.as_raw_handle();
        QueryFullProcessImageNameW(handle, PROCESS_NAME_WIN32, path.as_mut_ptr(), &mut length)
    })?;
    let path = String::from_utf16_lossy(&path[..length as usize]);
    Ok(path.rsplit('\\').next().unwrap_or_default().into())
}

/// Every TCP socket that a process holds, with its pid.
fn table() -> io::Result<Vec<(Ends, u32)>> {
    let address = |ip: IpAddr, port: u32| SocketAddr::new(ip, u16::from_be(port as u16));
    let ends = |own, remote, state: u32| {
        Ends::new(
            own,
            (state != MIB_TCP_STATE_LISTEN as u32).then_some(remote),
        )
    };
    // SAFETY: these are the rows of IPv4.
    let ipv4 = unsafe { rows::<MIB_TCPROW_OWNER_PID>(AF_INET) }?;
    let ipv4 = ipv4.iter().map(|row| {
        let own = address(row.dwLocalAddr.to_ne_bytes().into(), row.dwLocalPort);
        let remote = address(row.dwRemoteAddr.to_ne_bytes().into(), row.dwRemotePort);
        (ends(own, remote, row.dwState), row.dwOwningPid)
    });
    // SAFETY: these are the rows of IPv6.
    let ipv6 = unsafe { rows::<MIB_TCP6ROW_OWNER_PID>(AF_INET6) }.unwrap_or_default();
    let ipv6 = ipv6.iter().map(|row| {
        let own = address(row.ucLocalAddr.into(), row.dwLocalPort);
        let remote = address(row.ucRemoteAddr.into(), row.dwRemotePort);
        (ends(own, remote, row.dwState), row.dwOwningPid)
    });
    Ok(ipv4.chain(ipv6).filter(|&(_, pid)| pid != 0).collect())
}

/// # Safety
/// `Row` is the `OWNER_PID` row of `family`.
unsafe fn rows<Row: Copy>(family: u16) -> io::Result<Vec<Row>> {
    let mut size: u32 = 16 * 1024;
    // The table can grow between being measured and being read.
    for _ in 0..5 {
        size += size / 4;
        let mut words = vec![0_u32; size.div_ceil(4) as usize];
        // SAFETY: the buffer has at least the stated size.
        let outcome = unsafe {
            let (buffer, family) = (words.as_mut_ptr().cast(), family.into());
            GetExtendedTcpTable(buffer, &mut size, 0, family, TCP_TABLE_OWNER_PID_ALL, 0)
        };
        match outcome {
            NO_ERROR => {
                let (count, first) = (words[0] as usize, words[1..].as_ptr().cast());
                // SAFETY: a table is a count and then that many rows, each aligned as a `u32`.
                return Ok(unsafe { std::slice::from_raw_parts(first, count) }.to_vec());
            }
            ERROR_INSUFFICIENT_BUFFER => {}
            error => return Err(io::Error::from_raw_os_error(error as i32)),
        }
    }
    Err(io::Error::other("the table of sockets keeps growing"))
}
