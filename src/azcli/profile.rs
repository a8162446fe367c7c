//! Who `az` is signed in as, from its profile on disk. Its token cache is never read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ini::{Ini, ParseOption};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Runner;
use crate::config::{Cloud, Settings, setting};
use crate::env::Env;
use crate::model::{
    Account, Code, Failure, Id, Listing, Reason, Selector, Subscription, SubscriptionRef, one_line,
};
use crate::os::{blocking, files, text};
use crate::vars;

pub(crate) const PROFILE_FILE: &str = "azureProfile.json";
pub(crate) const CONFIG_FILE: &str = "config";
const FILE_LIMIT: u64 = 16 * 1024 * 1024;

/// The folder in which `az` keeps its sign-in.
#[derive(Clone)]
pub(crate) struct AzFolder {
    pub path: PathBuf,
    /// `AZURE_CLOUD_NAME`, which outranks the config file.
    cloud: Option<String>,
}

#[derive(Deserialize)]
struct StoredProfile {
    #[serde(default)]
    subscriptions: Vec<Value>,
}

/// The accounts of `az`'s current cloud.
#[derive(Clone, Default)]
pub(crate) struct Profile {
    pub accounts: Vec<ProfileEntry>,
    pub cloud: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProfileEntry {
    pub id: Id,
    #[serde(default)]
    name: String,
    pub tenant_id: Id,
    #[serde(default)]
    is_default: bool,
    pub user: AzUser,
    #[serde(alias = "cloudName")]
    environment_name: Option<String>,
    /// Every other field, such as `state` and `tenantDefaultDomain`.
    #[serde(flatten)]
    details: Map<String, Value>,
}

#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AzUser {
    pub name: String,
    #[serde(default, rename = "type")]
    pub kind: String,
    assigned_identity_info: Option<String>,
    #[serde(default, rename = "cloudShellID")]
    pub cloud_shell: bool,
}

/// The account that the settings pick from a profile.
#[derive(Clone)]
pub(crate) struct SignIn {
    pub user: AzUser,
    pub tenant: Id,
    pub subscription: Option<Subscription>,
}

impl AzFolder {
    /// The folder that `az` would use in `env`. There is none without a home folder.
    pub(crate) fn of(env: &Env) -> Option<Self> {
        let path = env
            .path(vars::AZURE_CONFIG_DIR)
            .or_else(|| Some(env.home()?.join(".azure")))?;
        Some(Self {
            path: std::path::absolute(path).ok()?,
            cloud: env.text(vars::AZURE_CLOUD_NAME),
        })
    }

    pub(crate) fn at(path: PathBuf) -> Self {
        Self { path, cloud: None }
    }

    /// The files that `az login`, `az logout`, `az account set` and `az cloud set` change.
    pub(crate) fn sign_in_files(&self) -> Vec<PathBuf> {
        vec![self.path.join(PROFILE_FILE), self.path.join(CONFIG_FILE)]
    }

    /// Makes `az` in `env` use this folder, with the extensions of the one that it would have used.
    pub(crate) fn use_in(&self, env: &mut Env) {
        if let Some(users) = Self::of(env) {
            env.set_default(vars::AZURE_EXTENSION_DIR, users.extensions());
        }
        env.set(vars::AZURE_CONFIG_DIR, &self.path);
    }

    pub(crate) fn extensions(&self) -> PathBuf {
        self.path.join("cliextensions")
    }

    /// A value in the folder's config file.
    pub(crate) async fn configured(
        &self,
        section: &'static str,
        key: &'static str,
    ) -> Result<Option<String>, Failure> {
        Ok(blocking::run(&self.path, move |folder| configured(folder, section, key)).await?)
    }

    /// The cloud that az would use here. A custom one gives an error.
    pub(crate) async fn cloud(&self) -> Result<Result<Cloud, String>, Failure> {
        let name = self
            .cloud
            .clone()
            .or(self.configured("cloud", "name").await?);
        Ok(name.map_or(Ok(Cloud::PUBLIC), |name| Cloud::parse(&name)))
    }

    pub(crate) async fn has_profile(&self) -> Result<bool, Failure> {
        Ok(blocking::run(&self.path.join(PROFILE_FILE), files::exists).await?)
    }

    /// `az` rewrites its profile in place, so a broken one gets a moment to become whole.
    pub(crate) async fn profile(&self) -> Result<Profile, Failure> {
        let mut tries_left = 5;
        loop {
            let folder = self.clone();
            let read = move |_: &Path| Profile::read(&folder.path, folder.cloud);
            match blocking::run(&self.path.join(PROFILE_FILE), read).await? {
                Err(_) if tries_left > 0 => tries_left -= 1,
                outcome => return outcome,
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Profile {
    /// The profile that `az` would use in `env`.
    pub(crate) async fn of(env: &Env) -> Result<Self, Failure> {
        match AzFolder::of(env) {
            Some(folder) => folder.profile().await,
            None => Ok(Self::default()),
        }
    }

    /// A missing profile is an empty one. This call blocks.
    pub(crate) fn read(folder: &Path, cloud: Option<String>) -> Result<Self, Failure> {
        let path = folder.join(PROFILE_FILE);
        let unreadable = |why: String| {
            Failure::upstream(
                format!("cannot read {}: {why}", path.display()),
                "run `az login` again, or for a profile `azbroker login NAME`",
            )
        };
        let entries = match text::read(&path, FILE_LIMIT) {
            Ok(text) if text.is_empty() => {
                return Err(unreadable("it is empty".into()).because(Reason::HalfWritten));
            }
            Ok(text) => {
                serde_json::from_str::<StoredProfile>(&text)
                    .map_err(|error| {
                        unreadable(format!("line {} is not as az writes it", error.line()))
                    })?
                    .subscriptions
            }
            Err(error) if files::is_missing(&error) => return Ok(Self::default()),
            Err(error) => return Err(unreadable(error.to_string())),
        };
        let cloud = cloud
            .or_else(|| configured(folder, "cloud", "name"))
            .unwrap_or_else(|| "AzureCloud".into());
        Self::of_entries(&entries, cloud).map_err(unreadable)
    }

    /// Has `az` list its accounts. Any other answer than a list counts as signed out.
    pub(crate) async fn ask(az: &Runner) -> Result<Self, Failure> {
        let printed = az
            .run(&["account", "list", "--all", "--output", "json"])
            .await?;
        let start = printed.iter().position(|byte| *byte == b'[').unwrap_or(0);
        let mut values =
            serde_json::Deserializer::from_slice(&printed[start..]).into_iter::<Vec<Value>>();
        let entries = values.next().and_then(Result::ok).unwrap_or_default();
        let default = entries.iter().find(|entry| entry["isDefault"] == true);
        let cloud = default
            .and_then(|entry| entry["cloudName"].as_str())
            .unwrap_or("AzureCloud");
        Ok(Self::of_entries(&entries, cloud.into()).unwrap_or_default())
    }

    fn of_entries(entries: &[Value], cloud: String) -> Result<Self, String> {
        let mut accounts = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            match ProfileEntry::deserialize(entry) {
                Ok(entry) => accounts.push(entry),
                // Without the default account, or with none at all, we would be somebody else than az.
                Err(_)
                    if entry["isDefault"] == true
                        || (accounts.is_empty() && index + 1 == entries.len()) =>
                {
                    return Err(format!("account {} is not as az writes it", index + 1));
                }
                Err(_) => tracing::debug!(
                    index,
                    "skipping account {} of az's profile, which is not as az writes it",
                    index + 1
                ),
            }
        }
        accounts.retain(|entry| {
            entry
                .environment_name
                .as_ref()
                .is_none_or(|name| name.eq_ignore_ascii_case(&cloud))
        });
        Ok(Self { accounts, cloud })
    }

    pub(crate) fn has_account(&self, name: &str) -> bool {
        (self.accounts.iter()).any(|entry| entry.user.name.eq_ignore_ascii_case(name))
    }

    /// The tenant as people know it, if any of its accounts says.
    pub(crate) fn tenant_name(&self, tenant: &Id) -> Option<String> {
        let mut there = self.accounts.iter().filter(|entry| entry.is_in(tenant));
        there.find_map(|entry| entry.as_listed().tenant_name())
    }

    pub(crate) fn default_account(&self) -> Option<&ProfileEntry> {
        self.accounts.iter().find(|entry| entry.is_default)
    }

    /// The accounts, as `user` reaches them.
    pub(crate) fn listing(&self, user: &AzUser) -> Listing {
        let mut listing = Listing::default();
        for entry in &self.accounts {
            match entry.subscription() {
                Some(subscription) if entry.user == *user => listing.allowed.push(subscription),
                None if entry.user == *user => listing.bare_tenants.push(entry.as_listed()),
                Some(_) => listing.of_other_accounts.push(entry.with_its_user()),
                None => {}
            }
        }
        listing
    }

    /// `None` when nobody is signed in.
    pub(crate) fn sign_in(&self, settings: &Settings) -> Result<Option<SignIn>, Failure> {
        if self.accounts.is_empty() {
            return Ok(None);
        }
        self.check_cloud(settings)?;
        let tenant = settings.tenant_id.as_ref();
        let entry = match &settings.subscription_id {
            Some(wanted) => self.configured_subscription(wanted, settings)?,
            None => self.default_account().ok_or_else(|| {
                Failure::new(
                    Code::NoCredential,
                    "az has no default subscription",
                    settings.fix_for_missing(
                        &[setting::subscription_id],
                        "run `az account set --subscription ID`",
                    ),
                )
            })?,
        };
        let Some(tenant) = tenant.filter(|tenant| !entry.is_in(tenant)) else {
            return Ok(Some(SignIn {
                user: entry.user.clone(),
                tenant: entry.tenant_id.clone(),
                subscription: entry.subscription(),
            }));
        };
        // The settings name another tenant than the default account's. Keep the same user if possible,
        // and pick a subscription only if the tenant has just one.
        let there: Vec<&ProfileEntry> = self
            .accounts
            .iter()
            .filter(|other| other.is_in(tenant))
            .collect();
        let account = there
            .iter()
            .find(|other| other.user == entry.user)
            .or(there.first());
        Ok(Some(SignIn {
            user: account.map_or(&entry.user, |account| &account.user).clone(),
            tenant: account.map_or(tenant, |account| &account.tenant_id).clone(),
            subscription: match there[..] {
                [only] => only.subscription(),
                _ => None,
            },
        }))
    }

    fn check_cloud(&self, settings: &Settings) -> Result<(), Failure> {
        let ours = settings.cloud;
        match Cloud::parse(&self.cloud) {
            Ok(theirs) if theirs != ours => Err(Failure::upstream(
                format!(
                    "az is signed in to the {} cloud, but the broker is set to {}",
                    theirs.name(),
                    ours.name()
                ),
                match settings.set_command(&[(setting::cloud, theirs.name())]) {
                    Some(command) => format!(
                        "run `{command}`, and give no --cloud; or {}",
                        settings.sign_in_again(&format!(" --cloud {}", ours.name()))
                    ),
                    None => format!(
                        "set ARM_ENVIRONMENT={}, or run `az cloud set --name {}`",
                        theirs.name(),
                        ours.az_name()
                    ),
                },
            )),
            _ => Ok(()),
        }
    }

    fn configured_subscription(
        &self,
        wanted: &SubscriptionRef,
        settings: &Settings,
    ) -> Result<&ProfileEntry, Failure> {
        let tenant = settings.tenant_id.as_ref();
        let login = settings.sign_in_again("");
        let known: Vec<Subscription> = self
            .accounts
            .iter()
            .filter_map(ProfileEntry::subscription)
            .collect();
        let id = wanted
            .pick(&known, tenant)?
            .map(|found| &found.id)
            .or(wanted.id());
        let entry = self
            .accounts
            .iter()
            .find(|entry| Some(&entry.id) == id)
            .ok_or_else(|| {
                Failure::upstream(
                    format!("az is signed in, but not to the subscription {wanted}"),
                    wanted.suggest(&known).unwrap_or_else(|| {
                        format!("check subscription_id (ARM_SUBSCRIPTION_ID), or {login} as an account that has it")
                    }),
                )
            })?;
        match tenant {
            Some(tenant) if !tenant.is_domain() && !entry.is_in(tenant) => Err(Failure::new(
                Code::WrongIdentity,
                format!(
                    "the subscription {wanted} is in the tenant {}, but tenant_id is {tenant}",
                    entry.tenant_id
                ),
                format!(
                    "add `--tenant {}`, or choose a subscription in {tenant}",
                    entry.tenant_id
                ),
            )),
            _ => Ok(entry),
        }
    }
}

impl ProfileEntry {
    pub(crate) fn is_called(&self, id_or_name: &str) -> bool {
        [self.id.as_str(), &self.name]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(id_or_name))
    }

    pub(crate) fn is_in(&self, tenant: &Id) -> bool {
        self.tenant_id == *tenant
            || self
                .details
                .get("tenantDefaultDomain")
                .and_then(Value::as_str)
                .is_some_and(|domain| domain.eq_ignore_ascii_case(tenant.as_str()))
    }

    /// `None` for the entry that `az` makes up for a tenant with no subscription.
    pub(crate) fn subscription(&self) -> Option<Subscription> {
        (self.id != self.tenant_id).then(|| self.as_listed())
    }

    /// Like `as_listed`, for a list in which the accounts are not all one user's.
    pub(crate) fn with_its_user(&self) -> Subscription {
        self.as_listed().of_user(&self.user.name, &self.user.kind)
    }

    pub(crate) fn as_listed(&self) -> Subscription {
        Subscription {
            id: self.id.clone(),
            name: one_line(&self.name, 256),
            tenant_id: self.tenant_id.clone(),
            details: self.details.clone(),
        }
    }
}

impl AzUser {
    pub(crate) fn is(&self, account: &Account) -> bool {
        account
            .signed_in_as()
            .is_some_and(|name| name.eq_ignore_ascii_case(&self.name))
    }

    pub(crate) fn is_managed_identity(&self) -> bool {
        self.assigned_identity_info.is_some()
            || ["systemAssignedIdentity", "userAssignedIdentity"].contains(&self.name.as_str())
    }

    /// The client id, when `az` is signed in as an application with a credential of its own.
    pub(crate) fn service_principal(&self) -> Option<Id> {
        if self.kind != "servicePrincipal" || self.is_managed_identity() {
            return None;
        }
        Id::parse(&self.name)
    }

    /// The selector that `az login --identity` was given.
    pub(crate) fn selector(&self) -> Result<Option<Selector>, Failure> {
        match self
            .assigned_identity_info
            .as_deref()
            .and_then(|info| info.split_once('-'))
        {
            Some(("MSIClient", id)) => Id::parameter("client id in az's profile", id)
                .map(Selector::Client)
                .map(Some),
            Some(("MSIObject", id)) => Id::parameter("object id in az's profile", id)
                .map(Selector::Object)
                .map(Some),
            Some(("MSIResource", path)) => Selector::arm_path(path).map(Some),
            _ => Ok(None),
        }
    }
}

/// A value in the INI file of the `az` folder. This call blocks.
fn configured(folder: &Path, section: &str, key: &str) -> Option<String> {
    let config = text::read(&folder.join(CONFIG_FILE), FILE_LIMIT).ok()?;
    // Python gives quotes and backslashes no meaning, and ignores the case of a key.
    let as_python = ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        enabled_indented_mutiline_value: true,
        ..ParseOption::default()
    };
    let config = Ini::load_from_str_opt(&config, as_python).ok()?;
    let mut entries = config.section(Some(section))?.iter();
    let (_, value) = entries.find(|(name, _)| name.eq_ignore_ascii_case(key))?;
    Some(value.trim().to_owned())
}
