//! What would spoil a run even with a working source.

use std::path::Path;
use std::time::Duration;

use super::report::{Check, Level};
use crate::cli::serve::cannot_listen;
use crate::config::{Env, Settings, base_url};
use crate::endpoint;
use crate::handoff::environment::{STAND_IN, URL, bypasses};
use crate::os::process::programs_on_path;
use crate::source::{Machine, STAND_IN_MARKER, TOLERATED_SKEW};
use crate::state::{self, Rank};
use crate::token::{Code, Failure, Retry, SourceName};

const CHECK_LIMIT: Duration = Duration::from_secs(5);
const FINDINGS_SHOWN: usize = 10;
/// Backends prefer these to a token. They are not identities, so `exec` leaves them alone.
const STORAGE_KEYS: &[&str] = &[
    "ARM_ACCESS_KEY",
    "ARM_SAS_TOKEN",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_CONNECTION_STRING",
];
const PROXIES: &[&str] = &[
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "ALL_PROXY",
    "all_proxy",
];

/// A problem in a shell that claims to use a broker. Elsewhere `exec` and `env` see to it.
fn unless_mended(env: &Env, check: &'static str, message: String, fix: &str) -> Check {
    match env.text(URL) {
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

pub fn variables(env: &Env) -> Vec<Check> {
    let url = env.text(URL);
    // The key may stand before the host.
    let leads_to_broker = |name: &str| {
        let address = url.as_ref().map(|url| {
            format!(
                "{}/",
                url.trim_start_matches("http://").trim_end_matches('/')
            )
        });
        address
            .zip(env.text(name))
            .is_some_and(|(address, value)| value.contains(&address))
    };
    let is_ours = |name: &str| {
        name.starts_with("IDENTITY_")
            && name != "IDENTITY_SERVER_THUMBPRINT"
            && leads_to_broker("IDENTITY_ENDPOINT")
    };
    let mut bypassing: Vec<&str> = bypasses()
        .filter(|name| env.text(name).is_some() && !is_ours(name))
        .collect();
    bypassing.extend(
        Some("ARM_MSI_ENDPOINT").filter(|name| env.text(name).is_some() && !leads_to_broker(name)),
    );
    let keys: Vec<&str> = STORAGE_KEYS
        .iter()
        .copied()
        .filter(|name| env.text(name).is_some())
        .collect();
    let mut checks = Vec::new();
    if !bypassing.is_empty() {
        checks.push(unless_mended(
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

pub fn proxy(env: &Env) -> Option<Check> {
    let proxy = env.first(PROXIES)?;
    // Python reads one spelling first and JavaScript the other.
    let lists: Vec<String> = ["NO_PROXY", "no_proxy"]
        .iter()
        .filter_map(|name| env.text(name))
        .collect();
    let spares_loopback = |list: &String| {
        list.split(',')
            .any(|host| ["127.0.0.1", "*"].contains(&host.trim()))
    };
    (lists.is_empty() || !lists.iter().all(spares_loopback)).then(|| {
        let message = format!("{proxy} would catch requests to loopback, and their key");
        unless_mended(
            env,
            "proxy",
            message,
            "add 127.0.0.1 to both NO_PROXY and no_proxy",
        )
    })
}

/// This also learns Entra's time, for `clock`.
pub async fn authority(machine: &Machine, settings: &Settings) -> Option<Check> {
    if settings.sources.as_deref() == Some(&[SourceName::Emulator]) {
        return None;
    }
    let limit = CHECK_LIMIT.min(settings.request_timeout);
    let failure = tokio::time::timeout(limit, machine.reach_authority())
        .await
        .unwrap_or_else(|_| {
            Err(Failure::new(
                Code::Timeout,
                format!("Entra was silent for {limit:?}"),
                "check the network and any proxy",
            )
            .passing())
        });
    // A managed identity needs no way to Entra, but a distrusted certificate will hit ARM as well.
    failure.err().map(|failure| match failure.retry {
        Retry::No => Check::new("tls", Level::Problem, failure.cause(), failure.fix()),
        _ => Check::new("network", Level::Note, failure.cause(), failure.fix()),
    })
}

pub fn clock(machine: &Machine) -> Option<Check> {
    let skew = machine
        .clock_skew()
        .filter(|skew| skew.abs() > TOLERATED_SKEW)?;
    let side = if skew > 0 { "ahead of" } else { "behind" };
    let message = format!(
        "clock skew: this machine is {} minutes {side} Azure",
        (skew.abs() + 30) / 60
    );
    Some(Check::new(
        "clock",
        Level::Problem,
        message,
        "set the clock; under WSL, run `sudo hwclock -s`",
    ))
}

/// `running` is the URL of the broker that this shell uses.
pub fn port(settings: &Settings, running: Option<String>) -> Option<Check> {
    if running.is_some_and(|url| url == base_url(settings.listen)) {
        return None;
    }
    let failure = cannot_listen(settings.listen, &endpoint::bind(settings.listen).err()?);
    let message = format!(
        "{failure}: `serve` would fail, and `exec` would take a port that Pulumi's azuread stores in state"
    );
    Some(Check::new("port", Level::Note, message, failure.fix()))
}

pub fn stand_in(env: &Env) -> Option<Check> {
    env.os(STAND_IN)?;
    let first = env
        .os("PATH")
        .and_then(|path| programs_on_path("az", path).into_iter().next());
    let message = match first {
        Some(az) if az.with_file_name(STAND_IN_MARKER).exists() => return None,
        Some(az) => format!(
            "the stand-in az is shadowed by {}, so tools that run az bypass the broker",
            az.display()
        ),
        None => "the stand-in az is no longer on PATH, so tools that run az will fail".into(),
    };
    Some(Check::new(
        "stand-in",
        Level::Problem,
        message,
        format!("put ${STAND_IN} first on PATH; a login shell resets it"),
    ))
}

/// Only file names and keys: a provider's name may be a person's or a customer's.
pub async fn state(settings: &Settings) -> Vec<Check> {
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
            finding.breaks
        );
        Check::new("state", level, message, &finding.fix)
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
