//! The stand-in `az`: this binary under that name.

mod answer;
mod call;
mod pass_through;
mod private_profile;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use call::Call;

use crate::client::Client;
use crate::config::Env;
use crate::os::files;
use crate::source::STAND_IN_MARKER;
use crate::token::Failure;

#[cfg(fuzzing)]
pub mod parsers {
    pub use super::call::{Call, Question, value_of};
}

/// The SDKs give `az` 10 s.
pub const PATIENCE: Duration = Duration::from_secs(9);

pub enum Outcome {
    Print(Value),
    /// Done already, with nothing to say.
    Done,
    /// Become the real `az`, with the same arguments.
    Run {
        program: PathBuf,
        env: Env,
    },
}

/// Makes `folder` hold an `az` that is this program.
pub fn install(folder: &Path) -> io::Result<()> {
    std::env::join_paths([folder])
        .map_err(|_| io::Error::other("its path holds the separator of PATH"))?;
    files::create_private_dir(folder)?;
    std::fs::write(folder.join(STAND_IN_MARKER), "")?;
    files::link_own_program(folder, "az")
}

/// `client` is an error when the environment names no broker.
pub async fn run(
    args: &[OsString],
    env: &Env,
    client: Result<Client, Failure>,
) -> Result<Outcome, Failure> {
    let words: Vec<String> = args
        .iter()
        .map(|arg| arg.to_string_lossy().into_owned())
        .collect();
    match Call::parse(&words)? {
        Some(Call::Version) => Ok(Outcome::Print(answer::version())),
        Some(Call::Broker(question)) => answer::from_broker(question, &client?, env)
            .await
            .map(Outcome::Print),
        None => pass_through::plan(&words, env, client).await,
    }
}

/// The Python, JavaScript and .NET SDKs replace any error that holds these words with "please log in".
/// With a second space they show ours, and the command can still be pasted.
pub fn error_text(failure: &Failure) -> String {
    format!("ERROR: {}", failure.message())
        .replace("az login", "az  login")
        .replace("az account set", "az  account set")
}
