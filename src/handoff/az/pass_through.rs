//! Calls that go to the real `az`. Each runs as the broker's identity and in the run's
//! subscription, or is refused.

use std::path::PathBuf;

use super::directory::Directory;
use super::private_profile::signed_in;
use super::profile_view;
use super::words::{describe, split_command, split_flag, value_of};
use super::workspace::Workspace;
use crate::azcli::{
    self, AZ, AzFolder, Launch, Profile, ProfileEntry, Runner, real_program, without_broker,
};
use crate::env::Env;
use crate::handoff::stand_in_interface::Outcome;
use crate::log::tell;
use crate::model::{Account, Code, Failure, Reason};
use crate::vars;

/// Commands that act on this machine alone.
const LOCAL: &[&str] = &[
    "version",
    "bicep",
    "extension",
    "config",
    "configure",
    "cloud",
    "upgrade",
    "find",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Local,
    SignIn,
    /// `logout` and `account clear`.
    SignOut,
    SetSubscription,
    /// Needs an identity, but no particular subscription.
    TenantWide,
    InSubscription,
}

struct Invocation<'a> {
    words: &'a [String],
    purpose: Purpose,
    env: &'a Env,
}

pub(crate) async fn plan(words: &[String], env: &Env) -> Result<Outcome, Failure> {
    let call = Invocation {
        words,
        purpose: purpose(words),
        env,
    };
    let directory = match call.purpose {
        Purpose::Local => None,
        // A broker with no source needs the user to be able to sign in.
        Purpose::SignIn | Purpose::SignOut => match Directory::open(env, false).await {
            Err(failure)
                if failure.reason == Reason::OtherAzFolder
                    && !env.has(vars::AZBROKER_AZ_FOLDER) =>
            {
                return Err(failure);
            }
            opened => opened.ok(),
        },
        _ => {
            call.real_az().await?;
            Some(Directory::open(env, false).await?)
        }
    };
    let env = match &directory {
        None => on_runs_folder(env, None).await,
        Some(directory) if azcli::is_source_of(&directory.status.account) => {
            call.with_own_profile(directory).await?
        }
        // Scripts end so. The run's identity ends with the run, and the user's own sign-in is not theirs to end.
        Some(directory) if call.purpose == Purpose::SignOut => {
            tell(format_args!(
                "notice: az stays signed in as {} until the broker ends",
                directory.status.account
            ));
            return Ok(Outcome::Print(String::new()));
        }
        Some(directory) => call.with_private_profile(directory).await?,
    };
    Ok(Outcome::Run(Launch::of(call.real_az().await?, env).await?))
}

/// The environment in which the real `az` uses the run's own folder, or else the user's.
async fn on_runs_folder(env: &Env, account: Option<&Account>) -> Env {
    let mut clean = without_broker(env).await;
    if let Some(folder) = account
        .and_then(Account::configured_az_folder)
        .map(PathBuf::from)
        .or(env.path(vars::AZBROKER_AZ_FOLDER))
    {
        AzFolder::at(folder).use_in(&mut clean);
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
        ["bicep", "publish" | "restore", ..] => Purpose::TenantWide,
        [group, ..] if LOCAL.contains(&group) => Purpose::Local,
        ["login"] => Purpose::SignIn,
        ["logout"] | ["account", "clear"] => Purpose::SignOut,
        ["account", "set"] => Purpose::SetSubscription,
        ["ad", ..] | ["account", "list"] => Purpose::TenantWide,
        _ => Purpose::InSubscription,
    }
}

impl Invocation<'_> {
    async fn real_az(&self) -> Result<PathBuf, Failure> {
        real_program(AZ.name, self.env).await?.ok_or_else(|| {
            let cause = format!("this az is the broker's stand-in, which cannot answer `{}`, and no real az is on PATH", describe(self.words));
            Failure::usage(cause, "install the Azure CLI, or use `azbroker token` and `azbroker whoami`")
        })
    }

    async fn with_own_profile(&self, directory: &Directory) -> Result<Env, Failure> {
        let status = &directory.status;
        let mut env = on_runs_folder(self.env, Some(&status.account)).await;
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
            let workspace = Workspace::required(self.env, status)?;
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
        directory: &Directory,
    ) -> Result<&'p ProfileEntry, Failure> {
        let (account, home) = (&directory.status.account, directory.home()?);
        let ours = || {
            profile
                .accounts
                .iter()
                .filter(|entry| entry.user.is(account))
        };
        let in_subscription = ours().find(|entry| Some(&entry.id) == directory.current.as_ref());
        let needs_none = self.purpose == Purpose::TenantWide || self.named_subscription().is_some();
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
    async fn with_wrapped_profile(&self, directory: &Directory, env: Env) -> Result<Env, Failure> {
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

    async fn with_private_profile(&self, directory: &Directory) -> Result<Env, Failure> {
        let Directory {
            status, current, ..
        } = directory;
        match self.purpose {
            Purpose::SignIn => return Err(cannot_be_changed(self.words, &status.account)),
            Purpose::SetSubscription => return Err(self.not_in_a_run()),
            _ => {}
        }
        let env = signed_in(
            &Workspace::required(self.env, status)?,
            self.env,
            status,
            current.as_ref(),
        )
        .await?;
        if self.purpose == Purpose::InSubscription && self.named_subscription().is_none() {
            let profile = Profile::of(&env).await?;
            let is_aimed = match current {
                Some(current) => profile
                    .default_account()
                    .is_some_and(|default| default.id == *current),
                None => profile.accounts.len() <= 1,
            };
            if !is_aimed {
                return Err(no_subscription(directory));
            }
        }
        Ok(env)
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

fn no_subscription(directory: &Directory) -> Failure {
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
