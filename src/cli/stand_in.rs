//! This binary, called by another program's name.

use std::ffi::OsString;

use super::output::{Exit, FAILED, WRONG_INPUT, print};
use crate::azcli::Launch;
use crate::env::Env;
use crate::handoff::stand_in_interface::{Outcome, StandIn};
use crate::model::Failure;
use crate::os::process::{become_command, remedy};
use crate::run::block_on;

pub(crate) fn run(stand_in: &StandIn, args: &[OsString], env: &Env) -> Result<(), Exit> {
    let fail = |failure: Failure| Exit::with_text(FAILED, (stand_in.error_text)(&failure));
    match block_on((stand_in.run)(args, env)).map_err(fail)? {
        Outcome::Print(answer) => print(answer),
        Outcome::WrongUsage(failure) => Err(Exit::with_text(
            WRONG_INPUT,
            (stand_in.error_text)(&failure),
        )),
        Outcome::Run(Launch {
            program,
            first_args,
            env,
        }) => {
            let args = Vec::from_iter(first_args.iter().map(OsString::from).chain(args.to_vec()));
            let error = become_command(program.as_os_str(), &args, env.as_map());
            let cause = format!("cannot run {}: {error}", program.display());
            let fix = remedy(program.as_os_str(), &error)
                .unwrap_or_else(|| format!("check the installation of {}", stand_in.name));
            Err(fail(Failure::system(cause, fix)))
        }
    }
}
