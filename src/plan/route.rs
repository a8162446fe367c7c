//! How providers get their tokens. The identity decides, and one Terraform module can object.

use strum::{EnumString, IntoStaticStr};

use super::question::{Verdict, verdict};
use super::{Facts, Start};
use crate::config::Via;
use crate::env::Env;
use crate::model::Failure;
use crate::vars;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Route {
    /// They ask the broker for an assertion, and exchange it themselves. That names a tenant and a client.
    Oidc,
    /// They run the stand-in `az`, to which they can name a tenant but no client.
    Cli,
    /// They call the broker as a managed identity, to which they can name a client but no tenant.
    Endpoint,
}

pub(super) fn choose(facts: &Facts, own: &Env) -> Result<Route, Failure> {
    let route = match facts.settings.via {
        Via::Endpoint => return Ok(Route::Endpoint),
        Via::Cli => Route::Cli,
        Via::Oidc if facts.broker.gives_assertions => Route::Oidc,
        Via::Oidc => {
            return Err(Failure::usage(
                "the route oidc is only for an `exec` that signs in by OIDC itself, with no limits and no client_id_aliases",
                "leave out --via, or use `--via cli`",
            ));
        }
        Via::Auto => by_identity(facts, own)?,
    };
    match &facts.stand_in {
        // Without the stand-in, `az` would be whoever the user has signed in as.
        Some(Err(failure)) => {
            let fix = format!("{}, or use `--via endpoint`", failure.fix());
            Err(failure.clone().fixed_by(fix))
        }
        _ => Ok(route),
    }
}

fn by_identity(facts: &Facts, own: &Env) -> Result<Route, Failure> {
    let usual = match facts.start {
        Start::Elsewhere => Route::Endpoint,
        _ if facts.broker.gives_assertions => Route::Oidc,
        _ => Route::Cli,
    };
    let (
        Start::Command {
            command, program, ..
        },
        Some(account),
    ) = (facts.start, facts.account)
    else {
        return Ok(usual);
    };
    // Terraform may fail on a file that we could not read. If it does not, the stand-in refuses.
    if !command.is_terraform() || program.unread.is_some() {
        return Ok(usual);
    }
    // The command gets the run's tenant in this variable, whatever it holds now.
    let env = own.without([vars::ARM_TENANT_ID]);
    match verdict(
        program,
        usual,
        account,
        &facts.settings.client_id_aliases,
        &env,
    ) {
        Verdict::Fits => Ok(usual),
        Verdict::PrefersEndpoint | Verdict::NeedsEndpoint(_) => Ok(Route::Endpoint),
        Verdict::Neither(refusal) => Err(refusal),
    }
}
