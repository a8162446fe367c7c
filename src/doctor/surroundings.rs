//! What would spoil a run even with a working source.

use std::path::Path;
use std::time::Duration;

use super::report::{Check, Level};
use crate::azcli::is_stand_in_folder;
use crate::client::{Client, Link};
use crate::config::{STANDARD_TOKEN_URL, Settings, base_url, loopback_address};
use crate::endpoint::cannot_listen;
use crate::env::{Env, Ledger};
use crate::model::{Code, Failure, Retry};
use crate::os::process::program_in;
use crate::os::{blocking, port};
use crate::peer::{Peer, check};
use crate::protocol::{self, Holder};
use crate::run::{Context, check_system_proxy};
use crate::source::Machine;
use crate::state::{self, Rank};
use crate::vars::{self, Role};

const CHECK_LIMIT: Duration = Duration::from_secs(5);
const FINDINGS_SHOWN: usize = 10;
/// In a shell that uses a broker this is a problem. Elsewhere it is a note, since `exec` and `env` will mend it.
fn problem_if_broker_in_use(env: &Env, check: &'static str, message: String, fix: &str) -> Check {
    match env.text(vars::AZBROKER_URL) {
        Some(_) => Check::new(
            check,
            Level::Problem,
            message,
            format!("{fix}, or run `azbroker env` again"),
        ),
        None => Check::new(
            check,
            Level::Note,
            message,
            "start tools through `azbroker exec` or `azbroker env`, which see to this",
        ),
    }
}

pub(crate) fn variables(env: &Env) -> Vec<Check> {
    // What `exec` or `env` set leads to the broker. So does a copy of it, as an env file makes.
    let exported = Ledger::of(env).exported;
    let address = env.text(vars::AZBROKER_URL).map(|url| {
        format!(
            "{}/",
            url.trim_start_matches("http://").trim_end_matches('/')
        )
    });
    let leads_to_broker = |name: &str| {
        exported.contains(name)
            || address
                .as_ref()
                .zip(env.text(name))
                .is_some_and(|(address, value)| value.contains(address))
    };
    let is_ours = |name: &str| match name {
        vars::IDENTITY_HEADER => leads_to_broker(vars::IDENTITY_ENDPOINT),
        _ => vars::has_role(name, Role::Export) && leads_to_broker(name),
    };
    let is_set = |name: &&str| env.text(name).is_some();
    let bypassing: Vec<&str> = vars::bypasses()
        .chain([vars::ARM_MSI_ENDPOINT])
        .filter(|name| is_set(name) && !is_ours(name))
        .collect();
    let keys: Vec<&str> = vars::with_role(Role::StorageKey).filter(is_set).collect();

    let mut checks = Vec::new();
    if !bypassing.is_empty() {
        checks.push(problem_if_broker_in_use(
            env,
            "variables",
            format!(
                "a tool that sees {} bypasses the broker",
                bypassing.join(", ")
            ),
            "unset them",
        ));
    }
    if !keys.is_empty() {
        let message = format!(
            "a state backend uses {} and bypasses the broker",
            keys.join(", ")
        );
        checks.push(Check::new(
            "variables",
            Level::Problem,
            message,
            "unset them, and have the backend use Entra (use_azuread_auth = true)",
        ));
    }
    checks
}

pub(crate) async fn stray_variable(context: &Context) -> Option<Check> {
    let peer = Peer {
        link: context.with_settings(Link::from_env(&context.env)?).ok()?,
        patience: CHECK_LIMIT.min(context.settings.request_timeout),
    };
    let name = check::stray_variable(&peer, context.request()).await?;
    Some(Check::new(
        "variables",
        Level::Problem,
        format!("{name} names another sign-in than the broker's, which tools here still get"),
        format!("unset {name}, or start the tools with `azbroker exec`"),
    ))
}

pub(crate) fn proxy(env: &Env) -> Option<Check> {
    if let Err(failure) = check_system_proxy(STANDARD_TOKEN_URL, env) {
        return Some(Check::new(
            "proxy",
            Level::Problem,
            failure.cause(),
            failure.fix(),
        ));
    }
    let proxy = env.first(vars::with_role(Role::Proxy))?;
    // JavaScript reads the first spelling and does not know `*`. Python reads the second.
    let [upper, lower] = [vars::NO_PROXY, vars::NO_PROXY_LOWER].map(|name| env.text(name));
    let names_loopback = |list: &String| list.split(',').any(|host| host.trim() == "127.0.0.1");
    let is_spared = (upper.as_ref().or(lower.as_ref())).is_some_and(names_loopback)
        && lower.is_none_or(|list| list == "*" || names_loopback(&list));
    (!is_spared).then(|| {
        let message = format!("{proxy} would catch requests to loopback, and their key");
        problem_if_broker_in_use(
            env,
            "proxy",
            message,
            "add 127.0.0.1 to both NO_PROXY and no_proxy",
        )
    })
}

/// This also learns Entra's time, for `clock`.
pub(crate) async fn authority(machine: &Machine, settings: &Settings) -> Option<Check> {
    if machine.probes().iter().all(|probe| !probe.step().is_real) {
        return None;
    }
    let limit = CHECK_LIMIT.min(settings.request_timeout);
    let request = reqwest::Request::new(reqwest::Method::GET, settings.authority.clone());
    let failure = tokio::time::timeout(limit, machine.http.send("Entra", request))
        .await
        .unwrap_or_else(|_| {
            Err(Failure::new(
                Code::Timeout,
                format!("Entra was silent for {limit:?}"),
                "check the network and any proxy",
            )
            .transient())
        });
    // An unreachable Entra is only a note, since a managed identity does not need it. An untrusted
    // certificate will break ARM too.
    failure.err().map(|failure| match failure.retry {
        Retry::No => Check::new("tls", Level::Problem, failure.cause(), failure.fix()),
        _ => Check::new("network", Level::Note, failure.cause(), failure.fix()),
    })
}

pub(crate) fn clock(machine: &Machine) -> Option<Check> {
    let message = machine.http.clock_skew()?.to_string();
    Some(Check::new(
        "clock",
        Level::Problem,
        message,
        "set the clock; under WSL, run `sudo hwclock -s`",
    ))
}

/// `running` is the URL of the broker that this shell uses.
pub(crate) async fn port(settings: &Settings, running: Option<String>) -> Option<Check> {
    let url = base_url(settings.listen);
    if running == Some(url.clone()) {
        return None;
    }
    let error = port::listen(settings.listen).err()?;
    // Brokers of the same user share the port.
    if let Some(address) = loopback_address(&url)
        && Client::local(address, None, CHECK_LIMIT)
            .call::<Holder>(reqwest::Method::GET, protocol::RUNS)
            .await
            .is_ok()
    {
        return None;
    }
    let failure = cannot_listen(settings.listen, &error).await;
    let message = format!(
        "{failure}: `serve` would fail, and `exec` would take a port that Pulumi's azuread stores in state"
    );
    Some(Check::new("port", Level::Note, message, failure.fix()))
}

pub(crate) async fn stand_in(env: &Env) -> Option<Check> {
    env.os(vars::AZBROKER_STAND_IN)?;
    let mut message =
        "the stand-in az is no longer on PATH, so tools that run az will fail".to_owned();
    for folder in env.search_path() {
        match blocking::run(&folder, |folder| program_in(folder, "az")).await {
            Ok(None) => continue,
            Ok(Some(_)) if is_stand_in_folder(&folder).await => return None,
            Ok(Some(az)) => {
                message = format!(
                    "the stand-in az is shadowed by {}, so tools that run az bypass the broker",
                    az.display()
                )
            }
            Err(stalled) => {
                message = format!("{stalled}, and it is on PATH before the stand-in az")
            }
        }
        break;
    }
    Some(Check::new(
        "stand-in",
        Level::Problem,
        message,
        "put $AZBROKER_STAND_IN first on PATH; a login shell resets it",
    ))
}

/// Reports only file names and keys, because a provider may be named after a person or a customer.
pub(crate) async fn state(settings: &Settings) -> Vec<Check> {
    const IN_FULL: &str = "run `azbroker state check .`";
    let limit = CHECK_LIMIT.min(settings.request_timeout);
    let survey = tokio::task::spawn_blocking(move || state::survey(Path::new("."), limit))
        .await
        .unwrap_or_default();
    let file = |path: &Path| {
        state::printable(&path.file_name().unwrap_or_default().to_string_lossy()).to_string()
    };
    let findings = survey.findings.iter().take(FINDINGS_SHOWN).map(|finding| {
        // Whatever bypasses the broker ranks above a pinned identity or mode.
        let level = if finding.rank > Rank::PinnedIdentity {
            Level::Problem
        } else {
            Level::Note
        };
        let message = format!(
            "{} holds {} ({}). {}",
            file(&finding.path),
            finding.key,
            finding.rank.name(),
            finding.advice.breaks
        );
        Check::new("state", level, message, &finding.advice.fix)
    });
    let mut checks: Vec<Check> = findings.collect();
    if survey.findings.len() > FINDINGS_SHOWN || survey.partial || !survey.unreadable.is_empty() {
        let message = format!(
            "{} findings in {} files; not all were shown or could be read",
            survey.findings.len(),
            survey.files
        );
        checks.push(Check::new("state", Level::Note, message, IN_FULL));
    }
    checks
}
