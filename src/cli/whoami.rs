use serde::Serialize;

use super::output::{Exit, print, print_json};
use crate::config::Flags;
use crate::env::Env;
use crate::log::Prefix;
use crate::model::{Account, Id, ProfileName};
use crate::run::{Context, block_on};

/// Show who the broker is, and through which source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker whoami --json")]
pub struct Args {
    /// Print JSON, with null for what is not known
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args, env: Env) -> Result<(), Exit> {
    let context = Context::new(args.flags, env, Prefix::OurName)?;
    let account = block_on(context.whoami())?;
    let fields = Fields::of(&account);
    if args.json {
        return print_json(&fields);
    }
    print(
        fields
            .0
            .map(|(name, value)| format!("{name:<16} {}\n", value.unwrap_or("-")))
            .concat(),
    )
}

struct Fields<'a>([(&'static str, Option<&'a str>); 7]);

impl<'a> Fields<'a> {
    fn of(account: &'a Account) -> Self {
        let principal = &account.principal;
        Self([
            ("source", Some(account.source.as_str())),
            ("tenant_id", principal.tenant_id.as_ref().map(Id::as_str)),
            ("object_id", principal.object_id.as_ref().map(Id::as_str)),
            ("client_id", principal.client_id.as_ref().map(Id::as_str)),
            ("name", principal.name.as_deref()),
            (
                "subscription_id",
                account.subscription_id.as_ref().map(Id::as_str),
            ),
            ("profile", account.profile.as_ref().map(ProfileName::as_str)),
        ])
    }
}

impl Serialize for Fields<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0)
    }
}
