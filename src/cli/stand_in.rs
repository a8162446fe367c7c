//! This binary, called as `az`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::context::block_on;
use super::output::{Exit, FAILED, print};
use crate::client::Client;
use crate::config::{Callers, Env};
use crate::handoff::az::{self, Outcome};
use crate::handoff::environment::{URL, exported_key};
use crate::os::process::become_command;
use crate::token::{Code, Failure};

/// It reads no settings: all that it needs was exported beside it.
pub fn run(args: &[OsString], env: Env) -> Result<(), Exit> {
    let as_az = |failure: Failure| Exit::new(FAILED, az::error_text(&failure));
    match block_on(async { az::run(args, &env, client(&env)).await.map_err(as_az) })? {
        Outcome::Print(answer) => print(format!("{answer:#}\n")),
        Outcome::Done => Ok(()),
        Outcome::Run { program, env } => {
            let error = become_command(program.as_os_str(), args, env.as_map());
            Err(as_az(Failure::source(
                format!("cannot run {}: {error}", program.display()),
                "check the Azure CLI's installation",
            )))
        }
    }
}

/// A folder with the stand-in that outlasts this process, for use with a daemon.
pub fn lasting_folder(env: &Env) -> Result<PathBuf, Failure> {
    let cannot = |why: String| {
        Failure::source(
            format!("cannot set up the stand-in az: {why}"),
            "set HOME or XDG_DATA_HOME to a folder that you can write",
        )
    };
    let folder = env
        .data_folder()
        .ok_or_else(|| cannot("there is no home folder".into()))?
        .join("stand-in");
    az::install(&folder).map_err(|error| cannot(format!("{}: {error}", folder.display())))?;
    Ok(folder)
}

fn client(env: &Env) -> Result<Client, Failure> {
    let url = env.text(URL).ok_or_else(|| {
        let cause = format!("this az is the broker's stand-in, but {URL} is not set");
        Failure::new(
            Code::NoCredential,
            cause,
            "pass on the variables that `azbroker exec` sets, or run the real az",
        )
    })?;
    let callers = env
        .text("AZBROKER_CALLERS")
        .and_then(|text| Callers::parse(&text).ok());
    Client::new(
        &url,
        exported_key(env, &url),
        callers.is_none_or(|callers| callers == Callers::SameUser),
        az::PATIENCE,
    )
}
