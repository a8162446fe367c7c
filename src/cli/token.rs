use std::time::SystemTime;

use serde_json::json;

use super::context::{Access, Context, block_on};
use super::log::Prefix;
use super::output::{Exit, print};
use crate::config::{Env, Flags};
use crate::handoff::kube;
use crate::token::{Resource, epoch_seconds};

/// Print one access token
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker token --resource https://vault.azure.net")]
pub struct Args {
    /// The token's audience [default: Resource Manager, or AKS with --format kube]
    #[arg(long, value_name = "RESOURCE")]
    resource: Option<String>,
    /// How to print it
    #[arg(long, value_enum, default_value = "raw")]
    format: Format,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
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
        .text("KUBERNETES_EXEC_INFO")
        .filter(|_| args.format == Format::Kube);
    let api_version = kube::api_version(exec_info.as_deref()).map_err(Exit::wrong_input)?;
    let named = args
        .resource
        .as_deref()
        .or((args.format == Format::Kube).then_some(kube::AKS_RESOURCE));
    // A scope is taken too, since that is what Entra's documentation gives.
    let named = named.map(|text| Resource::parse(text.strip_suffix("/.default").unwrap_or(text)));
    let named = named.transpose().map_err(Exit::wrong_input)?;
    let (resource, token) = block_on(async {
        let access = context.access(false).await?;
        let resource = match (named, &access) {
            (Some(resource), _) => resource,
            (None, Access::Running(_, status)) => Resource::parse(&status.arm_url)?,
            (None, Access::Own(_)) => context.settings.arm.clone(),
        };
        context.settings.allowed.resource(&resource)?;
        let token = access.token(&resource.clone().into()).await?;
        Ok((resource, token))
    })?;
    let text = match args.format {
        Format::Raw => token.secret().expose().to_owned(),
        Format::Kube => kube::exec_credential(api_version, &token).to_string(),
        Format::Json => json!({
            "access_token": token.secret().expose(),
            "token_type": "Bearer",
            "resource": resource.as_str(),
            "expires_in": token.expires_on.duration_since(SystemTime::now()).unwrap_or_default().as_secs().to_string(),
            "expires_on": epoch_seconds(token.expires_on).to_string(),
        })
        .to_string(),
    };
    print(text + "\n")
}
