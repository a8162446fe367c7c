//! The stand-ins, by the names that they are called.

use std::ffi::{OsStr, OsString};

use crate::azcli::may_be_installed;
use crate::env::Env;
use crate::handoff::stand_in_interface::StandIn;
use crate::handoff::{az, azd};
use crate::os::launcher;
use crate::os::process::own_program;
use crate::vars;

const STAND_INS: &[StandIn] = &[az::STAND_IN, azd::STAND_IN];

pub(crate) fn called(name: &OsStr) -> Option<&'static StandIn> {
    STAND_INS
        .iter()
        .find(|stand_in| name.eq_ignore_ascii_case(stand_in.name))
}

/// On Windows a stand-in is a batch file, which can take no line end and at most 8,191 characters.
/// So a command that is a stand-in becomes a call of this binary.
pub(crate) fn without_batch_file(command: &[OsString], env: &Env) -> Vec<OsString> {
    let is_batch_file = cfg!(windows)
        && env.has(vars::AZBROKER_STAND_IN)
        && called(&command[0]).is_some_and(|stand_in| stand_in.works_alone);
    if is_batch_file && let Ok(ours) = own_program() {
        return [&[ours.into(), launcher::AS_COMMAND.into()], command].concat();
    }
    command.to_vec()
}

/// The stand-ins that every folder of ours has.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let alone = STAND_INS.iter().filter(|stand_in| stand_in.works_alone);
    alone.map(|stand_in| stand_in.name)
}

/// Each of the others, and whether its real program is on `PATH`.
pub(super) type Wrappers = Vec<(&'static str, bool)>;

/// The names of those whose real program is on `PATH`, with commas between them.
pub(crate) fn wrapped_programs(env: &Env) -> String {
    let found = others().filter(|name| may_be_installed(name, env));
    Vec::from_iter(found).join(",")
}

pub(super) fn wrappers(wrapped_programs: &str) -> Wrappers {
    let is_wrapped = |name| wrapped_programs.split(',').any(|it| it == name);
    others().map(|name| (name, is_wrapped(name))).collect()
}

fn others() -> impl Iterator<Item = &'static str> {
    let others = STAND_INS.iter().filter(|stand_in| !stand_in.works_alone);
    others.map(|stand_in| stand_in.name)
}
