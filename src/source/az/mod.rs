//! The Azure CLI's sign-in.

mod profile;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use profile::{CONFIG_FILE, PROFILE_FILE};
pub use profile::{Profile, SignIn, config_folder};

use super::managed::{self, Reason};
use super::tool::Tool;
use super::{Limits, Machine, Source, Verdict};
use crate::config::{Cloud, Settings};
use crate::os::stamp::Stamp;
use crate::token::{
    Account, Ask, Code, Failure, Id, Kind, Principal, SourceName, Subscription, Token, one_line,
};

struct Install {
    tool: Tool,
    folder: PathBuf,
    /// The files that `az login`, `az logout`, `az account set` and `az cloud set` change.
    watched: [PathBuf; 2],
    cloud: Option<String>,
    settings: Arc<Settings>,
}

/// `az` as it was signed in at one moment. A later sign-in is its successor.
pub struct Az {
    install: Arc<Install>,
    stamps: [Stamp; 2],
    sign_in: Result<Option<SignIn>, Failure>,
    account: Account,
    subscriptions: Vec<Subscription>,
}

pub async fn find(machine: &Machine) -> Result<Verdict, Failure> {
    let Some(az) = Az::open(machine).await? else {
        return Ok(Verdict::absent("not signed in", "run `az login`"));
    };
    let Some(sign_in) = az.sign_in.clone()? else {
        return Ok(Verdict::Absent(az.install.tool.signed_out()));
    };
    // Such an az calls whatever endpoint its environment names, with no timeout. We ask the host ourselves.
    if sign_in.user.is_managed_identity() {
        return match managed::find(machine, Reason::Named).await? {
            Verdict::Absent(why) => Err(why.within("az is signed in with a managed identity")),
            verdict => Ok(verdict),
        };
    }
    az.install.tool.program()?;
    Ok(Verdict::ready(az))
}

impl Az {
    /// `None` when there is no home folder to look in.
    pub async fn open(machine: &Machine) -> Result<Option<Self>, Failure> {
        let Some(folder) = config_folder(&machine.env) else {
            return Ok(None);
        };
        let lock = folder.join("msal_token_cache.json.lockfile");
        let install = Install {
            tool: Tool::new("az", "az login", &machine.env, Some(lock))
                .with_folder("AZURE_CONFIG_DIR", &folder),
            watched: [PROFILE_FILE, CONFIG_FILE].map(|name| folder.join(name)),
            cloud: machine.env.text("AZURE_CLOUD_NAME"),
            settings: Arc::clone(&machine.settings),
            folder,
        };
        let stamps = install.stamps();
        let profile = install.profile().await?;
        Ok(Some(Self::new(Arc::new(install), stamps, &profile)))
    }

    pub fn sign_in(&self) -> Option<&SignIn> {
        self.sign_in.as_ref().ok()?.as_ref()
    }

    fn new(install: Arc<Install>, stamps: [Stamp; 2], profile: &Profile) -> Self {
        let sign_in = install
            .check_cloud(profile)
            .and_then(|()| profile.sign_in(&install.settings));
        let known = sign_in.as_ref().ok().and_then(Option::as_ref);
        let client_id = known.and_then(|known| known.user.service_principal());
        let account = Account {
            source: SourceName::AzureCli,
            kind: if client_id.is_some() {
                Kind::ServicePrincipal
            } else {
                Kind::Person
            },
            principal: Principal {
                tenant_id: known.map(|known| known.tenant.clone()),
                name: known
                    .filter(|_| client_id.is_none())
                    .map(|known| one_line(&known.user.name, 256)),
                client_id,
                object_id: None,
            },
            subscription_id: known.and_then(|known| known.subscription.clone()),
        };
        let own = profile
            .accounts
            .iter()
            .filter(|entry| known.is_some_and(|known| known.user == entry.user));
        let subscriptions = own.filter_map(profile::Entry::subscription).collect();
        Self {
            install,
            stamps,
            sign_in,
            account,
            subscriptions,
        }
    }

    /// The arguments that make today's `az` answer as the account that we opened it with.
    async fn account_arguments(&self, tenant: Option<&Id>) -> Result<[String; 2], Failure> {
        let signed_out = || self.install.tool.signed_out();
        let ours = self
            .sign_in
            .as_ref()
            .map_err(Failure::clone)?
            .as_ref()
            .ok_or_else(signed_out)?;
        if ours.user.is_managed_identity() {
            return Err(Failure::source(
                "az is now signed in with a managed identity",
                "restart the broker to use it",
            ));
        }
        let profile = self.install.profile().await?;
        if profile.accounts.is_empty() {
            return Err(signed_out());
        }
        let tenant = tenant.unwrap_or(&ours.tenant);
        let usable = profile
            .accounts
            .iter()
            .filter(|entry| entry.user == ours.user && entry.is_in(tenant));
        // A subscription picks both account and tenant. A tenant keeps the default account.
        if let Some(entry) =
            usable.min_by_key(|entry| Some(&entry.id) != ours.subscription.as_ref())
        {
            return Ok(["--subscription".into(), entry.id.to_string()]);
        }
        if profile
            .default_account()
            .is_some_and(|default| default.user == ours.user)
        {
            return Ok(["--tenant".into(), tenant.to_string()]);
        }
        let now = profile
            .default_account()
            .map_or("another account", |default| &default.user.name);
        Err(Failure::new(
            Code::WrongIdentity,
            format!(
                "this run began as {}, but for the tenant {tenant} az is now signed in as {now}",
                ours.user.name
            ),
            "run `az login` as before, or start the run again",
        ))
    }
}

impl Install {
    fn stamps(&self) -> [Stamp; 2] {
        self.watched.each_ref().map(|path| Stamp::of(path))
    }

    async fn profile(&self) -> Result<Profile, Failure> {
        Profile::read_settled(&self.folder, self.cloud.as_deref()).await
    }

    fn check_cloud(&self, profile: &Profile) -> Result<(), Failure> {
        let ours = self.settings.cloud;
        match Cloud::parse(&profile.cloud) {
            Ok(theirs) if theirs != ours && !profile.accounts.is_empty() => Err(Failure::source(
                format!(
                    "az is signed in to the {} cloud, but the broker is set to {}",
                    theirs.name(),
                    ours.name()
                ),
                format!(
                    "set ARM_ENVIRONMENT={}, or run `az cloud set --name {}`",
                    theirs.name(),
                    ours.az_name()
                ),
            )),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Source for Az {
    fn account(&self) -> &Account {
        &self.account
    }

    fn limits(&self) -> Limits {
        Limits::TOOL
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        let command = [
            "account",
            "get-access-token",
            "--output",
            "json",
            "--resource",
            ask.resource.as_str(),
        ];
        let account = self.account_arguments(ask.tenant.as_ref()).await?;
        let token = self
            .install
            .tool
            .token(
                command
                    .into_iter()
                    .map(String::from)
                    .chain(account)
                    .collect(),
            )
            .await?;
        // The user may have signed in as someone else while az ran, and an opaque token would not show it.
        self.account_arguments(ask.tenant.as_ref()).await?;
        Ok(token)
    }

    fn successor(&self) -> Option<Arc<dyn Source>> {
        let stamps = self.install.stamps();
        if stamps == self.stamps {
            return None;
        }
        let profile = Profile::read(&self.install.folder, self.install.cloud.as_deref()).ok()?;
        Some(Arc::new(Self::new(
            Arc::clone(&self.install),
            stamps,
            &profile,
        )))
    }

    fn subscriptions(&self) -> Option<Vec<Subscription>> {
        Some(self.subscriptions.clone())
    }
}
