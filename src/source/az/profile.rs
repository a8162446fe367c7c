//! Who `az` is signed in as, from its profile on disk. Its token cache is never read.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use crate::config::{Env, Settings};
use crate::os::text;
use crate::token::{Code, Failure, Id, Selector, Subscription, one_line};

pub const PROFILE_FILE: &str = "azureProfile.json";
pub const CONFIG_FILE: &str = "config";
const FILE_LIMIT: u64 = 16 * 1024 * 1024;

/// The accounts of `az`'s current cloud.
#[derive(Default, Deserialize)]
pub struct Profile {
    #[serde(default, rename = "subscriptions")]
    pub accounts: Vec<Entry>,
    #[serde(skip)]
    pub cloud: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: Id,
    #[serde(default)]
    name: String,
    pub tenant_id: Id,
    #[serde(default)]
    is_default: bool,
    pub user: User,
    environment_name: Option<String>,
    tenant_default_domain: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub name: String,
    #[serde(default, rename = "type")]
    kind: String,
    assigned_identity_info: Option<String>,
    #[serde(default, rename = "cloudShellID")]
    pub cloud_shell: bool,
}

/// The account that the settings pick from a profile.
#[derive(Clone)]
pub struct SignIn {
    pub user: User,
    pub tenant: Id,
    pub subscription: Option<Id>,
}

pub fn config_folder(env: &Env) -> Option<PathBuf> {
    std::path::absolute(
        env.path("AZURE_CONFIG_DIR")
            .or_else(|| Some(env.home()?.join(".azure")))?,
    )
    .ok()
}

impl Profile {
    /// A missing profile is an empty one. `cloud` is `AZURE_CLOUD_NAME`, which outranks the config file.
    pub fn read(folder: &Path, cloud: Option<&str>) -> Result<Self, Failure> {
        let path = folder.join(PROFILE_FILE);
        let unreadable = |why: String| {
            Failure::source(
                format!("cannot read {}: {why}", path.display()),
                "run `az login` again",
            )
        };
        let mut profile: Self = match text::read(&path, FILE_LIMIT) {
            Ok(text) => serde_json::from_str(&text).map_err(|error| {
                unreadable(format!("line {} is not as az writes it", error.line()))
            })?,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Self::default());
            }
            Err(error) => return Err(unreadable(error.to_string())),
        };
        let cloud = cloud
            .map(str::to_owned)
            .or_else(|| configured_cloud(folder))
            .unwrap_or_else(|| "AzureCloud".into());
        profile.accounts.retain(|entry| {
            entry
                .environment_name
                .as_ref()
                .is_none_or(|name| name.eq_ignore_ascii_case(&cloud))
        });
        profile.cloud = cloud;
        Ok(profile)
    }

    /// `az` rewrites its profile in place, so a partial one gets a moment to become whole.
    pub(in crate::source) async fn read_settled(
        folder: &Path,
        cloud: Option<&str>,
    ) -> Result<Self, Failure> {
        for _ in 0..5 {
            if let Ok(profile) = Self::read(folder, cloud) {
                return Ok(profile);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Self::read(folder, cloud)
    }

    pub fn default_account(&self) -> Option<&Entry> {
        self.accounts.iter().find(|entry| entry.is_default)
    }

    /// `None` when nobody is signed in.
    pub fn sign_in(&self, settings: &Settings) -> Result<Option<SignIn>, Failure> {
        if self.accounts.is_empty() {
            return Ok(None);
        }
        let tenant = settings.tenant_id.as_ref();
        let entry = match &settings.subscription_id {
            Some(id) => self.configured_subscription(id, tenant)?,
            None => self.default_account().ok_or_else(|| {
                Failure::new(
                    Code::NoCredential,
                    "az has no default subscription",
                    "run `az account set --subscription ID`",
                )
            })?,
        };
        let Some(tenant) = tenant.filter(|tenant| !entry.is_in(tenant)) else {
            let subscription = entry.subscription().map(|subscription| subscription.id);
            return Ok(Some(SignIn {
                user: entry.user.clone(),
                tenant: entry.tenant_id.clone(),
                subscription,
            }));
        };
        // Another tenant than the default's: the same user if possible, and a subscription only if there is no doubt.
        let there: Vec<&Entry> = self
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
                [only] => only.subscription().map(|subscription| subscription.id),
                _ => None,
            },
        }))
    }

    fn configured_subscription(&self, id: &Id, tenant: Option<&Id>) -> Result<&Entry, Failure> {
        let entry = self
            .accounts
            .iter()
            .find(|entry| entry.id == *id)
            .ok_or_else(|| {
                Failure::source(
                    format!("az is signed in, but not to the subscription {id}"),
                    "check subscription_id (ARM_SUBSCRIPTION_ID), or run `az login` in its tenant",
                )
            })?;
        match tenant {
            Some(tenant) if !tenant.is_domain() && !entry.is_in(tenant) => Err(Failure::new(
                Code::WrongIdentity,
                format!(
                    "the subscription {id} is in the tenant {}, but tenant_id is {tenant}",
                    entry.tenant_id
                ),
                "correct tenant_id (ARM_TENANT_ID) or subscription_id (ARM_SUBSCRIPTION_ID)",
            )),
            _ => Ok(entry),
        }
    }
}

impl Entry {
    pub fn is_called(&self, id_or_name: &str) -> bool {
        [self.id.as_str(), &self.name]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(id_or_name))
    }

    pub fn is_in(&self, tenant: &Id) -> bool {
        self.tenant_id == *tenant
            || self
                .tenant_default_domain
                .as_ref()
                .is_some_and(|domain| domain.eq_ignore_ascii_case(tenant.as_str()))
    }

    /// `None` for the entry that `az` makes up for a tenant with no subscription.
    pub fn subscription(&self) -> Option<Subscription> {
        (self.id != self.tenant_id).then(|| Subscription {
            id: self.id.clone(),
            name: one_line(&self.name, 256),
            tenant_id: self.tenant_id.clone(),
        })
    }
}

impl User {
    pub fn is_managed_identity(&self) -> bool {
        self.assigned_identity_info.is_some()
            || ["systemAssignedIdentity", "userAssignedIdentity"].contains(&self.name.as_str())
    }

    /// The client id, when `az` is signed in as an application with a credential of its own.
    pub fn service_principal(&self) -> Option<Id> {
        Id::parse(&self.name)
            .filter(|_| self.kind == "servicePrincipal" && !self.is_managed_identity())
    }

    /// The selector that `az login --identity` was given.
    pub fn selector(&self) -> Result<Option<Selector>, Failure> {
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

/// `name` under `[cloud]` in `az`'s INI file.
fn configured_cloud(folder: &Path) -> Option<String> {
    let config = text::read(&folder.join(CONFIG_FILE), FILE_LIMIT).ok()?;
    let section = config
        .lines()
        .map(str::trim)
        .skip_while(|line| *line != "[cloud]")
        .skip(1);
    section
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split_once(['=', ':']))
        .find(|(key, _)| key.trim() == "name")
        .map(|(_, name)| name.trim().to_owned())
}
