//! The stand-in `az`: this binary under that name.

mod answer;
mod call;
mod caller;
mod cloud;
mod directory;
mod output;
mod pass_through;
mod private_profile;
mod profile_view;
mod query;
mod scripts_folder;
mod terraform_caller;
mod token;
mod words;
mod workspace;

use std::ffi::OsString;
use std::time::Duration;

use serde_json::{Value, json};

pub(super) use answer::is_own_sign_in;
use call::Parsed;
use caller::Caller;
pub(crate) use profile_view::write_signed_out_profile;
pub(super) use words::value_of;

use super::stand_in_interface::{Outcome, StandIn};
use crate::azcli::{self, AZ, real_program};
use crate::client::{Client, Link};
use crate::env::Env;
use crate::model::{Account, Code, Failure, Kind};
use crate::protocol::Status;
use crate::vars;

#[cfg(fuzzing)]
pub(crate) mod parsers {
    pub(crate) use super::call::{Audience, Parsed, Question, parse};
    pub(crate) use super::words::value_of;
}

pub(crate) const STAND_IN: StandIn = StandIn {
    name: "az",
    works_alone: true,
    run: |args, env| Box::pin(run(args, env)),
    error_text,
};

/// The SDKs give `az` 10 s.
const PATIENCE: Duration = Duration::from_secs(9);

/// It reads none of our settings, because all that it needs was exported beside it.
async fn run(args: &[OsString], env: &Env) -> Result<Outcome, Failure> {
    let words: Vec<String> = args
        .iter()
        .map(|arg| arg.to_string_lossy().into_owned())
        .collect();
    let caller = Caller::of(&words).await?;
    match call::parse(&words, default_format(caller, env).await?.as_deref())? {
        Parsed::Known(call) => {
            if let Some(answer) = answer::to(&call, caller, env).await? {
                return Ok(Outcome::Print(call.shape.render(answer)?));
            }
        }
        Parsed::Doubtful(_) if has_real_az(env).await? => {}
        Parsed::Doubtful(failure) | Parsed::Misused(failure) => {
            return Ok(Outcome::WrongUsage(failure));
        }
        Parsed::Unknown => {}
    }
    pass_through::plan(&words, caller, env).await
}

/// The format that the user has set for `az`. Only scripts leave out `--output`.
async fn default_format(caller: Caller, env: &Env) -> Result<Option<String>, Failure> {
    let folder = scripts_folder::folder_in_use(env, None);
    match (env.text(vars::AZURE_CORE_OUTPUT), folder) {
        (None, Some(folder)) if caller == Caller::Script => {
            folder.configured("core", "output").await
        }
        (named, _) => Ok(named),
    }
}

async fn has_real_az(env: &Env) -> Result<bool, Failure> {
    Ok(real_program(AZ.name, env).await?.is_some())
}

/// Whether the broker is a daemon that goes wherever the user's own `az` does.
fn follows_users_az(status: &Status) -> bool {
    !status.keeps_subscriptions_apart() && azcli::is_source_of(&status.account)
}

/// The identity as the `user` of one of az's accounts.
fn user_of(account: &Account) -> Value {
    let kind = if account.kind == Kind::Person {
        "user"
    } else {
        "servicePrincipal"
    };
    json!({ "name": account.user_name(), "type": kind })
}

pub(super) fn client(env: &Env) -> Result<Client, Failure> {
    link(env)?.client(PATIENCE)
}

pub(super) fn link(env: &Env) -> Result<Link, Failure> {
    Link::from_env(env).ok_or_else(|| {
        Failure::new(
            Code::NoCredential,
            "this is the broker's stand-in, but AZBROKER_URL is not set",
            "pass on the variables that `azbroker exec` sets, or run the real program",
        )
    })
}

/// The Python, JavaScript and .NET SDKs replace any error that holds these words with "please log in".
/// With a second space they show ours, and the command can still be pasted.
fn error_text(failure: &Failure) -> String {
    format!("ERROR: {}", failure.message())
        .replace("az login", "az  login")
        .replace("az account set", "az  account set")
}
