//! What `exec` says before its command starts.

use super::Ready;
use crate::cli::context::Context;
use crate::cli::log;
use crate::cli::output::tell;
use crate::config::{ALWAYS_LOGGED, Callers, LogFormat};
use crate::handoff::environment::{Changes, Handoff, Via};
use crate::token::Kind;

/// Settings outrank these, and the command gets the settings' values in them.
const TARGET_VARIABLES: [&str; 4] = [
    "ARM_CLIENT_ID",
    "ARM_TENANT_ID",
    "ARM_SUBSCRIPTION_ID",
    "ARM_ENVIRONMENT",
];

/// Whatever would make the command act otherwise than its user may expect.
pub fn surprises(context: &Context, handoff: &Handoff<'_>, changes: &Changes) {
    let (own, settings) = (context.env.users_own(), &context.settings);
    for name in TARGET_VARIABLES {
        if let Some((_, ours)) = own
            .text(name)
            .zip(changes.set.get(name))
            .filter(|(theirs, ours)| *ours != theirs.as_str())
        {
            tracing::warn!(
                "a setting overrules {name}, so the command gets {}",
                ours.display()
            );
        }
    }
    let for_sdks = own.text("AZURE_CLIENT_ID").zip(settings.client_id.as_ref());
    if for_sdks.is_some_and(|(theirs, ours)| !theirs.eq_ignore_ascii_case(ours.as_str())) {
        tracing::warn!(
            "AZURE_CLIENT_ID names another identity than the broker's, and the Azure SDKs will ask for that one"
        );
    }
    if settings.callers == Callers::Key && handoff.via == Via::Endpoint && !handoff.key_in_url {
        tracing::warn!(
            "callers is `key`, which azurerm and azuread cannot present here; use `--via cli` for them"
        );
    }
    if own.text("AZURE_USERNAME").is_some() && own.text("AZURE_PASSWORD").is_some() {
        tracing::warn!(
            "AZURE_USERNAME and AZURE_PASSWORD are not used: the broker does not sign in with a password"
        );
    }
}

/// Shown whatever the log's level: the identity is always visible.
pub fn identity(ready: &Ready, context: &Context) {
    let who = match &ready.account {
        Some(account)
            if account.kind == Kind::ManagedIdentity
                && account.principal.client_id.is_none()
                && account.principal.object_id.is_none() =>
        {
            format!(
                "running as a managed identity of this host, through {}",
                account.source
            )
        }
        Some(account) => format!("running as {account}"),
        None => "running with no source found yet".into(),
    };
    let news = match &ready.outer {
        None => who,
        Some(outer) if outer.is_pinned => format!("{who}, from the broker at {}", ready.url),
        Some(_) => format!(
            "{who}, from the broker at {}, which follows a change of sign-in",
            ready.url
        ),
    };
    match context.settings.log_format {
        LogFormat::Text => {
            log::finish();
            tell(news);
        }
        LogFormat::Json => tracing::info!(target: ALWAYS_LOGGED, "{news}"),
    }
}
