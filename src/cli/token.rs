use std::time::SystemTime;

use super::flags::one_of;
use super::output::{Exit, print};
use crate::config::{Flags, Service};
use crate::env::Env;
use crate::handoff::kube;
use crate::log::Prefix;
use crate::model::{Failure, Resource};
use crate::protocol::token_json;
use crate::run::{Context, block_on};
use crate::vars;

/// Print one access token
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker token --for vault")]
pub(crate) struct Args {
    /// The service to use it for [default: arm, or aks with --format kube]
    #[arg(long = "for", value_name = "SERVICE", value_parser = one_of::<Service>(), conflicts_with_all = ["resource", "scope"])]
    service: Option<Service>,
    /// The audience, as a scope that ends in /.default
    #[arg(long, conflicts_with = "resource")]
    scope: Option<String>,
    /// The audience, as a resource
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

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    let context = Context::new(args.flags, env, Prefix::OurName)?;
    let exec_info = if args.format == TokenFormat::Kube {
        context.env.text(vars::KUBERNETES_EXEC_INFO)
    } else {
        None
    };
    let api_version = kube::api_version(exec_info.as_deref()).map_err(Exit::wrong_input)?;
    let named = match (&args.scope, &args.resource) {
        (Some(scope), _) => Some(scope.strip_suffix("/.default").ok_or_else(|| Exit::wrong_input(Failure::usage(
            "only a scope that ends in /.default can be asked for",
            "give the resource followed by /.default; the token then has every permission that was granted",
        )))?),
        // A scope is taken here too, since that is what Entra's documentation gives.
        (_, resource) => resource.as_deref().map(|text| text.strip_suffix("/.default").unwrap_or(text)),
    };
    let named = named
        .map(Resource::parse)
        .transpose()
        .map_err(Exit::wrong_input)?;
    let service = args.service.unwrap_or(match args.format {
        TokenFormat::Kube => Service::Aks,
        _ => Service::Arm,
    });

    let (resource, token) = block_on(
        context.token(|settings| Ok(named.unwrap_or_else(|| settings.resource_of(service)))),
    )?;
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
