//! The stand-in `az`: this binary under that name.

mod answer;
mod call;
mod pass_through;
mod private_profile;
mod workspace;

use std::ffi::OsString;
use std::time::Duration;

use call::Call;
pub use call::value_of;

use super::stand_in::{Outcome, StandIn};
use crate::client::{Client, Link};
use crate::env::Env;
use crate::model::{Code, Failure};

#[cfg(fuzzing)]
pub mod parsers {
    pub use super::call::{Call, Question};
}

pub const STAND_IN: StandIn = StandIn {
    name: "az",
    run: |args, env| Box::pin(run(args, env)),
    error_text,
};

/// The SDKs give `az` 10 s.
const PATIENCE: Duration = Duration::from_secs(9);

/// It reads no settings, because all that it needs was exported beside it.
async fn run(args: &[OsString], env: &Env) -> Result<Outcome, Failure> {
    let words: Vec<String> = args
        .iter()
        .map(|arg| arg.to_string_lossy().into_owned())
        .collect();
    let answer = match Call::parse(&words)? {
        Some(Call::Version) => answer::version(),
        Some(Call::Broker(question)) => answer::from_broker(question, &client(env)?, env).await?,
        None => return pass_through::plan(&words, env).await,
    };
    Ok(Outcome::Print(format!("{answer:#}\n")))
}

fn client(env: &Env) -> Result<Client, Failure> {
    let link = Link::from_env(env).ok_or_else(|| {
        Failure::new(
            Code::NoCredential,
            "this az is the broker's stand-in, but AZBROKER_URL is not set",
            "pass on the variables that `azbroker exec` sets, or run the real az",
        )
    })?;
    link.client(PATIENCE)
}

/// The Python, JavaScript and .NET SDKs replace any error that holds these words with "please log in".
/// With a second space they show ours, and the command can still be pasted.
fn error_text(failure: &Failure) -> String {
    format!("ERROR: {}", failure.message())
        .replace("az login", "az  login")
        .replace("az account set", "az  account set")
}
