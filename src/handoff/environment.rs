//! The variables that send every Azure tool to the broker.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::config::{Callers, Cloud, EXPORTED, Env, REMOVED, Settings, TOKEN_PATH, export_mark};
use crate::source::CREDENTIAL_VARIABLES;
use crate::token::{Account, Id, Secret};

pub const URL: &str = "AZBROKER_URL";
pub const STAND_IN: &str = "AZBROKER_STAND_IN";
/// Tells one run, or one shell, from the next, so that `az account set` stays within it.
pub const RUN: &str = "AZBROKER_RUN";
/// How `exec`'s values of `RUN` begin.
pub const EXEC_RUN: &str = "exec";
/// SDKs need some value in `IDENTITY_HEADER`. A broker with no key ignores it.
const NO_KEY: &str = "azbroker";

const CLIENT_ID_FILE: &str = "ARM_CLIENT_ID_FILE_PATH";

/// Not credentials, but each sends some tool elsewhere.
const DETOURS: &[&str] = &[
    "AZURE_POD_IDENTITY_AUTHORITY_HOST",
    "AZD_AUTH_CERT",
    "PULUMI_ENABLE_AZCORE_BACKEND",
    "AZCOPY_SPA_CLIENT_SECRET",
    "AZCOPY_SPA_CERT_PATH",
    "AZCOPY_SPA_CERT_PASSWORD",
    "ARM_USE_CLI",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Via {
    /// Providers use the endpoint, as a managed identity
    Endpoint,
    /// Providers run the stand-in az, which can name other tenants
    Cli,
}

pub struct Handoff<'a> {
    pub settings: &'a Settings,
    pub url: &'a str,
    pub key: Option<&'a Secret>,
    /// Puts the key in `ARM_MSI_ENDPOINT`, for providers that can be admitted no other way.
    pub key_in_url: bool,
    pub via: Via,
    /// Supplies the tenant and subscription that the settings leave open.
    pub account: Option<&'a Account>,
    /// These two are the broker's, which under an outer one are not the settings'.
    pub cloud: Cloud,
    pub callers: Callers,
    pub stand_in: Option<&'a Path>,
    pub run: Option<String>,
}

/// It holds the key, so it has no `Debug`.
#[derive(Default)]
pub struct Changes {
    pub set: BTreeMap<String, OsString>,
    pub unset: BTreeSet<String>,
}

/// The variables that would bypass the broker.
pub fn bypasses() -> impl Iterator<Item = &'static str> {
    CREDENTIAL_VARIABLES
        .iter()
        .copied()
        .flatten()
        .chain(DETOURS)
        .copied()
}

/// The key that was exported for the broker at `url`. A real host's `IDENTITY_HEADER` is never taken for one.
pub fn exported_key(env: &Env, url: &str) -> Option<Secret> {
    let is_for_broker =
        env.text("IDENTITY_ENDPOINT")? == format!("{}{TOKEN_PATH}", url.trim_end_matches('/'));
    env.secret("IDENTITY_HEADER").filter(|_| is_for_broker)
}

pub fn new_run(kind: &str) -> String {
    format!(
        "{kind}-{}-{}",
        std::process::id(),
        jiff::Timestamp::now().as_millisecond()
    )
}

/// Whether `azbroker env` pointed this environment at the broker, and no `exec` since.
pub fn is_daemons_shell(env: &Env) -> bool {
    env.exported().iter().any(|name| name == URL)
        && !env.text(RUN).is_some_and(|run| run.starts_with(EXEC_RUN))
}

/// An unescaped `/` would break the URL, and the provider's error would print the key.
pub fn key_for_url(key: &Secret) -> String {
    utf8_percent_encode(key.expose(), NON_ALPHANUMERIC).to_string()
}

impl Handoff<'_> {
    pub fn changes(&self, env: &Env) -> Changes {
        let own = env.users_own();
        let set = self.exports(&own);
        let mut unset: BTreeSet<String> = bypasses()
            .chain(["ARM_USE_MSI"])
            .chain(set.contains_key("ARM_CLIENT_ID").then_some(CLIENT_ID_FILE))
            .map(str::to_owned)
            .chain(env.exported())
            .collect();
        unset.retain(|name| env.has(name) && !set.contains_key(name));

        // What the user had set to the same value stays theirs.
        let changed = set
            .iter()
            .filter(|(name, value)| own.os(name) != Some(value));
        let marks: Vec<String> = changed
            .clone()
            .map(|(name, value)| export_mark(name, value))
            .collect();
        let was_in_use = |name: &&String| {
            own.text(name)
                .is_some_and(|value| !["false", "0"].contains(&value.to_lowercase().as_str()))
        };
        let lost: BTreeSet<String> = changed
            .map(|(name, _)| name)
            .chain(&unset)
            .filter(was_in_use)
            .cloned()
            .chain(own.removed())
            .collect();

        let mut changes = Changes { set, unset };
        changes.set.insert(EXPORTED.into(), marks.join(",").into());
        if !lost.is_empty() {
            changes
                .set
                .insert(REMOVED.into(), Vec::from_iter(lost).join(",").into());
        }
        // These two extend the user's values, so they are not recorded as ours.
        changes
            .set
            .extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), self.no_proxy(env).into())));
        changes.set.extend(
            self.stand_in
                .and_then(|folder| path_with(folder, env))
                .map(|path| ("PATH".into(), path)),
        );
        changes
    }

    fn exports(&self, own: &Env) -> BTreeMap<String, OsString> {
        let settings = self.settings;
        let endpoint = format!("{}{TOKEN_PATH}", self.url);
        let key = self.key.map_or(NO_KEY, Secret::expose);
        let for_providers = match self.key.filter(|_| self.key_in_url) {
            Some(key) => endpoint.replacen("://", &format!("://azbroker:{}@", key_for_url(key)), 1),
            None => endpoint.clone(),
        };
        let tenant = settings
            .tenant_id
            .as_ref()
            .or_else(|| self.account?.principal.tenant_id.as_ref());
        let subscription = settings
            .subscription_id
            .as_ref()
            .or_else(|| self.account?.subscription_id.as_ref());
        // Ids are kept in lower case, and a change of case would show as a diff in Pulumi.
        let as_given = |name: &str, id: &Id| {
            own.text(name)
                .filter(|text| text.eq_ignore_ascii_case(id.as_str()))
                .unwrap_or_else(|| id.to_string())
        };
        // An outranked client id would come back from the providers as a request for that identity.
        let client = settings
            .client_id
            .as_ref()
            .filter(|_| own.first(&["ARM_CLIENT_ID", CLIENT_ID_FILE]).is_some());
        // A name that we do not know is a custom cloud's, and stays.
        let providers_cloud = own
            .text("ARM_ENVIRONMENT")
            .map_or(Ok(Cloud::PUBLIC), |name| Cloud::parse(&name));
        let other_cloud = providers_cloud.is_ok_and(|theirs| theirs != self.cloud);
        let values: [(&str, Option<OsString>); _] = [
            (RUN, self.run.clone().map(Into::into)),
            (
                "ARM_CLIENT_ID",
                client.map(|id| as_given("ARM_CLIENT_ID", id).into()),
            ),
            (URL, Some(self.url.into())),
            (
                "AZBROKER_CALLERS",
                (self.callers != Callers::SameUser).then(|| self.callers.as_str().into()),
            ),
            (STAND_IN, self.stand_in.map(Into::into)),
            (
                "ARM_USE_MSI",
                (self.via == Via::Endpoint).then(|| "true".into()),
            ),
            ("ARM_MSI_ENDPOINT", Some(for_providers.into())),
            (
                "ARM_TENANT_ID",
                tenant.map(|id| as_given("ARM_TENANT_ID", id).into()),
            ),
            (
                "ARM_SUBSCRIPTION_ID",
                subscription.map(|id| as_given("ARM_SUBSCRIPTION_ID", id).into()),
            ),
            (
                "ARM_ENVIRONMENT",
                other_cloud.then(|| self.cloud.name().into()),
            ),
            ("IDENTITY_ENDPOINT", Some(endpoint.into())),
            ("IDENTITY_HEADER", Some(key.into())),
            ("AZURE_TOKEN_CREDENTIALS", Some("prod".into())),
            ("AZD_AUTH_ENDPOINT", Some(self.url.into())),
            ("AZD_AUTH_KEY", Some(key.into())),
            ("AZCOPY_AUTO_LOGIN_TYPE", Some("MSI".into())),
        ];
        values
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect()
    }

    /// Both spellings get both lists, as tools differ in which they read.
    fn no_proxy(&self, env: &Env) -> String {
        let lists = ["NO_PROXY", "no_proxy"].map(|name| env.text(name).unwrap_or_default());
        // Python and curl take `*` as "no proxy at all" only when it stands alone.
        if lists.iter().any(|list| list == "*") {
            return "*".into();
        }
        let own_host = self
            .url
            .trim_start_matches("http://")
            .rsplit_once(':')
            .map(|(host, _)| host.trim_matches(['[', ']']));
        let mut hosts: Vec<&str> = Vec::new();
        for host in lists
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .chain(["127.0.0.1", "localhost"])
            .chain(own_host)
        {
            if !host.is_empty() && !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        hosts.join(",")
    }
}

impl Changes {
    pub fn applied_to(&self, env: &Env) -> Env {
        let mut env = env.clone();
        self.unset.iter().for_each(|name| env.remove(name));
        self.set
            .iter()
            .for_each(|(name, value)| env.set(name, value));
        env
    }
}

fn path_with(first: &Path, env: &Env) -> Option<OsString> {
    // With no PATH, a program is looked for in these.
    let path = env.os("PATH").unwrap_or(
        if cfg!(unix) {
            "/usr/local/bin:/usr/bin:/bin"
        } else {
            ""
        }
        .as_ref(),
    );
    let others = std::env::split_paths(path).filter(|folder| folder != first);
    std::env::join_paths([first.to_owned()].into_iter().chain(others)).ok()
}
