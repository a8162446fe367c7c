//! Owners on Windows and macOS, where the only way to a socket is a list of them all.

use std::io;
use std::net::SocketAddr;

use super::Ends;
use super::system::{Sockets, program_of};

#[derive(Default)]
pub(crate) struct Lookup(Sockets);

impl Lookup {
    pub(super) fn is_mine_by_table(&self, ends: Ends) -> io::Result<bool> {
        self.0.is_mine(ends.find_in(self.0.at_least_mine()?))
    }

    pub(super) fn process_of(&self, ends: Ends, _families: &[u32]) -> Option<u32> {
        ends.find_in(self.0.at_least_mine().ok()?)
    }
}

pub(crate) fn holder(address: SocketAddr) -> Option<String> {
    let (_, pid) = Sockets::all()
        .ok()?
        .find(|(ends, _)| ends.clashes_with(address))?;
    Some(match program_of(pid) {
        Ok(name) => format!("{name} (pid {pid})"),
        Err(_) => format!("pid {pid}"),
    })
}
