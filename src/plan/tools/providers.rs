//! The Azure providers and backends of Terraform, OpenTofu and Pulumi, which read `ARM_*`.

use super::{Draft, Tool};
use crate::config::{ASSERTION_PATH, Callers, Cloud, TOKEN_PATH, loopback_address};
use crate::model::{Failure, Kind};
use crate::plan::{Route, Start};
use crate::vars;

pub(super) struct Providers;

impl Tool for Providers {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let broker = &draft.facts.broker;
        // It is set on every route, so that a stored `useMsi: true` never hangs.
        let endpoint = format!("{}{TOKEN_PATH}", broker.providers_url);
        match draft.route {
            Route::Cli => {}
            Route::Oidc => {
                draft.set(vars::ARM_USE_OIDC, "true");
                // Providers add the audience with `&`, so the URL needs a query.
                draft.set(
                    vars::ARM_OIDC_REQUEST_URL,
                    format!("{}{ASSERTION_PATH}?api-version=1", broker.url),
                );
                draft.set(vars::ARM_OIDC_REQUEST_TOKEN, draft.key());
            }
            Route::Endpoint => {
                draft.set(vars::ARM_USE_MSI, "true");
                // They could send a key only as part of their URL, which pulumi-azuread stores in state.
                if broker.callers == Callers::Key
                    || loopback_address(broker.providers_url).is_none()
                {
                    draft.notice("this broker needs its key, which azurerm and azuread can present only through the stand-in az; use `--via cli` for them");
                }
            }
        }
        draft.set(vars::ARM_MSI_ENDPOINT, endpoint);
        set_ids(draft);

        // A name that we do not know belongs to a custom cloud, so we leave it.
        let named = draft.own.text(vars::ARM_ENVIRONMENT);
        let theirs = named.map_or(Ok(Cloud::PUBLIC), |name| Cloud::parse(&name));
        if theirs.is_ok_and(|theirs| theirs != broker.cloud) {
            draft.set(vars::ARM_ENVIRONMENT, broker.cloud.name());
        }
        Ok(())
    }
}

/// An id that the user has set is always replaced, because a setting may overrule it.
fn set_ids(draft: &mut Draft) {
    let (facts, own, is_cli) = (draft.facts, draft.own, draft.route == Route::Cli);
    // A provider with `use_msi = true` fails without it.
    draft.set_id(vars::ARM_SUBSCRIPTION_ID, facts.subscription().as_ref());

    // Providers on `cli` follow az's tenant. But a daemon's can change, so a shell keeps the one that it asked for.
    let is_plain_shell = matches!(facts.start, Start::Shell) && facts.settings.profile.is_none();
    if !is_cli || own.has(vars::ARM_TENANT_ID) {
        draft.set_id(vars::ARM_TENANT_ID, facts.tenant());
    } else if is_plain_shell {
        draft.set_id(vars::ARM_TENANT_ID, facts.settings.tenant_id.as_ref());
    }

    // Providers need an application's id for OIDC, and azuread reports none without it.
    let application = facts
        .account
        .filter(|account| account.kind == Kind::ServicePrincipal);
    let of_application = application.and_then(|account| account.principal.client_id.as_ref());
    if own
        .first([vars::ARM_CLIENT_ID, vars::ARM_CLIENT_ID_FILE_PATH])
        .is_some()
    {
        draft.set_id(vars::ARM_CLIENT_ID, facts.settings.client_id.as_ref());
    } else if !is_cli && facts.program().is_some() {
        draft.set_id(vars::ARM_CLIENT_ID, of_application);
    }
}
