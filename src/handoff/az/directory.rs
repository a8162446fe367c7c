//! The broker's account and subscriptions, and the one that a call of `az` means.

use super::caller::Caller;
use super::scripts_folder::ScriptsFolder;
use super::terraform_caller::TerraformCaller;
use super::workspace::Workspace;
use crate::azcli::{self, Profile};
use crate::client::Client;
use crate::env::Env;
use crate::model::{
    Ask, Claims, Code, Failure, Id, Kind, Listing, ProfileName, Reason, Resource, Subscription,
    SubscriptionRef,
};
use crate::protocol::Status;
use crate::vars;

pub(super) struct Directory<'a> {
    pub env: &'a Env,
    pub caller: Caller,
    pub client: Client,
    pub status: Status,
    pub scripts_folder: Option<ScriptsFolder>,
    /// The subscription that `az account set` chose.
    pub chosen: Option<Id>,
    /// The subscription of a call that names none.
    pub current: Option<Id>,
    /// It is looked for only where it matters, since reading a large module takes time.
    pub terraform: Option<TerraformCaller>,
}

impl<'a> Directory<'a> {
    /// Only with a token are all of the principal's ids known.
    pub(super) async fn open(
        env: &'a Env,
        caller: Caller,
        needs_token: bool,
    ) -> Result<Self, Failure> {
        let client = super::client(env)?;
        let status = if needs_token {
            client.whoami().await
        } else {
            client.account().await
        }?;
        check_profile(env, &status)?;
        let mut directory = Self {
            scripts_folder: ScriptsFolder::find(env, &status).await?,
            terraform: None,
            chosen: None,
            current: None,
            env,
            caller,
            client,
            status,
        };
        directory.weigh_folder_against_client_id()?;
        if let Ok(workspace) = directory.workspace()
            && !directory.follows_users_az()
        {
            directory.chosen = workspace.chosen_subscription().await?;
        }
        directory.current = directory.current_subscription().await?;
        Ok(directory)
    }

    pub(super) fn workspace(&self) -> Result<Workspace, Failure> {
        let scripts = self.scripts_folder.as_ref();
        Workspace::of(self.env, &self.status, scripts.map(|it| &*it.folder.path))
    }

    /// A folder of the script's whose sign-in the broker has no part in. The real `az` answers for it.
    pub(super) fn foreign_folder(&self) -> Option<&ScriptsFolder> {
        self.scripts_folder.as_ref().filter(|it| !it.is_brokers)
    }

    /// Whether the broker goes wherever the user's own `az account set` leads.
    pub(super) fn follows_users_az(&self) -> bool {
        super::follows_users_az(&self.status) && self.scripts_folder.is_none()
    }

    /// Whether the identity would sign in with a credential or as the host, and never by `az`, if there were no broker.
    pub(super) fn signs_in_by_itself(&self) -> bool {
        let account = &self.status.account;
        account.kind != Kind::Person && !azcli::is_source_of(account)
    }

    /// With its credential, a tool that is given a client id would not have asked `az` at all.
    fn weigh_folder_against_client_id(&mut self) -> Result<(), Failure> {
        if self.foreign_folder().is_none() || !self.signs_in_by_itself() {
            return Ok(());
        }
        if self.caller.is_provider() && self.env.os(vars::ARM_CLIENT_ID).is_some() {
            self.scripts_folder = None;
        } else if self.caller == Caller::AzureSdk && self.env.os(vars::AZURE_CLIENT_ID).is_some() {
            // `DefaultAzureCredential` means the id and `AzureCliCredential` the folder, by the same words.
            return Err(Failure::new(
                Code::WrongIdentity,
                "AZURE_CLIENT_ID names an application, and AZURE_CONFIG_DIR was changed to a folder with a sign-in of its own",
                "unset the one that this tool is not to use",
            ));
        }
        Ok(())
    }

    /// The one that `az account set` chose, else the one that providers here are given, else the broker's own.
    async fn current_subscription(&self) -> Result<Option<Id>, Failure> {
        let own = &self.status.account.subscription_id;
        let given = self.env.text(vars::ARM_SUBSCRIPTION_ID);
        let (None, Some(wanted)) = (
            &self.chosen,
            given.as_deref().and_then(SubscriptionRef::parse),
        ) else {
            return Ok(self.chosen.clone().or(own.clone()));
        };
        let as_id = Id::parse(wanted.as_str());
        if wanted.id().is_some() || (as_id.is_some() && as_id == *own) {
            return Ok(as_id);
        }
        let listing = self.listing_with(Some(&wanted)).await?;
        Ok(Some(listing.find(&wanted, Some(&self.home()?))?.id.clone()))
    }

    /// Another tenant than the broker's, if the caller's variables name one. Only providers take a person there.
    pub(super) fn inherited_tenant(&self) -> Result<Option<Id>, Failure> {
        let names = if self.signs_in_by_itself() {
            [vars::ARM_TENANT_ID, vars::AZURE_TENANT_ID]
        } else if self.caller.is_provider() {
            [vars::ARM_TENANT_ID; 2]
        } else {
            return Ok(None);
        };
        let home = self.home()?;
        self.caller.inherited(self.env, names, |id| *id == home)
    }

    /// Another application than the broker's, if the caller's variables name one. A person answers for any.
    pub(super) fn inherited_client(&self) -> Result<Option<Id>, Failure> {
        let Status {
            account,
            client_id_aliases,
            ..
        } = &self.status;
        if account.kind == Kind::Person {
            return Ok(None);
        }
        let is_own = |id: &Id| account.principal.answers_for(id, client_id_aliases);
        let names = [vars::ARM_CLIENT_ID, vars::AZURE_CLIENT_ID];
        self.caller.inherited(self.env, names, is_own)
    }

    /// Only a token can show which tenant a domain stands for.
    pub(super) async fn tenant_id(&self, tenant: Id) -> Result<Id, Failure> {
        if !tenant.is_domain() {
            return Ok(tenant);
        }
        let ask = Ask {
            tenant: Some(tenant.clone()),
            ..self.allowed_resource()?.into()
        };
        let claims = Claims::read(self.client.token(&ask).await?.secret());
        Ok(claims.principal.tenant_id.unwrap_or(tenant))
    }

    /// A resource that the broker serves, for a token that is wanted only for its claims.
    pub(super) fn allowed_resource(&self) -> Result<Resource, Failure> {
        let allowed = self.status.guards.allow_resources.first();
        Resource::parse(allowed.unwrap_or(&self.status.arm_url))
    }

    /// The broker's recent list if that has `wanted`, and otherwise a new one.
    pub(super) async fn listing_with(
        &self,
        wanted: Option<&SubscriptionRef>,
    ) -> Result<Listing, Failure> {
        let recent = self
            .client
            .recent_subscriptions(&self.further_tenants())
            .await?;
        match wanted {
            Some(wanted) if matches!(wanted.pick(recent.own(), None), Ok(None)) => {
                self.new_listing().await
            }
            _ => Ok(self.with_other_accounts(recent).await),
        }
    }

    pub(super) async fn new_listing(&self) -> Result<Listing, Failure> {
        let listing = self.client.subscriptions(&self.further_tenants()).await?;
        Ok(self.with_other_accounts(listing).await)
    }

    async fn with_other_accounts(&self, mut listing: Listing) -> Listing {
        // A job that has signed in to az more than once may still get its tokens another way.
        let account = &self.status.account;
        if !azcli::is_source_of(account)
            && let Ok(profile) = Profile::of(&self.env.users_own()).await
            && profile.accounts.iter().any(|entry| entry.user.is(account))
        {
            let others = profile.accounts.iter().filter(|entry| {
                !entry.user.is(account) && listing.own().all(|own| own.id != entry.id)
            });
            listing.of_other_accounts = others.map(|entry| entry.with_its_user()).collect();
        }
        listing
    }

    fn further_tenants(&self) -> Vec<Id> {
        // A variable that names no usable tenant matters only to a token.
        let inherited = self.inherited_tenant().unwrap_or_default();
        inherited.into_iter().chain(self.named_tenants()).collect()
    }

    /// The tenants that the caller's Pulumi stack or Terraform module names.
    pub(super) fn named_tenants(&self) -> Vec<Id> {
        let mut named = Id::list(&self.env.text(vars::AZBROKER_TENANTS).unwrap_or_default());
        named.extend(self.terraform.iter().flat_map(TerraformCaller::tenants));
        named
    }

    /// Each subscription of the caller's module, with the tenant that its block names.
    pub(super) fn places_in_module(&self) -> Vec<(Id, Option<Id>)> {
        match &self.terraform {
            Some(terraform) if self.caller.is_provider() && self.signs_in_by_itself() => {
                terraform.places(self.current.as_ref()).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Every account that `az` is to know. The first result is the default one.
    pub(super) fn accounts(
        &self,
        listing: &Listing,
    ) -> Result<(Subscription, Vec<Subscription>), Failure> {
        let default = self.listed_in(listing, None)?;
        let allowed = &self.status.guards.allow_tenants;
        let others = listing.of_other_accounts.iter();
        let others =
            others.filter(|other| allowed.is_empty() || allowed.contains(&other.tenant_id));
        let own = listing.allowed.iter().chain(&listing.bare_tenants);
        let mut all = Vec::from_iter(own.chain(others).cloned());
        if !all.iter().any(|listed| listed.id == default.id) {
            all.insert(0, default.clone());
        }
        // azurerm looks its subscription up here only when it runs az, and ARM may have listed none.
        for (id, tenant) in self.places_in_module() {
            if !all.iter().any(|listed| listed.id == id) {
                all.push(Subscription::unlisted(&id, &tenant.unwrap_or(self.home()?)));
            }
        }
        Ok((default, all))
    }

    /// The subscription with that id or name, or the current one, as az's profile or ARM describes it.
    pub(super) async fn listed(&self, wanted: Option<&str>) -> Result<Subscription, Failure> {
        let wanted = wanted.map(reference).transpose()?;
        self.listed_in(&self.listing_with(wanted.as_ref()).await?, wanted)
    }

    fn listed_in(
        &self,
        listing: &Listing,
        wanted: Option<SubscriptionRef>,
    ) -> Result<Subscription, Failure> {
        let home = self.home()?;
        let current = self
            .current
            .as_ref()
            .and_then(|id| SubscriptionRef::parse(id.as_str()));
        let Some(wanted) = wanted.or(current) else {
            // With several to pick from, picking none is better than picking the first.
            return Ok(match &listing.allowed[..] {
                [only] if only.tenant_id == home => only.clone(),
                _ => (listing
                    .bare_tenants
                    .iter()
                    .find(|bare| bare.id == home)
                    .cloned())
                .unwrap_or_else(|| Subscription::unlisted(&home, &home)),
            });
        };
        let own = listing.own().chain(&listing.bare_tenants);
        let others = || wanted.pick(&listing.of_other_accounts, None);
        if let Some(found) = wanted
            .pick(own, Some(&home))?
            .map_or_else(others, |it| Ok(Some(it)))?
        {
            return Ok(found.clone());
        }
        // A role may be newer than ARM's list, or ARM may have given none.
        let own = [&self.current, &self.status.account.subscription_id]
            .into_iter()
            .flatten()
            .find(|own| own.as_str().eq_ignore_ascii_case(wanted.as_str()));
        match (own, wanted.id()) {
            (Some(id), _) => Ok(Subscription::unlisted(id, &home)),
            (_, Some(id)) if listing.unlisted == [home.clone()] => {
                Ok(Subscription::unlisted(id, &home))
            }
            _ => listing.find(&wanted, None).cloned(),
        }
    }

    /// Like `listed`, but another account's is refused. An id that is not listed is assumed to be in
    /// `tenant` or the home tenant, and ARM will refuse the token if that is wrong.
    pub(super) async fn for_token(
        &self,
        wanted: &str,
        tenant: Option<&Id>,
    ) -> Result<Subscription, Failure> {
        let (account, home) = (&self.status.account, self.home()?);
        let own = Id::parse(wanted).filter(|id| Some(id) == account.subscription_id.as_ref());
        // With one tenant, our own subscription is not worth a wait for ARM.
        if let Some(own) = &own
            && !azcli::is_source_of(account)
            && !account.has_other_tenants
            && tenant.is_none_or(|tenant| *tenant == home)
        {
            return Ok(Subscription::unlisted(own, &home));
        }
        let wanted = reference(wanted)?;
        let listing = self.listing_with(Some(&wanted)).await?;
        if let Some(found) = wanted.pick(listing.own().chain(&listing.bare_tenants), tenant)? {
            return Ok(found.clone());
        }
        let is_of_other_account = wanted.pick(&listing.of_other_accounts, tenant)?.is_some();
        // A daemon's home tenant moves with the user's sign-in, and Graph would not notice a provider moving with it.
        let may_be_elsewhere = listing.unlisted.iter().any(|unlisted| *unlisted != home)
            || !(self.status.keeps_subscriptions_apart() || self.signs_in_by_itself());
        match (own.as_ref(), wanted.id(), tenant) {
            (Some(own), ..) if !is_of_other_account => Ok(Subscription::unlisted(own, &home)),
            (_, Some(id), Some(tenant)) if !is_of_other_account => {
                Ok(Subscription::unlisted(id, tenant))
            }
            (_, Some(id), None) if !is_of_other_account && !may_be_elsewhere => {
                Ok(Subscription::unlisted(id, &home))
            }
            _ => listing.find(&wanted, tenant).cloned(),
        }
    }

    pub(super) fn home(&self) -> Result<Id, Failure> {
        let tenant = self.status.account.principal.tenant_id.clone();
        tenant.ok_or_else(|| {
            Failure::upstream(
                "the broker's tenant is not known",
                "set tenant_id (ARM_TENANT_ID)",
            )
        })
    }
}

fn reference(text: &str) -> Result<SubscriptionRef, Failure> {
    SubscriptionRef::parse(text)
        .ok_or_else(|| Failure::usage("the subscription is no id and no name", "give its id"))
}

/// `azbroker token` follows a profile that is exported in a shell or a run, but `AZBROKER_URL` does not.
fn check_profile(env: &Env, status: &Status) -> Result<(), Failure> {
    let account = &status.account;
    match env
        .text(vars::AZBROKER_PROFILE)
        .map(|name| ProfileName::parse(&name).ok())
    {
        Some(named) if named.is_none() || named != account.profile => {
            let name = named.as_ref().map_or("NAME", ProfileName::as_str);
            Err(Failure::new(
                Code::WrongIdentity,
                format!("AZBROKER_PROFILE names another profile than the broker here, which is {account}"),
                format!("evaluate `azbroker env -p {name}`, or put `azbroker exec -p {name} --` before the command"),
            )
            .because(Reason::WrongSetting))
        }
        _ => Ok(()),
    }
}
