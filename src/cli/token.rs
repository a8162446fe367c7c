use std::path::PathBuf;
use std::time::SystemTime;

use super::flags::one_of;
use super::output::{Exit, print};
use crate::config::{Flags, Service, Settings};
use crate::env::Env;
use crate::handoff::{kube, pgpass};
use crate::log::Prefix;
use crate::model::{Failure, Resource, Token};
use crate::protocol::token_json;
use crate::run::{Context, block_on, kept_token};
use crate::vars;

const EXAMPLES: &str = "Example:
  azbroker token --for vault
  azbroker token --keep db.pgpass --format pgpass --host db.example --user alice";

/// Print one access token, or keep a fresh one in a file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The service to use it for [default: arm, or the format's own]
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
    /// Keep this private file fresh until Ctrl-C, and then remove it
    #[arg(long, value_name = "FILE")]
    keep: Option<PathBuf>,
    /// The database server, for pgpass
    #[arg(long, hide_short_help = true, value_parser = pgpass::field, required_if_eq("format", "pgpass"))]
    host: Option<String>,
    /// The database user, for pgpass
    #[arg(long, hide_short_help = true, value_parser = pgpass::field, required_if_eq("format", "pgpass"))]
    user: Option<String>,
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
    /// A line of a PostgreSQL password file
    Pgpass,
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    if args.format != TokenFormat::Pgpass && (args.host.is_some() || args.user.is_some()) {
        let failure = Failure::usage(
            "only pgpass has a host and a user",
            "use `--format pgpass`, with both --host and --user",
        );
        return Err(Exit::wrong_input(failure));
    }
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
        TokenFormat::Pgpass => Service::Postgres,
        _ => Service::Arm,
    });

    let resource = |settings: &Settings| named.unwrap_or_else(|| settings.resource_of(service));
    let (host, user) = (args.host.unwrap_or_default(), args.user.unwrap_or_default());
    let render = |resource: &Resource, token: &Token| {
        let text = match args.format {
            TokenFormat::Raw => token.secret().expose().to_owned(),
            TokenFormat::Kube => kube::exec_credential(api_version, token).to_string(),
            TokenFormat::Pgpass => pgpass::line(&host, &user, token),
            TokenFormat::Json => {
                let remaining = token.expires_on.duration_since(SystemTime::now());
                token_json(
                    token.secret(),
                    resource,
                    remaining.unwrap_or_default(),
                    token.expires_on,
                )
            }
        };
        text + "\n"
    };
    if let Some(file) = &args.keep {
        return Ok(block_on(kept_token::keep(
            &context, file, resource, render,
        ))?);
    }
    let (resource, token) = block_on(context.token(|settings| Ok(resource(settings))))?;
    print(render(&resource, &token))
}
