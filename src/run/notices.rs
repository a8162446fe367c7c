//! What `exec` says before its command starts.

use super::Context;
use super::helper::StartReport;
use super::route::Situation;
use crate::config::{ALWAYS_LOGGED, Callers, LogFormat, Via};
use crate::handoff::environment::{Changes, Handoff, system_proxy_advice};
use crate::log;
use crate::model::{Account, Id, Kind};
use crate::state::{Mention, printable};
use crate::vars;

const CREDENTIALS_SHOWN: usize = 5;

/// Settings outrank these, and the command gets the settings' values in them.
const TARGET_VARIABLES: [&str; 5] = [
    vars::AZURE_SUBSCRIPTION_ID,
    vars::ARM_CLIENT_ID,
    vars::ARM_TENANT_ID,
    vars::ARM_SUBSCRIPTION_ID,
    vars::ARM_ENVIRONMENT,
];

/// The warnings that `exec` and `env` share.
pub(crate) fn surroundings(context: &Context) {
    if let Some((cause, fix)) = system_proxy_advice(&context.env) {
        tracing::warn!("{cause}; {fix}");
    }
    if let Some(profile) = &context.settings.profile
        && !context.overruled.is_empty()
    {
        let variables = context.overruled.join(", ");
        tracing::warn!(
            variables,
            "the profile {profile} is used in place of {variables}"
        );
    }
}

/// Warns of variables and settings that will not act as the user may expect.
pub(crate) fn surprises(context: &Context, handoff: &Handoff<'_>, changes: &Changes) {
    let (own, settings) = (context.env.users_own(), &context.settings);
    surroundings(context);
    if let Some((cause, fix)) = handoff.account.and_then(Account::mfa_advice) {
        tracing::warn!("{cause}; {fix}");
    }
    // A subscription's name becomes its id, which is no surprise.
    let by_name = settings
        .subscription_id
        .as_ref()
        .filter(|wanted| wanted.id().is_none())
        .map(|wanted| wanted.as_str());
    for name in TARGET_VARIABLES {
        if let Some((_, ours)) = own
            .text(name)
            .zip(changes.set.get(name))
            .filter(|(theirs, ours)| *ours != theirs.as_str() && Some(theirs.as_str()) != by_name)
        {
            tracing::warn!(
                variable = name,
                "a setting overrules {name}, so the command gets {}",
                ours.display()
            );
        }
    }
    let for_sdks = own
        .text(vars::AZURE_CLIENT_ID)
        .zip(settings.client_id.as_ref());
    if let Some(second) = handoff
        .account
        .and_then(|account| account.other_clients.second.as_ref())
    {
        tracing::warn!(
            "ARM_* and AZURE_* describe two applications, so tools that name the {second} are served as that one; az cannot be"
        );
    } else if for_sdks.is_some_and(|(theirs, ours)| !theirs.eq_ignore_ascii_case(ours.as_str())) {
        tracing::warn!(
            "AZURE_CLIENT_ID names another identity than the broker's, and the Azure SDKs may ask for that one"
        );
    }
    if settings.callers == Callers::Key && !handoff.uses_cli && handoff.providers_key.is_none() {
        tracing::warn!(
            "callers is `key`, which azurerm and azuread cannot present here; use `--via cli` for them"
        );
    }
    if let Some(user) = own.first([vars::AZURE_USERNAME, vars::AZURE_AD_USER])
        && own.text(vars::AZURE_PASSWORD).is_some()
    {
        tracing::warn!(
            "{user} and AZURE_PASSWORD are not used: the broker does not sign in with a password"
        );
    }
}

/// Warns of whatever in the program will not get the run's identity and tenant.
pub(crate) fn about_program(situation: &Situation<'_>, via: Via) {
    let program = situation.program;
    for found in program.credentials.iter().take(CREDENTIALS_SHOWN) {
        let (file, key) = (printable(&found.path.to_string_lossy()), &found.key);
        let when = if found.is_computed {
            " whenever it has a value"
        } else {
            ""
        };
        tracing::warn!(
            file,
            key,
            "{file} sets {key}, so{when} that provider signs in by itself, and not as this run"
        );
    }
    if let Some(tenant) = situation.env.text(vars::AZURE_TENANT_ID).filter(|named| {
        situation.account.is_some() && situation.other_tenants().any(|other| other == *named)
    }) {
        let tenant = printable(&tenant);
        tracing::warn!(
            tenant,
            "AZURE_TENANT_ID is {tenant}, but DefaultAzureCredential gets this run's tenant unless the program names another"
        );
    }
    if via == Via::Cli {
        let named = situation
            .other_client()
            .map(|id| format!("names the client id {}", printable(id)));
        if let Some(what) = named.or(situation
            .may_name_other_client()
            .then(|| "takes a client id from an expression".into()))
        {
            tracing::warn!(
                "the program {what}, but a call of az cannot name one, so that provider gets this run's identity; use `--via endpoint`"
            );
        }
        return;
    }
    const WAY_OUT: &str = "a request to the endpoint cannot name a tenant, so providers get this run's; use `--via cli`, with use_cli left on";
    if situation.has_auxiliary_tenants() {
        tracing::warn!("there are auxiliary tenants, but {WAY_OUT}");
    } else if let Some(tenant) = situation
        .other_tenants()
        .next()
        .filter(|_| situation.account.is_some())
    {
        let tenant = printable(&tenant);
        tracing::warn!(
            tenant,
            "the program names the tenant {tenant}, but {WAY_OUT}"
        );
    } else if situation.has_other_tenants() && program.computed_tenant {
        tracing::warn!(
            "the program takes a tenant from an expression. If that is another tenant, {WAY_OUT}"
        );
    } else if (program.terraform || program.pulumi)
        && (program.has_gaps || !program.is_complete)
        && situation
            .account
            .is_some_and(|account| account.kind != Kind::ManagedIdentity)
    {
        tracing::warn!(
            "only part of the program could be read. If the rest names another tenant, {WAY_OUT}"
        );
    }
}

/// Warns of the tools that will go round the broker, or fail because of it.
pub(crate) fn bypasses(situation: &Situation<'_>, via: Via, changes: &Changes) {
    for (variable, tool) in
        vars::own_sign_ins().filter(|(name, _)| situation.env.text(name).is_some())
    {
        tracing::warn!(
            variable,
            "{variable} is set, so {tool} signs in by itself, and not as this run; unset it to use the broker"
        );
    }
    let is_packers = situation.runs_packer && situation.mentions(Mention::PackerForAzure);
    if is_packers && !situation.mentions(Mention::PackerWithCli) {
        tracing::warn!(
            "Packer signs in by itself, or asks this machine's metadata address; set `use_azure_cli_auth = true` in the template to use the broker"
        );
    }
    if situation.uses_databricks()
        && via != Via::Cli
        && situation.env.text(vars::DATABRICKS_TOKEN).is_none()
    {
        tracing::warn!(
            "Databricks cannot use the endpoint, and will fail or ask this machine's metadata address; use `--via cli`, with use_cli left on"
        );
    }
    if situation.kubelogin_misses_credential()
        && !changes.set.contains_key(vars::AAD_LOGIN_METHOD)
        && !situation.env.has(vars::AAD_LOGIN_METHOD)
    {
        tracing::warn!(
            "kubelogin's modes spn and workloadidentity will find no credential in the variables; use `--login msi` in their place"
        );
    }
    for variable in vars::of_applications()
        .filter(|name| changes.unset.contains(*name) && situation.mentions(Mention::Variable(name)))
    {
        tracing::warn!(
            variable,
            "the command reads {variable}, which it does not get; `az login` needs no credential here, so use `--identity` or leave the call out"
        );
    }
    let removed = vars::of_applications().find(|name| changes.unset.contains(*name));
    if let Some(variable) = removed.filter(|_| situation.mentions(Mention::OwnCredential)) {
        tracing::warn!(
            variable,
            "a script here makes a credential that needs a secret of its own, but the command does not get {variable}; use DefaultAzureCredential"
        );
    }
}

/// The broker would say this in mid-run, where a tool's live display may paint over it.
pub(crate) fn served_as_person(clients: &[Id], person: &Account) {
    for id in clients {
        tracing::warn!(
            asked = id.as_str(),
            "the program names the client id {id}, which is not available here; it gets the token of {}",
            person.principal
        );
    }
}

pub(crate) fn own_url(why: &str, url: &str, may_be_stored: bool) {
    tracing::warn!(
        url,
        "{why}, so this run's providers use a URL of their own, {url}"
    );
    if may_be_stored {
        tracing::warn!(
            "an explicit Pulumi azuread provider would store that URL in state; \
             free the port before `pulumi up`, or run `azbroker state scrub` after it"
        );
    }
}

/// This line is shown whatever the log's level.
pub(crate) fn identity(report: &StartReport, format: LogFormat) {
    let mut news = match &report.account {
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
    let account = report.account.as_ref();
    if let Some(subscription) = account.and_then(|account| account.subscription()) {
        news += &format!(", in subscription {subscription}");
    }
    if let Some(profile) = account.and_then(|account| account.profile.as_ref()) {
        news += &format!(", by the profile {profile}");
    }
    if let Some(url) = &report.outer_url {
        news += &format!(", from the broker at {url}");
    }
    match format {
        LogFormat::Text => {
            log::finish();
            log::tell(news);
        }
        LogFormat::Json => tracing::info!(
            target: ALWAYS_LOGGED,
            run = %report.run,
            source = account.map(|account| account.source.as_str()),
            tenant_id = account.and_then(|account| account.principal.tenant_id.as_ref()).map(Id::as_str),
            subscription_id = account.and_then(|account| account.subscription_id.as_ref()).map(Id::as_str),
            "{news}"
        ),
    }
}
