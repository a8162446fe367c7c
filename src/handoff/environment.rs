//! The variables that send every Azure tool to the broker.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::az::write_signed_out_profile;
use crate::client::NO_KEY;
use crate::config::{Callers, Cloud, Overruled, Settings, TOKEN_PATH};
use crate::env::{Env, export_mark};
use crate::model::{Account, Id, Secret, is_guid};
use crate::os::{blocking, system_proxy};
use crate::protocol::profile_in;
use crate::vars;

pub(crate) struct Handoff<'a> {
    pub settings: &'a Settings,
    /// The broker that the SDKs, azd and our own commands call, with `key`.
    pub url: &'a str,
    pub key: Option<&'a Secret>,
    /// Where azurerm and azuread call. They cannot send a header, so a key has to go into their URL.
    pub providers_url: &'a str,
    pub providers_key: Option<&'a Secret>,
    /// Providers are to run the stand-in `az`.
    pub uses_cli: bool,
    /// The same for `DefaultAzureCredential`.
    pub sdks_use_cli: bool,
    pub uses_databricks: bool,
    pub steers_kubelogin: bool,
    /// The tenants that the program names besides the run's own.
    pub other_tenants: Vec<String>,
    /// The real `az` is somebody else than the run, so a tool that finds it must find it signed out.
    pub hides_az: bool,
    /// It supplies the tenant and the subscription that the settings leave open.
    pub account: Option<&'a Account>,
    /// Under an outer broker, these two come from that broker and may differ from the settings.
    pub cloud: Cloud,
    pub callers: Callers,
    pub stand_in: Option<&'a Path>,
    pub backstop: Option<PathBuf>,
    /// The name of the run or the shell.
    pub run: Option<String>,
    /// What the flags of an `exec` overrule. A shell has no such record.
    pub overruled: Option<Vec<Overruled>>,
    /// The variables that the profile replaces.
    pub replaced: &'a [&'static str],
}

/// It holds the key, so it has no `Debug`.
#[derive(Default)]
pub(crate) struct Changes {
    pub set: BTreeMap<String, OsString>,
    pub unset: BTreeSet<String>,
    /// The folders that the `PATH` in `set` puts before the user's.
    pub first_on_path: Vec<PathBuf>,
    /// What a shell is to keep a copy of, or to take back from its copy.
    pub saved: BTreeSet<String>,
    pub restored: BTreeSet<String>,
}

/// An unescaped `/` would break the URL, and the provider's error would print the key.
pub(crate) fn key_for_url(key: &Secret) -> String {
    utf8_percent_encode(key.expose(), NON_ALPHANUMERIC).to_string()
}

impl Handoff<'_> {
    pub(crate) fn changes(&self, env: &Env) -> Changes {
        let own = env.users_own();
        let set = self.exports(&own, env.has(vars::AZBROKER_AZ_HOME));
        let mut unset: BTreeSet<String> = vars::bypasses()
            .chain([vars::ARM_USE_MSI])
            .chain(self.replaced.iter().copied())
            .chain(
                set.contains_key(vars::ARM_CLIENT_ID)
                    .then_some(vars::ARM_CLIENT_ID_FILE_PATH),
            )
            .map(str::to_owned)
            .chain(env.exported())
            .collect();
        unset.retain(|name| env.has(name) && !set.contains_key(name));

        // A variable that the user had already set to the same value is not recorded as our export.
        // The profile is, or a command in the run would take it for a request to leave the run.
        let changed = set
            .iter()
            .filter(|(name, value)| own.os(name) != Some(value) || *name == vars::AZBROKER_PROFILE);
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

        let mut changes = Changes {
            set,
            unset,
            ..Changes::default()
        };
        self.record_overruled(&own, &mut changes);
        changes
            .set
            .insert(vars::AZBROKER_EXPORTED.into(), marks.join(",").into());
        if !lost.is_empty() {
            changes.set.insert(
                vars::AZBROKER_REMOVED.into(),
                Vec::from_iter(lost).join(",").into(),
            );
        }
        // These two extend the user's values, so they are not recorded as ours.
        let lists = proxy_lists_to_set(env).iter();
        changes
            .set
            .extend(lists.map(|&name| (name.into(), self.no_proxy(env).into())));
        if let Some(stand_in) = self.stand_in {
            let first = Vec::from_iter([stand_in.into()].into_iter().chain(self.backstop.clone()));
            if let Some(path) = path_with(&first, env) {
                changes.set.insert(vars::PATH.into(), path);
                changes.first_on_path = first;
            }
        }
        changes
    }

    /// Gives the folder that hides the user's `az` a profile with the run's account.
    pub(crate) fn prepare_signed_out_az(&self) {
        let Some((folder, account)) = self.signed_out_az().zip(self.account.cloned()) else {
            return;
        };
        let (subscription, cloud) = (self.subscription(), self.cloud);
        let write = move |folder: &Path| {
            write_signed_out_profile(folder, &account, subscription.as_ref(), cloud)
        };
        if let Err(error) = blocking::wait(&folder, write)
            .map_err(io::Error::from)
            .flatten()
        {
            tracing::warn!(%error, "a tool that reads az's profile, such as Packer, will find none: {error}");
        }
    }

    fn signed_out_az(&self) -> Option<PathBuf> {
        // The shells of all profiles share one stand-in.
        let name = self
            .settings
            .profile
            .as_ref()
            .map_or("signed-out".into(), |name| format!("signed-out-{name}"));
        self.stand_in
            .filter(|_| self.hides_az)
            .map(|folder| folder.join(name))
    }

    fn subscription(&self) -> Option<Id> {
        self.settings
            .subscription_guid()
            .or_else(|| self.account?.subscription_id.clone())
    }

    /// A command inside the run must not take an overruled value for a new request.
    fn record_overruled(&self, own: &Env, changes: &mut Changes) {
        let Some(overruled) = &self.overruled else {
            changes.unset.extend(
                own.has(vars::AZBROKER_OVERRULED)
                    .then(|| vars::AZBROKER_OVERRULED.into()),
            );
            return;
        };
        let stays = |value: &&Overruled| {
            !changes.set.contains_key(&value.origin) && !changes.unset.contains(&value.origin)
        };
        let marks = overruled
            .iter()
            .filter(stays)
            .map(|value| value.mark.clone());
        let marks = Vec::from_iter(own.text(vars::AZBROKER_OVERRULED).into_iter().chain(marks));
        if !marks.is_empty() {
            changes
                .set
                .insert(vars::AZBROKER_OVERRULED.into(), marks.join(",").into());
        }
    }

    fn exports(&self, own: &Env, is_az_hidden: bool) -> BTreeMap<String, OsString> {
        let settings = self.settings;
        let endpoint = format!("{}{TOKEN_PATH}", self.url);
        let key = self.key.map_or(NO_KEY, Secret::expose);
        let mut for_providers = format!("{}{TOKEN_PATH}", self.providers_url);
        if let Some(key) = self.providers_key {
            for_providers =
                for_providers.replacen("://", &format!("://azbroker:{}@", key_for_url(key)), 1);
        }
        let tenant = settings
            .tenant_id
            .as_ref()
            .or_else(|| self.account?.principal.tenant_id.as_ref());
        // Databricks takes the variable for a second way to sign in, and the stand-in tells providers the tenant.
        let is_tenant_left_out =
            self.uses_databricks && self.uses_cli && !own.has(vars::ARM_TENANT_ID);
        let keeps_databricks_token = !self.uses_cli
            && own.text(vars::DATABRICKS_TOKEN).is_some()
            && !own.has(vars::DATABRICKS_AUTH_TYPE);
        let has_own_sign_in = |tool| {
            vars::own_sign_ins().any(|(name, whose)| whose == tool && own.text(name).is_some())
        };
        let steers_kubelogin = self.steers_kubelogin
            && !own.has(vars::AAD_LOGIN_METHOD)
            && !has_own_sign_in(vars::KUBELOGIN);
        let subscription = self.subscription();
        // Ansible's managed-identity mode takes the first subscription unless AZURE_SUBSCRIPTION_ID is
        // set, and its default mode fails if only that is set. So the two are exported together.
        let steers_ansible = match own.text(vars::ANSIBLE_AZURE_AUTH_SOURCE) {
            Some(source) => source == "msi",
            None => {
                subscription.is_some()
                    && self.cloud == Cloud::PUBLIC
                    && !has_own_sign_in(vars::ANSIBLE)
            }
        };
        // The two families may name two subscriptions, and each tool then keeps its own.
        let is_arms = |id: &Id| {
            own.text(vars::ARM_SUBSCRIPTION_ID)
                .is_some_and(|text| text.eq_ignore_ascii_case(id.as_str()))
        };
        let keeps_own = |id: &Id| {
            settings.profile.is_none()
                && is_arms(id)
                && own
                    .text(vars::AZURE_SUBSCRIPTION_ID)
                    .is_some_and(|text| is_guid(&text))
        };
        let profile = settings
            .profile
            .as_ref()
            .or_else(|| self.account?.profile.as_ref());
        let of_broker = self
            .account
            .and_then(Account::configured_az_folder)
            .map(PathBuf::from);
        let az_folder =
            of_broker.or_else(|| std::path::absolute(settings.az_config_dir.as_ref()?).ok());
        let settings_file = profile_in(self.url).and_then(|_| {
            std::path::absolute(
                settings
                    .named_file
                    .as_ref()
                    .filter(|file| *file != Path::new("/dev/null"))?,
            )
            .ok()
        });
        let users_az = own.os(vars::AZURE_CONFIG_DIR).map(OsString::from);
        let signed_out = self.signed_out_az().map(PathBuf::into_os_string);
        // Ids are kept in lower case, and a change of case would show as a diff in Pulumi.
        let as_given = |name: &str, id: &Id| {
            own.text(name)
                .filter(|text| text.eq_ignore_ascii_case(id.as_str()))
                .unwrap_or_else(|| id.to_string())
        };
        // Providers send `ARM_CLIENT_ID` with each request, so a value that a setting overrules must be
        // replaced.
        let client = settings.client_id.as_ref().filter(|_| {
            own.first([vars::ARM_CLIENT_ID, vars::ARM_CLIENT_ID_FILE_PATH])
                .is_some()
        });
        // A name that we do not know belongs to a custom cloud, so we leave it.
        let providers_cloud = own
            .text(vars::ARM_ENVIRONMENT)
            .map_or(Ok(Cloud::PUBLIC), |name| Cloud::parse(&name));
        let other_cloud = providers_cloud.is_ok_and(|theirs| theirs != self.cloud);
        let values: [(&str, Option<OsString>); _] = [
            (vars::AZBROKER_RUN, self.run.clone().map(Into::into)),
            (
                vars::ARM_CLIENT_ID,
                client.map(|id| as_given(vars::ARM_CLIENT_ID, id).into()),
            ),
            (
                vars::AZBROKER_TENANTS,
                (!self.other_tenants.is_empty()).then(|| self.other_tenants.join(",").into()),
            ),
            (
                vars::AZBROKER_PROFILE,
                profile.map(|name| name.as_str().into()),
            ),
            (vars::AZBROKER_CONFIG, settings_file.map(Into::into)),
            (vars::AZBROKER_AZ_FOLDER, az_folder.map(Into::into)),
            (vars::AZBROKER_URL, Some(self.url.into())),
            (
                vars::AZBROKER_CALLERS,
                (self.callers != Callers::SameUser).then(|| <&str>::from(self.callers).into()),
            ),
            (vars::AZBROKER_STAND_IN, self.stand_in.map(Into::into)),
            (vars::AZURE_CLI_PATH, self.path_for_autorest()),
            (vars::ARM_USE_MSI, (!self.uses_cli).then(|| "true".into())),
            (vars::ARM_MSI_ENDPOINT, Some(for_providers.into())),
            (
                vars::ARM_TENANT_ID,
                tenant
                    .filter(|_| !is_tenant_left_out)
                    .map(|id| as_given(vars::ARM_TENANT_ID, id).into()),
            ),
            (
                vars::ARM_SUBSCRIPTION_ID,
                subscription
                    .as_ref()
                    .map(|id| as_given(vars::ARM_SUBSCRIPTION_ID, id).into()),
            ),
            (
                vars::AZURE_SUBSCRIPTION_ID,
                subscription
                    .filter(|id| {
                        !keeps_own(id) && (steers_ansible || own.has(vars::AZURE_SUBSCRIPTION_ID))
                    })
                    .map(|id| as_given(vars::AZURE_SUBSCRIPTION_ID, &id).into()),
            ),
            (
                vars::ANSIBLE_AZURE_AUTH_SOURCE,
                steers_ansible.then(|| "msi".into()),
            ),
            (
                vars::AZBROKER_AZ_HOME,
                signed_out.as_ref().and(users_az.clone()),
            ),
            // An outer run may have replaced the user's folder, which then comes back.
            (
                vars::AZURE_CONFIG_DIR,
                signed_out.or(users_az.filter(|_| is_az_hidden)),
            ),
            (
                vars::ARM_ENVIRONMENT,
                other_cloud.then(|| self.cloud.name().into()),
            ),
            (vars::IDENTITY_ENDPOINT, Some(endpoint.into())),
            (vars::IDENTITY_HEADER, Some(key.into())),
            (
                vars::AZURE_TOKEN_CREDENTIALS,
                Some(
                    if self.sdks_use_cli {
                        "AzureCLICredential"
                    } else {
                        "prod"
                    }
                    .into(),
                ),
            ),
            (vars::AZD_AUTH_ENDPOINT, Some(self.url.into())),
            (vars::AZD_AUTH_KEY, Some(key.into())),
            (
                vars::AAD_LOGIN_METHOD,
                steers_kubelogin.then(|| "msi".into()),
            ),
            (
                vars::DATABRICKS_AUTH_TYPE,
                keeps_databricks_token.then(|| "pat".into()),
            ),
            (vars::AZCOPY_AUTO_LOGIN_TYPE, Some("MSI".into())),
        ];
        values
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect()
    }

    /// On Windows go-autorest replaces `PATH` before it looks for `az`, and would find the real one.
    fn path_for_autorest(&self) -> Option<OsString> {
        let stand_in = self.stand_in.filter(|_| cfg!(windows))?;
        std::env::join_paths([stand_in].into_iter().chain(self.backstop.as_deref())).ok()
    }

    /// Both spellings get both lists, as tools differ in which they read.
    fn no_proxy(&self, env: &Env) -> String {
        let lists =
            [vars::NO_PROXY, vars::NO_PROXY_LOWER].map(|name| env.text(name).unwrap_or_default());
        // Python and curl take `*` as "no proxy at all" only when it stands alone.
        if lists.iter().any(|list| list == "*") {
            return "*".into();
        }
        let own_host = self
            .providers_url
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
    pub(crate) fn applied_to(&self, env: &Env) -> Env {
        let mut env = env.clone();
        self.unset.iter().for_each(|name| env.remove(name));
        self.set
            .iter()
            .for_each(|(name, value)| env.set(name, value));
        env
    }
}

/// A cause and a fix, if tools would send the key to the system's proxy, which we may not switch off.
pub(crate) fn system_proxy_advice(env: &Env) -> Option<(&'static str, &'static str)> {
    (proxy_lists_to_set(env).is_empty() && system_proxy::catches_loopback()).then_some((
        "the system's proxy would catch the requests of Python tools to loopback, and their key",
        "add 127.0.0.1 to that proxy's exceptions",
    ))
}

fn proxy_lists_to_set(env: &Env) -> &'static [&'static str] {
    const LISTS: &[&str] = &[vars::NO_PROXY, vars::NO_PROXY_LOWER];
    let of_proxies = vars::with_role(vars::Role::Proxy).chain(LISTS.iter().copied());
    // On Windows and macOS, Python drops the system's proxy as soon as one such variable is set.
    if cfg!(target_os = "linux") || env.first(of_proxies).is_some() {
        LISTS
    } else {
        &[]
    }
}

fn path_with(first: &[PathBuf], env: &Env) -> Option<OsString> {
    // With no PATH, a program is looked for in these.
    let path = env.os(vars::PATH).unwrap_or(
        if cfg!(unix) {
            "/usr/local/bin:/usr/bin:/bin"
        } else {
            ""
        }
        .as_ref(),
    );
    let others = std::env::split_paths(path).filter(|folder| !first.contains(folder));
    std::env::join_paths(first.iter().cloned().chain(others)).ok()
}
