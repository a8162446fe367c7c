//! Calls that go to the real `az`. Each runs as the broker's identity and in the run's
//! subscription, or is refused.

use std::path::PathBuf;

use super::caller::Caller;
use super::directory::Directory;
use super::private_profile::{self, Use};
use super::profile_view;
use super::scripts_folder::{ScriptsFolder, configured_folder, named_folder};
use super::words::{Flag, describe, split_command, split_flag, value_of};
use crate::azcli::{
    self, AZ, AzFolder, Launch, Profile, ProfileEntry, Runner, real_program, without_broker,
};
use crate::env::Env;
use crate::handoff::stand_in_interface::Outcome;
use crate::log::tell;
use crate::model::{Account, Code, Failure, Reason, Subscription, SubscriptionRef};
use crate::protocol::Status;
use crate::vars;

/// Commands that act on this machine alone.
const LOCAL: &[&str] = &[
    "version",
    "extension",
    "config",
    "configure",
    "cloud",
    "upgrade",
    "find",
];

const REFRESH: Flag = Flag::switch(&["--refresh"]);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Local,
    SignIn,
    /// `logout` and `account clear`.
    SignOut,
    SetSubscription,
    /// Prints accounts from the profile, and needs no token.
    Describe,
    /// Needs an identity, but no particular subscription.
    TenantWide,
    InSubscription,
}

struct Invocation<'a> {
    words: &'a [String],
    purpose: Purpose,
    env: &'a Env,
}

pub(super) async fn plan(words: &[String], caller: Caller, env: &Env) -> Result<Outcome, Failure> {
    let call = Invocation {
        words,
        purpose: purpose(words),
        env,
    };
    let directory = match call.purpose {
        Purpose::Local => None,
        // A broker with no source needs the user to be able to sign in.
        Purpose::SignIn | Purpose::SignOut => match Directory::open(env, caller, false).await {
            Err(failure) if is_no_place_to_sign_in(&failure, env) => return Err(failure),
            opened => opened.ok(),
        },
        _ => {
            call.real_az().await?;
            Some(Directory::open(env, caller, false).await?)
        }
    };
    let env = match &directory {
        None => Some(on_runs_folder(env, None).await),
        Some(directory) => call.environment(directory).await?,
    };
    Ok(match env {
        Some(env) => Outcome::Run(Launch::of(call.real_az().await?, env).await?),
        None => Outcome::Print(String::new()),
    })
}

/// Whether the real `az` would sign in to another folder than the one that the user has in mind.
fn is_no_place_to_sign_in(failure: &Failure, env: &Env) -> bool {
    let is_folder_known = env.has(vars::AZBROKER_AZ_FOLDER) || named_folder(env, None).is_some();
    failure.reason == Reason::WrongSetting
        || (failure.reason == Reason::OtherAzFolder && !is_folder_known)
}

/// The environment in which the real `az` uses the script's folder, the run's, or else the user's.
async fn on_runs_folder(env: &Env, status: Option<&Status>) -> Env {
    let mut clean = without_broker(env).await;
    if named_folder(env, status).is_none()
        && let Some(folder) = configured_folder(env, status)
    {
        folder.use_in(&mut clean);
    }
    clean
}

fn purpose(words: &[String]) -> Purpose {
    // What follows `--` is another program's.
    let own_words = words.split(|word| word == "--").next().unwrap_or_default();
    let (command, rest) = split_command(own_words);
    match Vec::from_iter(command.iter().map(String::as_str))[..] {
        _ if rest.iter().any(|word| ["-h", "--help"].contains(word)) => Purpose::Local,
        [] if rest.iter().all(|word| word.starts_with('-')) => Purpose::Local,
        [
            "bicep",
            "install" | "uninstall" | "upgrade" | "version" | "list-versions",
        ] => Purpose::Local,
        // Whatever reads a template may fetch its modules from a private registry.
        ["bicep", ..] => Purpose::TenantWide,
        [group, ..] if LOCAL.contains(&group) => Purpose::Local,
        ["login"] => Purpose::SignIn,
        ["logout"] | ["account", "clear"] => Purpose::SignOut,
        ["account", "set"] => Purpose::SetSubscription,
        ["account", "list" | "show"] if !rest.iter().any(|word| REFRESH.is(word)) => {
            Purpose::Describe
        }
        ["ad", ..] | ["account", "list"] => Purpose::TenantWide,
        _ => Purpose::InSubscription,
    }
}

impl Invocation<'_> {
    async fn real_az(&self) -> Result<PathBuf, Failure> {
        real_program(AZ.name, self.env).await?.ok_or_else(|| {
            let place = named_folder(self.env, None).map_or("", |_| " for the folder in AZURE_CONFIG_DIR");
            let cause = format!("this az is the broker's stand-in, which cannot answer `{}`{place}, and no real az is on PATH", describe(self.words));
            Failure::usage(cause, "install the Azure CLI, or use `azbroker token` and `azbroker whoami`")
        })
    }

    /// The environment for the real `az`, or `None` if there is nothing for it to do.
    async fn environment(&self, directory: &Directory<'_>) -> Result<Option<Env>, Failure> {
        let status = &directory.status;
        let changes_sign_in = matches!(self.purpose, Purpose::SignIn | Purpose::SignOut);
        // These give the command no token, so limits have nothing to see.
        let needs_no_token = changes_sign_in || self.purpose == Purpose::SetSubscription;
        match &directory.scripts_folder {
            Some(folder) if folder.is_brokers && self.purpose == Purpose::SignOut => {
                folder.record_login(None).await.map(|()| None)
            }
            Some(folder) if !folder.is_brokers || changes_sign_in => {
                self.with_scripts_folder(folder, status).await.map(Some)
            }
            // A run that is lent from another machine has no folder here.
            None if azcli::is_source_of(&status.account)
                && status.account.az_folder.is_some()
                && (needs_no_token || !status.is_limited) =>
            {
                self.with_own_profile(directory).await.map(Some)
            }
            // Scripts often end with `az logout`, and the user's own sign-in is not theirs to end.
            _ if self.purpose == Purpose::SignOut => {
                tell(format_args!(
                    "notice: az stays signed in as {} until the broker ends",
                    status.account
                ));
                Ok(None)
            }
            _ => self.with_private_profile(directory).await.map(Some),
        }
    }

    async fn with_scripts_folder(
        &self,
        folder: &ScriptsFolder,
        status: &Status,
    ) -> Result<Env, Failure> {
        if status.is_limited {
            return Err(Failure::new(
                Code::NotAllowed,
                "AZURE_CONFIG_DIR names another az folder, whose tokens would get past the broker's limits",
                "leave AZURE_CONFIG_DIR as the run set it, or sign in there as the broker's own identity",
            ));
        }
        if self.purpose == Purpose::SignIn {
            folder.record_login(None).await?;
        }
        Ok(without_broker(self.env).await)
    }

    async fn with_own_profile(&self, directory: &Directory<'_>) -> Result<Env, Failure> {
        let status = &directory.status;
        let mut env = on_runs_folder(self.env, Some(status)).await;
        match self.purpose {
            Purpose::SignIn
                if self
                    .words
                    .iter()
                    .any(|word| word == "--identity" || word == "-i") =>
            {
                return Err(cannot_be_changed(self.words, &status.account));
            }
            Purpose::SetSubscription if status.keeps_subscriptions_apart() => {
                return Err(self.not_in_a_run());
            }
            Purpose::SignIn | Purpose::SignOut | Purpose::SetSubscription => return Ok(env),
            _ => {}
        }
        let folder = AzFolder::of(&env).ok_or_else(|| AZ.signed_out())?;
        if !folder.has_profile().await? {
            return self.with_wrapped_profile(directory, env).await;
        }
        if self.purpose == Purpose::Describe {
            return self.with_private_profile(directory).await;
        }
        let profile = folder.profile().await?;
        let named = self
            .named_subscription()
            .and_then(|name| profile.accounts.iter().find(|entry| entry.is_called(name)));
        let default = match named {
            Some(entry) => entry,
            // With nobody signed in, az says so itself and does nothing.
            None if profile.accounts.is_empty() => return Ok(env),
            None => self.default_of_run(&profile, directory)?,
        };
        if !default.user.is(&status.account) {
            return Err(acts_as_another(default, &status.account));
        }
        // The user's folder will do as it is if no spelling of any flag can lead to another account.
        let is_alone = profile
            .accounts
            .iter()
            .all(|entry| entry.user == default.user);
        let is_aimed = named.is_some()
            || profile
                .default_account()
                .is_some_and(|theirs| theirs.id == default.id);
        if !(is_alone && is_aimed) {
            let workspace = directory.workspace()?;
            env.set(
                vars::AZURE_CONFIG_DIR,
                profile_view::of_users(&folder, &profile, default, &workspace).await?,
            );
            env.set_default(vars::AZURE_EXTENSION_DIR, folder.extensions());
        }
        Ok(env)
    }

    fn default_of_run<'p>(
        &self,
        profile: &'p Profile,
        directory: &Directory<'_>,
    ) -> Result<&'p ProfileEntry, Failure> {
        let (account, home) = (&directory.status.account, directory.home()?);
        let ours = || {
            profile
                .accounts
                .iter()
                .filter(|entry| entry.user.is(account))
        };
        let in_subscription = ours().find(|entry| Some(&entry.id) == directory.current.as_ref());
        let needs_none =
            self.purpose != Purpose::InSubscription || self.named_subscription().is_some();
        let in_tenant = ours()
            .find(|entry| entry.is_in(&home) && (needs_none || entry.subscription().is_none()));
        in_subscription
            .or(in_tenant)
            .ok_or_else(|| match profile.default_account() {
                Some(theirs) if ours().next().is_none() => acts_as_another(theirs, account),
                _ => no_subscription(directory),
            })
    }

    /// A wrapper keeps az's profile where we cannot give it a view, so az is asked what it would use.
    async fn with_wrapped_profile(
        &self,
        directory: &Directory<'_>,
        env: Env,
    ) -> Result<Env, Failure> {
        let folder = AzFolder::of(&env).ok_or_else(|| AZ.signed_out())?;
        let profile =
            Profile::ask(&Runner::new(AZ, &folder.path, env.clone()).for_wrapper()).await?;
        let named = self.named_subscription();
        let used = match named {
            Some(name) => profile.accounts.iter().find(|entry| entry.is_called(name)),
            None => profile.default_account(),
        };
        match used {
            Some(entry) if !entry.user.is(&directory.status.account) => {
                Err(acts_as_another(entry, &directory.status.account))
            }
            Some(entry)
                if named.is_none() && entry.id != self.default_of_run(&profile, directory)?.id =>
            {
                Err(Failure::new(
                    Code::WrongIdentity,
                    format!(
                        "the real az is a wrapper with a profile of its own, and would use its default subscription {} and not this run's",
                        entry.id
                    ),
                    "add --subscription",
                ))
            }
            _ => Ok(env),
        }
    }

    async fn with_private_profile(&self, directory: &Directory<'_>) -> Result<Env, Failure> {
        match self.purpose {
            Purpose::SignIn => {
                return Err(cannot_be_changed(self.words, &directory.status.account));
            }
            Purpose::SetSubscription => return Err(self.not_in_a_run()),
            Purpose::Describe => {
                let (default, all) = directory.accounts(&directory.new_listing().await?)?;
                return private_profile::with_accounts(directory, &all, &default, Use::Description)
                    .await;
            }
            _ => {}
        }
        let (named, home) = (self.named_subscription(), directory.home()?);
        let listing = directory
            .listing_with(named.and_then(SubscriptionRef::parse).as_ref())
            .await?;
        let (mut default, mut all) = directory.accounts(&listing)?;
        let used = match named {
            Some(name) => directory.listed(Some(name)).await?,
            None => default.clone(),
        };
        used.check_is_brokers()?;
        if used.tenant_id != home {
            return Err(Failure::new(
                Code::WrongIdentity,
                format!(
                    "the subscription {} is in the tenant {}, but here the real az gets its tokens from the broker, in {home} alone",
                    used.id, used.tenant_id
                ),
                format!(
                    "run the command under `azbroker exec --tenant-id {} --subscription-id {}`, with this run's profile if it has one",
                    used.tenant_id, used.id
                ),
            ));
        }
        let is_usable = |account: &Subscription| {
            account.tenant_id == home && account.check_is_brokers().is_ok()
        };
        all.retain(is_usable);
        if self.purpose == Purpose::InSubscription && used.id == home && all.len() > 1 {
            return Err(no_subscription(directory));
        }
        if !all.contains(&used) {
            all.push(used.clone());
        }
        if !is_usable(&default) {
            default = used;
        }
        private_profile::with_accounts(directory, &all, &default, Use::Tokens).await
    }

    fn not_in_a_run(&self) -> Failure {
        Failure::usage(
            format!(
                "the stand-in az cannot keep `{}` within this run",
                describe(self.words)
            ),
            "use `az account set --subscription ID` with no other flag",
        )
    }

    /// The value of `--subscription`, which `az` lets people shorten.
    fn named_subscription(&self) -> Option<&str> {
        let is_account = self
            .words
            .first()
            .is_some_and(|word| word.eq_ignore_ascii_case("account"));
        let is_spelling = |name: &&str| {
            (name.len() >= "--sub".len() && "--subscription".starts_with(name))
                || (is_account && *name == "-s")
        };
        let spellings = Vec::from_iter(
            self.words
                .iter()
                .map(|word| split_flag(word).0)
                .filter(is_spelling),
        );
        value_of(self.words, &spellings)
    }
}

fn no_subscription(directory: &Directory<'_>) -> Failure {
    match &directory.current {
        Some(current) => Failure::new(
            Code::WrongIdentity,
            format!("az cannot use this run's subscription {current}, and would use another"),
            "give the identity a role in it, or add --subscription",
        ),
        None => Failure::usage(
            "the identity has several subscriptions, and none was named",
            "set ARM_SUBSCRIPTION_ID, add --subscription, or run `az account set` first",
        ),
    }
}

fn acts_as_another(entry: &ProfileEntry, ours: &Account) -> Failure {
    Failure::new(
        Code::WrongIdentity,
        format!(
            "the real az would act as {}, but the broker is {}",
            entry.user.name, ours.principal
        ),
        "add --subscription with one of the broker's, or sign in as before",
    )
}

fn cannot_be_changed(words: &[String], ours: &Account) -> Failure {
    Failure::new(
        Code::WrongIdentity,
        format!(
            "az is signed in here as {ours}, and that cannot be changed; `{}` names another identity or tenant, or has a flag that the stand-in does not know",
            describe(words)
        ),
        "leave this call out, or make it `az login --identity`",
    )
}
