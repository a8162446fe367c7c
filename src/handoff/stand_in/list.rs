//! The stand-ins, by the names that they are called.

use std::ffi::{OsStr, OsString};

use crate::env::Env;
use crate::handoff::az;
use crate::handoff::stand_in_interface::StandIn;
use crate::os::launcher;
use crate::os::process::own_program;
use crate::vars;

const STAND_INS: &[StandIn] = &[az::STAND_IN];

pub(crate) fn called(name: &OsStr) -> Option<&'static StandIn> {
    STAND_INS
        .iter()
        .find(|stand_in| name.eq_ignore_ascii_case(stand_in.name))
}

/// On Windows a stand-in is a batch file, which can take no line end and at most 8,191 characters.
/// So a command that is a stand-in becomes a call of this binary.
pub(crate) fn without_batch_file(command: &[OsString], env: &Env) -> Vec<OsString> {
    let is_batch_file =
        cfg!(windows) && env.has(vars::AZBROKER_STAND_IN) && called(&command[0]).is_some();
    if is_batch_file && let Ok(ours) = own_program() {
        return [&[ours.into(), launcher::AS_COMMAND.into()], command].concat();
    }
    command.to_vec()
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    STAND_INS.iter().map(|stand_in| stand_in.name)
}
