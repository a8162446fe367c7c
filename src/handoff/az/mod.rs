//! The stand-in `az`: this binary under that name.

mod answer;
mod call;
mod cloud;
mod directory;
mod output;
mod pass_through;
mod private_profile;
mod profile_view;
mod terraform_caller;
mod words;
mod workspace;

use std::ffi::OsString;
use std::time::Duration;

use call::Parsed;
pub(crate) use profile_view::write_signed_out_profile;

use super::stand_in_interface::{Outcome, StandIn};
use crate::client::{Client, Link};
use crate::env::Env;
use crate::model::{Code, Failure};
use crate::vars;

#[cfg(fuzzing)]
pub(crate) mod parsers {
    pub(crate) use super::call::{Audience, Parsed, Question, parse};
}

pub(crate) const STAND_IN: StandIn = StandIn {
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
    match call::parse(&words, env.text(vars::AZURE_CORE_OUTPUT).as_deref())? {
        Parsed::Known(call) => match answer::to(call.question, &call.shape, env).await? {
            Some(answer) => Ok(Outcome::Print(call.shape.render(answer)?)),
            None => pass_through::plan(&words, env).await,
        },
        Parsed::Misused(failure) => Ok(Outcome::WrongUsage(failure)),
        Parsed::Unknown => pass_through::plan(&words, env).await,
    }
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
