//! Fitting azbroker into the user's machine: the daemon at login, and the helpers of Docker and git.

pub(crate) mod docker;
pub(crate) mod git;
mod lasting;
pub(crate) mod service;
mod service_files;
mod stale;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use stale::{Stale, stale_entries};

use crate::azcli::real_program;
use crate::env::Env;
use crate::model::{Failure, without_secrets};
use crate::os::blocking;
use crate::os::supervised::{self, Job, Output};
use crate::vars;

const FILE_LIMIT: u64 = 1024 * 1024;
/// Stopping a service waits for its requests.
const PROGRAM_LIMIT: Duration = Duration::from_secs(45);

/// Runs one of the user's programs, such as `git`, in the working folder.
async fn run_program(name: &str, args: &[&str], env: &Env) -> Result<Output, Failure> {
    let missing = || {
        Failure::system(
            format!("{name} is not on PATH"),
            "install it, or correct PATH",
        )
    };
    let program = real_program(name, env).await?.ok_or_else(missing)?;
    run_file(program, args, env).await
}

async fn run_file(program: PathBuf, args: &[&str], env: &Env) -> Result<Output, Failure> {
    let name = program
        .file_name()
        .unwrap_or_default()
        .display()
        .to_string();
    let job = Job {
        program,
        args: args.iter().map(|&arg| arg.into()).collect(),
        env: env.as_map().clone(),
        folder: Some(".".into()),
        busy_files: Vec::new(),
        time_limit: PROGRAM_LIMIT,
        stdout_limit: FILE_LIMIT as usize,
    };
    supervised::run(job).await.map_err(|error| error.of(&name))
}

/// Like `run_program`, but the program must succeed. Returns what it printed.
async fn require_program(
    name: &str,
    args: &[&str],
    env: &Env,
    fix: &str,
) -> Result<Vec<u8>, Failure> {
    match run_program(name, args, env).await? {
        output if output.success => Ok(output.stdout),
        output => Err(Failure::system(
            format!("{name} failed: {}", without_secrets(&output.stderr, &[])),
            fix,
        )),
    }
}

/// Does `work` on a file, with a bound. `action` is its verb, for the error.
async fn on_file<T: Send + 'static>(
    action: &str,
    path: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    blocking::run(path, work).await?.map_err(|error| {
        let fix = match error.kind() {
            io::ErrorKind::InvalidData => "correct the file, or move it away",
            _ => "check the file and its folder, and their modes",
        };
        Failure::system(format!("cannot {action} {}: {error}", path.display()), fix)
    })
}

/// A path as it goes into another program's configuration, which is text with lines.
fn path_as_text(path: io::Result<impl AsRef<Path>>) -> Result<String, Failure> {
    let path = path.and_then(std::path::absolute).map_err(|error| {
        Failure::system(
            format!("a path cannot be told: {error}"),
            "try again from another folder",
        )
    })?;
    match path
        .to_str()
        .filter(|text| !text.contains(char::is_control))
    {
        Some(text) => Ok(text.into()),
        None => Err(Failure::usage(
            format!("the path {} is not one line of UTF-8", path.display()),
            "use a plainer path",
        )),
    }
}

fn no_home() -> Failure {
    Failure::system(
        "there is no home folder",
        format!("set {}", vars::HOME_HERE),
    )
}
