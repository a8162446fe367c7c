//! The Azure CLI's sign-in.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    Capabilities, Choice, MANAGED_IDENTITY, Machine, SharedCache, SignInWatch, Source, Step,
    Verdict,
};
use crate::azcli::{self, AZ, AzFolder, Profile, Runner, SignIn};
use crate::config::Settings;
use crate::model::{
    Account, Ask, Claims, Code, Failure, Id, Kind, Listing, Principal, Reason, Token, one_line,
};

pub(crate) const STEP: Step = Step {
    name: azcli::SOURCE,
    waits_for: "az's files",
    is_real: true,
    find: |machine, is_named| Box::pin(find(machine, is_named)),
};

/// A wrapper, such as Windows' az under WSL, can keep its profile elsewhere. Only a run of it shows that.
pub(crate) const BY_ASKING: Step = Step {
    waits_for: "az",
    find: |machine, _| Box::pin(find(machine, true)),
    ..STEP
};

#[derive(Clone)]
struct Install {
    runner: Arc<Runner>,
    cache: Option<Arc<dyn SharedCache>>,
    folder: AzFolder,
    settings: Arc<Settings>,
    /// What az listed, where its profile is not in `folder`.
    listed: Option<Profile>,
}

/// `az` as it was signed in at one moment. A later sign-in is its successor.
struct Az {
    install: Arc<Install>,
    watch: SignInWatch,
    sign_in: Result<Option<SignIn>, Failure>,
    account: Account,
    listing: Listing,
}

async fn find(machine: &Machine, may_ask: bool) -> Result<Verdict, Failure> {
    let Some(folder) = AzFolder::of(&machine.env) else {
        return Ok(Verdict::Absent(AZ.signed_out()));
    };

    let mut install = Install {
        runner: Arc::new(
            Runner::isolated(AZ, &folder.path, &machine.env)
                .await
                .shielded()
                .signed_in_by(machine.settings.login_command()),
        ),
        settings: Arc::clone(&machine.settings),
        cache: machine.cache.clone(),
        listed: None,
        folder,
    };
    let mut az = Az::open(Arc::new(install.clone())).await;
    let may_ask = may_ask && machine.settings.az_config_dir.is_none();
    // A folder that has a profile is az's own, so there is no need to ask.
    if may_ask && matches!(az.sign_in, Ok(None)) && !install.folder.has_profile().await? {
        install.runner = Arc::new(
            Runner::isolated(AZ, &install.folder.path, &machine.env)
                .await
                .for_wrapper(),
        );
        install.listed = Profile::ask(&install.runner).await.ok();
        az = Az::open(Arc::new(install.clone())).await;
    }
    let Some(sign_in) = az.sign_in.clone()? else {
        return Ok(Verdict::Absent(install.runner.signed_out()));
    };
    // Such an az calls whatever endpoint its environment names, with no timeout. We ask the host ourselves.
    if sign_in.user.is_managed_identity() {
        let why = Failure::upstream(
            "az is signed in with a managed identity",
            "run `az login` to use another",
        );
        return Ok(Verdict::HandOver {
            to: MANAGED_IDENTITY,
            why,
        });
    }
    install.runner.program().await?;
    // Only a token can show which of az's tenants a domain stands for.
    if sign_in.tenant.is_domain()
        && let Ok(token) = az.fetch(&machine.settings.first_resource().into()).await
        && let Some(tenant) = Claims::read(token.secret()).principal.tenant_id
    {
        Arc::make_mut(&mut install.settings).tenant_id = Some(tenant);
        return Ok(Verdict::Ready(Choice::new(
            Az::open(Arc::new(install)).await,
            Some(token),
        )));
    }
    Ok(Verdict::ready(az))
}

impl Install {
    /// This runs no az, so a profile that az listed may be out of date.
    async fn known_profile(&self) -> Result<Profile, Failure> {
        match &self.listed {
            Some(listed) => Ok(listed.clone()),
            None => self.folder.profile().await,
        }
    }

    async fn current_profile(&self) -> Result<Profile, Failure> {
        match self.listed {
            Some(_) => Profile::ask(&self.runner).await,
            None => self.folder.profile().await,
        }
    }
}

impl Az {
    async fn open(install: Arc<Install>) -> Self {
        let mut watch = SignInWatch::start(install.folder.sign_in_files()).await;
        let profile = install.known_profile().await;
        let sign_in = profile
            .as_ref()
            .map_err(Failure::clone)
            .and_then(|profile| profile.sign_in(&install.settings));
        let (mut principal, mut listing, mut has_other_tenants) =
            (Principal::default(), Listing::default(), false);
        let known = sign_in.as_ref().ok().and_then(Option::as_ref);
        if let (Some(known), Ok(profile)) = (known, &profile) {
            principal.tenant_id = Some(known.tenant.clone());
            match known.user.service_principal() {
                Some(id) => principal.client_id = Some(id),
                None => principal.name = Some(one_line(&known.user.name, 256)),
            }
            let mut own = profile
                .accounts
                .iter()
                .filter(|entry| entry.user == known.user);
            has_other_tenants = own.any(|entry| !entry.is_in(&known.tenant));
            listing = profile.listing(&known.user);
        }
        let kind = if principal.client_id.is_some() {
            Kind::ServicePrincipal
        } else {
            Kind::Person
        };
        let account = Account {
            has_other_tenants,
            login_command: install.settings.login_command(),
            az_folder: Some(install.folder.path.display().to_string()),
            ..Account::new(STEP.name, kind, principal)
                .in_subscription(known.and_then(|known| known.subscription.as_ref()))
        };
        if is_stalled(&sign_in) {
            watch.forget_stamps();
        }
        Self {
            install,
            watch,
            sign_in,
            account,
            listing,
        }
    }

    /// The arguments that make `az` answer as this account, whatever its default is by now.
    fn account_arguments(
        &self,
        profile: Result<Profile, Failure>,
        tenant: Option<&Id>,
    ) -> Result<[String; 2], Failure> {
        let signed_out = || self.install.runner.signed_out();
        let ours = self
            .sign_in
            .as_ref()
            .map_err(Failure::clone)?
            .as_ref()
            .ok_or_else(signed_out)?;
        if ours.user.is_managed_identity() {
            return Err(Failure::upstream(
                "az is now signed in with a managed identity",
                "restart the broker to use it",
            ));
        }
        let profile = profile?;
        if profile.accounts.is_empty() {
            return Err(signed_out());
        }
        let tenant = tenant.unwrap_or(&ours.tenant);
        let usable = profile
            .accounts
            .iter()
            .filter(|entry| entry.user == ours.user && entry.is_in(tenant));
        // `--subscription` picks both the account and the tenant, but `--tenant` keeps the default account.
        if let Some(entry) =
            usable.min_by_key(|entry| Some(&entry.id) != self.account.subscription_id.as_ref())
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
            format!(
                "run `{}` as before, or start the run again",
                self.install.runner.login()
            ),
        ))
    }
}

fn is_stalled(sign_in: &Result<Option<SignIn>, Failure>) -> bool {
    sign_in
        .as_ref()
        .is_err_and(|failure| failure.reason == Reason::Stalled)
}

#[async_trait]
impl Source for Az {
    fn account(&self) -> &Account {
        &self.account
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::of_program(AZ.name)
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        let [flag, value] =
            self.account_arguments(self.install.known_profile().await, ask.tenant.as_ref())?;
        if let Some(cache) = &self.install.cache
            && let Some(token) = cache.token(&self.account, ask).await
        {
            return Ok(token);
        }
        let mut args = azcli::token_arguments(&ask.resource);
        args.extend([&*flag, &value]);
        let token = self.install.runner.token(&args).await?;
        // The user may have signed in as someone else while az ran, and an opaque token would not show it.
        self.account_arguments(self.install.current_profile().await, ask.tenant.as_ref())?;
        Ok(token)
    }

    async fn is_signed_in_as_before(&self) -> bool {
        self.account_arguments(self.install.current_profile().await, None)
            .is_ok()
    }

    async fn subscriptions(&self, _: &[Id]) -> Option<Result<Listing, Failure>> {
        // A later `az login` as the same account may have brought more. After any other, the list stands.
        let (sign_in, profile) = (&self.sign_in, self.install.known_profile().await);
        Some(Ok(match (sign_in, profile) {
            (Ok(Some(ours)), Ok(now)) if now.accounts.iter().any(|it| it.user == ours.user) => {
                now.listing(&ours.user)
            }
            _ => self.listing.clone(),
        }))
    }

    fn watch(&self) -> Option<&SignInWatch> {
        Some(&self.watch)
    }

    async fn reopen(&self) -> Option<Arc<dyn Source>> {
        let next = Self::open(Arc::clone(&self.install)).await;
        let is_still_stalled = is_stalled(&self.sign_in) && is_stalled(&next.sign_in);
        let is_half_written = next
            .sign_in
            .as_ref()
            .is_err_and(|failure| failure.reason == Reason::HalfWritten);
        (!is_still_stalled && !is_half_written).then(|| Arc::new(next) as _)
    }
}
