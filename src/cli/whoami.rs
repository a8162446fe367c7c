use serde::Serialize;
use serde_json::Value;

use super::output::{Exit, print, print_json};
use crate::config::Flags;
use crate::env::Env;
use crate::log::Prefix;
use crate::model::{Account, Id, ProfileName};
use crate::run::{Context, block_on};
use crate::terminal::{FAINT, Screen};

/// Show who the broker is, and through which source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker whoami --json")]
pub(crate) struct Args {
    /// Print JSON, with null for what is not known
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    let context = Context::new(args.flags, env, Prefix::OurName)?;
    let (account, issued_at) = block_on(context.whoami())?;
    let age = issued_at.map(|time| time.elapsed().unwrap_or_default().as_secs());
    if args.json {
        return print_json(&Fields(&account, age));
    }
    let (screen, age) = (
        Screen::of_stdout(&context.env),
        age.map(|seconds| format!("{} min", seconds / 60)),
    );
    let line = |(name, value): (&str, Option<&str>)| {
        screen.paragraph(&[(FAINT, &format!("{name:<17} "))], value.unwrap_or("-"))
    };
    print(String::from_iter(
        texts(&account)
            .into_iter()
            .chain([("token_age", age.as_deref())])
            .map(line),
    ))
}

fn texts(account: &Account) -> [(&'static str, Option<&str>); 9] {
    let principal = &account.principal;
    [
        ("source", Some(account.source.as_str())),
        ("tenant_id", principal.tenant_id.as_ref().map(Id::as_str)),
        ("object_id", principal.object_id.as_ref().map(Id::as_str)),
        ("client_id", principal.client_id.as_ref().map(Id::as_str)),
        ("name", principal.name.as_deref()),
        (
            "subscription_id",
            account.subscription_id.as_ref().map(Id::as_str),
        ),
        ("subscription_name", account.subscription_name.as_deref()),
        ("tenant_name", account.tenant_name.as_deref()),
        ("profile", account.profile.as_ref().map(ProfileName::as_str)),
    ]
}

/// Serializes an account as `--json` does, but for the age of its token.
pub(super) fn identity<S: serde::Serializer>(
    account: &Option<Account>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match account {
        Some(account) => serializer.collect_map(texts(account)),
        None => serializer.serialize_none(),
    }
}

/// An account, and the age of its token in seconds.
struct Fields<'a>(&'a Account, Option<u64>);

impl Serialize for Fields<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let texts = texts(self.0).map(|(name, text)| (name, Value::from(text)));
        serializer.collect_map(
            texts
                .into_iter()
                .chain([("token_age_seconds", self.1.into())]),
        )
    }
}
