//! Calls that go to the real `az`. A call that would run as another identity or in another subscription is
//! refused.

use std::path::PathBuf;

use super::answer::current_subscription;
use super::call::{command_of, value_of};
use super::private_profile::signed_in;
use super::workspace::Workspace;
use crate::azcli::{self, AZ, AzFolder, Profile, Runner, real_program, without_broker};
use crate::client::Client;
use crate::env::Env;
use crate::handoff::stand_in::Outcome;
use crate::model::{Code, Failure, Id};
use crate::protocol::Status;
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
const IDENTITY_FLAGS: &[&str] = &[
    "--client-id",
    "--object-id",
    "--resource-id",
    "--username",
    "-u",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Local,
    /// `login`, `logout`, `account clear`.
    ChangeSignIn,
    LoginWithIdentity,
    SetSubscription,
    /// Needs an identity, but no particular subscription.
    TenantWide,
    InSubscription,
}

struct Invocation<'a> {
    words: &'a [String],
    purpose: Purpose,
    program: PathBuf,
    env: &'a Env,
}

pub async fn plan(words: &[String], env: &Env) -> Result<Outcome, Failure> {
    let program = real_program(AZ.name, env).await?.ok_or_else(|| {
        let cause = "this az is the broker's stand-in, which answers only the calls that providers and SDKs make, and no real az is on PATH";
        Failure::new(Code::InvalidRequest, cause, "install the Azure CLI, or use `azbroker token` and `azbroker whoami`")
    })?;
    let call = Invocation {
        words,
        purpose: purpose(words),
        program,
        env,
    };
    if call.purpose == Purpose::Local {
        return Ok(call.run(without_broker(env).await));
    }
    let asking = async {
        let client = super::client(env)?;
        Ok::<_, Failure>((client.account().await?, client))
    };
    let (status, client) = match asking.await {
        Ok(answered) => answered,
        // A broker with no source needs the user to be able to sign in.
        Err(_) if call.purpose == Purpose::ChangeSignIn => {
            return Ok(call.run(without_broker(env).await));
        }
        Err(failure) => return Err(failure),
    };
    if azcli::is_source_of(&status.account) && call.purpose != Purpose::LoginWithIdentity {
        call.with_own_profile(&client, &status).await
    } else {
        call.with_private_profile(&client, &status).await
    }
}

fn purpose(words: &[String]) -> Purpose {
    // az ignores the case of a command, and what follows `--` is another program's.
    let own_words = words.iter().take_while(|word| *word != "--");
    let words: Vec<String> = own_words
        .map(|word| {
            if word.starts_with('-') {
                word.clone()
            } else {
                word.to_lowercase()
            }
        })
        .collect();
    let has = |flags: &[&str]| words.iter().any(|word| flags.contains(&word.as_str()));
    // az takes its global flags before the command too.
    let is_bare = words.iter().all(|word| word.starts_with('-'));
    let start = words
        .iter()
        .position(|word| !["--debug", "--verbose", "--only-show-errors"].contains(&word.as_str()));
    match command_of(&words[start.unwrap_or(0)..])[..] {
        _ if is_bare || has(&["-h", "--help"]) => Purpose::Local,
        ["bicep", "publish" | "restore", ..] => Purpose::TenantWide,
        [group, ..] if LOCAL.contains(&group) => Purpose::Local,
        ["login"] if has(&["--identity", "-i"]) => Purpose::LoginWithIdentity,
        ["login" | "logout"] | ["account", "clear"] => Purpose::ChangeSignIn,
        ["account", "set"] => Purpose::SetSubscription,
        ["ad", ..] | ["account", "list"] => Purpose::TenantWide,
        _ => Purpose::InSubscription,
    }
}

impl Invocation<'_> {
    async fn with_own_profile(self, client: &Client, status: &Status) -> Result<Outcome, Failure> {
        let env = without_broker(self.env).await;
        // A daemon follows `az account set` by itself.
        let workspace = Workspace::of(self.env, status).filter(|_| status.pinned);
        match (self.purpose, &workspace) {
            (Purpose::SetSubscription, Some(workspace)) => {
                return self.set_subscription(&env, workspace).await;
            }
            (Purpose::SetSubscription | Purpose::ChangeSignIn, _) => return Ok(self.run(env)),
            _ => {}
        }
        let (profile, ours) = (Profile::of(&env).await?, &status.account.principal);
        let named = self.named_subscription();
        let account = match named {
            Some(name) => profile.accounts.iter().find(|entry| entry.is_called(name)),
            None => profile.default_account(),
        };
        // With no such account, az says so itself and does nothing.
        let Some(account) = account else {
            return Ok(self.run(env));
        };
        if !account.user.is(&status.account) {
            let cause = format!(
                "the real az would act as {}, but the broker is {ours}",
                account.user.name
            );
            return Err(Failure::new(
                Code::WrongIdentity,
                cause,
                "add --subscription with one of the broker's, or sign in as before",
            ));
        }
        let chosen = match &workspace {
            Some(workspace) => workspace.chosen_subscription().await?,
            None => None,
        };
        let elsewhere = match current_subscription(client, self.env, status).await? {
            Some(current) if self.purpose == Purpose::InSubscription => {
                (current != account.id).then(|| format!("subscription {current}"))
            }
            _ => ours
                .tenant_id
                .as_ref()
                .filter(|home| chosen.is_none() && !account.is_in(home))
                .map(|home| format!("tenant {home}")),
        };
        match elsewhere {
            Some(ours) if named.is_none() && command_of(self.words) != ["account", "list"] => {
                Err(Failure::new(
                    Code::WrongIdentity,
                    format!(
                        "the real az would use its default subscription {}, but this run works in the {ours}",
                        account.id
                    ),
                    "add --subscription, or run `az account set` first",
                ))
            }
            _ => Ok(self.run(env)),
        }
    }

    async fn with_private_profile(
        self,
        client: &Client,
        status: &Status,
    ) -> Result<Outcome, Failure> {
        let ours = &status.account;
        let selector = value_of(self.words, IDENTITY_FLAGS)
            .filter(|_| self.purpose == Purpose::LoginWithIdentity);
        let is_ours = |id: &str| {
            [&ours.principal.client_id, &ours.principal.object_id].contains(&&Id::parse(id))
                && Id::parse(id).is_some()
        };
        if self.purpose == Purpose::ChangeSignIn || selector.is_some_and(|id| !is_ours(id)) {
            return Err(Failure::new(
                Code::WrongIdentity,
                format!("az is signed in here as {ours}, and that cannot be changed"),
                format!(
                    "leave this call out, or run {} directly for your own profile",
                    self.program.display()
                ),
            ));
        }
        let workspace = Workspace::of(self.env, status).ok_or_else(|| {
            Failure::upstream(
                "the stand-in az has no folder of its own",
                "start it through `azbroker exec` or `azbroker env --stand-in`",
            )
        })?;
        let current = current_subscription(client, self.env, status).await?;
        let env = signed_in(&workspace, self.env, status, current.as_ref()).await?;
        match self.purpose {
            // Each subscription has its own profile, whose default must stay as it is.
            Purpose::SetSubscription => {
                let named = value_of(self.words, &["--subscription", "-s", "--name", "-n"])
                    .unwrap_or_default();
                let profile = Profile::of(&env).await?;
                let Some(account) = profile
                    .accounts
                    .iter()
                    .find(|account| account.is_called(named))
                else {
                    // The role may be newer than the profile.
                    if let Some(folder) = env.path(vars::AZURE_CONFIG_DIR) {
                        workspace.forget(folder).await?;
                    }
                    return Err(Failure::usage(
                        format!("the identity has no subscription '{named}'"),
                        "see `az account list`",
                    ));
                };
                workspace.choose_subscription(&account.id).await?;
                Ok(Outcome::Print(String::new()))
            }
            Purpose::InSubscription if self.named_subscription().is_none() => {
                let profile = Profile::of(&env).await?;
                let default = profile.default_account().map(|account| &account.id);
                match current {
                    Some(current) if default != Some(&current) => Err(Failure::new(
                        Code::WrongIdentity,
                        format!(
                            "az cannot use this run's subscription {current}, and would use another"
                        ),
                        "give the identity a role in it, or add --subscription",
                    )),
                    None if profile.accounts.len() > 1 => Err(Failure::new(
                        Code::InvalidRequest,
                        "the identity has several subscriptions, and none was named",
                        "set ARM_SUBSCRIPTION_ID, add --subscription, or run `az account set` first",
                    )),
                    _ => Ok(self.run(env)),
                }
            }
            _ => Ok(self.run(env)),
        }
    }

    /// Later calls use the new subscription, and so do the stand-in's own answers.
    async fn set_subscription(self, env: &Env, workspace: &Workspace) -> Result<Outcome, Failure> {
        let folder = AzFolder::of(env).ok_or_else(|| AZ.signed_out())?;
        let words = Vec::from_iter(self.words.iter().map(String::as_str));
        Runner::new(AZ, &folder.path, env.clone())
            .run(&words)
            .await?;
        if let Some(account) = folder.profile().await?.default_account() {
            workspace.choose_subscription(&account.id).await?;
        }
        Ok(Outcome::Print(String::new()))
    }

    fn named_subscription(&self) -> Option<&str> {
        // `-s` is short for `--subscription` only in `az account`.
        let short = self
            .words
            .first()
            .is_some_and(|word| word.eq_ignore_ascii_case("account"));
        value_of(
            self.words,
            if short {
                &["--subscription", "-s"]
            } else {
                &["--subscription"]
            },
        )
    }

    fn run(&self, env: Env) -> Outcome {
        Outcome::Run {
            program: self.program.clone(),
            env,
        }
    }
}
