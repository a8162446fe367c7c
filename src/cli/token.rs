use std::time::SystemTime;

use super::output::{Exit, print};
use crate::config::Flags;
use crate::env::Env;
use crate::handoff::kube;
use crate::log::Prefix;
use crate::model::Resource;
use crate::protocol::token_json;
use crate::run::{Context, block_on};
use crate::vars;

/// Print one access token
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker token --resource https://vault.azure.net")]
pub struct Args {
    /// The token's audience [default: Resource Manager, or AKS with --format kube]
    #[arg(long, value_name = "RESOURCE")]
    resource: Option<String>,
    /// How to print it
    #[arg(long, value_enum, default_value = "raw")]
    format: TokenFormat,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum TokenFormat {
    /// The token alone
    Raw,
    /// As the endpoint's reply
    Json,
    /// An ExecCredential for kubectl
    Kube,
}

pub fn run(args: Args, env: Env) -> Result<(), Exit> {
    let context = Context::new(args.flags, env, Prefix::OurName)?;
    let exec_info = context
        .env
        .text(vars::KUBERNETES_EXEC_INFO)
        .filter(|_| args.format == TokenFormat::Kube);
    let api_version = kube::api_version(exec_info.as_deref()).map_err(Exit::wrong_input)?;
    let named = args
        .resource
        .as_deref()
        .or((args.format == TokenFormat::Kube).then_some(kube::AKS_RESOURCE));
    // A scope is taken too, since that is what Entra's documentation gives.
    let named = named.map(|text| Resource::parse(text.strip_suffix("/.default").unwrap_or(text)));
    let named = named.transpose().map_err(Exit::wrong_input)?;
    let (resource, token) = block_on(context.token(named))?;
    let text = match args.format {
        TokenFormat::Raw => token.secret().expose().to_owned(),
        TokenFormat::Kube => kube::exec_credential(api_version, &token).to_string(),
        TokenFormat::Json => {
            let remaining = token
                .expires_on
                .duration_since(SystemTime::now())
                .unwrap_or_default();
            token_json(token.secret(), &resource, remaining, token.expires_on)
        }
    };
    print(text + "\n")
}
