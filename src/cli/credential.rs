//! `credential`: the helpers that Docker and git run.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, Read};
use std::path::Path;

use super::output::{Exit, FAILED, print};
use crate::config::Flags;
use crate::env::Env;
use crate::log::{Prefix, tell};
use crate::model::Failure;
use crate::os::blocking;
use crate::os::text::Text;
use crate::run::{Context, block_on};
use crate::setup::{docker, git};

const INPUT_LIMIT: u64 = 256 * 1024;

/// Answer Docker or git, as their credential helper
#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo contoso.azurecr.io | azbroker credential docker get")]
pub(crate) struct Args {
    /// Whose protocol to speak
    #[arg(value_enum)]
    tool: Tool,
    /// get, store, erase or list. It keeps no credential
    action: String,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tool {
    Docker,
    Git,
}

/// The arguments that this binary's name stands for, when Docker runs it.
pub(crate) fn arguments_in(called_as: &OsStr) -> Option<Vec<OsString>> {
    let rest = called_as
        .to_str()?
        .strip_prefix(docker::PROGRAM_PREFIX)?
        .strip_prefix(docker::HELPER)?;
    let profile = rest
        .strip_prefix('-')
        .map(|name| format!("--profile={name}").into());
    Some(
        ["credential".into(), "docker".into()]
            .into_iter()
            .chain(profile)
            .collect(),
    )
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    let context = || {
        Context::new(args.flags, env.clone(), Prefix::OurName)
            .map_err(|mistakes| Failure::from(mistakes[0].clone()))
    };
    // Docker reads errors from stdout.
    let refuse = |text: &str| print(format!("{text}\n")).and(Err(Exit::quietly(FAILED.into())));
    match (args.tool, args.action.as_str()) {
        (Tool::Docker, "get") => {
            let credential = input().and_then(|server| match docker::registry_in(&server) {
                Some(host) => context()
                    .and_then(|context| block_on(docker::credential(&host, &context)))
                    .map(Some),
                None => Ok(None),
            });
            match credential {
                Ok(Some(credential)) => print(format!("{credential}\n")),
                Ok(None) => refuse(docker::NOT_OURS),
                Err(failure) => refuse(&failure.message()),
            }
        }
        (Tool::Docker, "list") => print("{}\n"),
        (Tool::Docker, "store") => match docker::check_stored(&input()?) {
            Ok(notice) => {
                tell(format_args!("notice: {notice}"));
                Ok(())
            }
            Err(failure) => refuse(&failure.message()),
        },
        (Tool::Docker, "erase") => Ok(input().map(drop)?),
        (Tool::Git, action) => {
            let Some(request) = git::Request::parse(&input()?) else {
                return Ok(());
            };
            match block_on(request.answer(action, &env, context)) {
                Ok(answer) => print(answer),
                // Otherwise git would prompt for a password.
                Err(failure) => print("quit=1\n").and(Err(failure.into())),
            }
        }
        (Tool::Docker, _) => Err(Exit::wrong_input(Failure::usage(
            "there is no such action",
            "use get, store, erase or list",
        ))),
    }
}

/// Reads up to a blank line, or to the end.
fn input() -> Result<String, Failure> {
    let read = |_: &Path| {
        let (mut stdin, mut bytes) = (io::stdin().lock().take(INPUT_LIMIT + 1), Vec::new());
        while stdin.read_until(b'\n', &mut bytes)? > 0
            && !bytes.ends_with(b"\n\n")
            && !bytes.ends_with(b"\n\r\n")
        {}
        if bytes.len() as u64 <= INPUT_LIMIT {
            // git passes on names and passwords in any encoding, so the text need not be intact.
            Ok(Text::decode(&bytes).content.into())
        } else {
            Err(io::Error::other(format!(
                "it is over the limit of {INPUT_LIMIT} bytes"
            )))
        }
    };
    let input = blocking::wait(Path::new("stdin"), read)
        .map_err(io::Error::from)
        .flatten();
    input.map_err(|error| {
        Failure::usage(
            format!("cannot read the request: {error}"),
            "let Docker or git run this, or pipe a request in",
        )
    })
}
