//! An `az` profile that is signed in to the broker, as if that were a managed identity.

use std::path::Path;

use super::workspace::Workspace;
use crate::azcli::{AZ, AzFolder, Profile, Runner};
use crate::config::Cloud;
use crate::env::Env;
use crate::model::{Claims, Code, Failure, Id};
use crate::os::{blocking, files};
use crate::protocol::Status;
use crate::vars;

/// Returns the environment in which the real `az` is the broker's identity. It signs in on first use.
pub(crate) async fn signed_in(
    workspace: &Workspace,
    env: &Env,
    status: &Status,
    subscription: Option<&Id>,
) -> Result<Env, Failure> {
    let (users, mut env) = (AzFolder::of(&env.users_own()), env.clone());
    if let Some(users) = &users {
        env.set_default(vars::AZURE_EXTENSION_DIR, users.extensions());
    }
    let users = users.map(|folder| folder.path);
    if status.cloud != Cloud::PUBLIC.az_name() {
        env.set(vars::AZURE_CLOUD_NAME, &status.cloud);
    }
    // az 2.72 and older ignore `IDENTITY_ENDPOINT`, and would sign in at IMDS as the machine.
    if let Some(endpoint) = env.text(vars::IDENTITY_ENDPOINT) {
        env.set(vars::MSI_ENDPOINT, endpoint);
    }

    let mut profile = workspace.profile(subscription);
    if !blocking::run(&profile, files::exists).await? {
        let draft = workspace.draft(users.clone()).await?;
        if sign_in(draft.path(), &env, subscription).await? {
            workspace.keep(draft, profile.clone()).await?
        } else {
            profile = draft.keep()
        }
    }
    if let Some(users) = users {
        workspace.follow_config(&users, &profile).await?;
    }
    env.set(vars::AZURE_CONFIG_DIR, profile);
    Ok(env)
}

/// Returns whether the profile has the subscription, or any subscription if none is named.
async fn sign_in(folder: &Path, env: &Env, subscription: Option<&Id>) -> Result<bool, Failure> {
    let mut env = env.clone();
    env.remove(vars::AZURE_CONFIG_DIR);
    let runner = Runner::new(AZ, folder, env.clone());
    let login = runner
        .run(&[
            "login",
            "--identity",
            "--allow-no-subscriptions",
            "--output",
            "none",
        ])
        .await;
    login.map_err(|failure| failure.within("signing the real az in to the broker"))?;
    check_who_signed_in(&runner, &env).await?;
    if let Some(id) = subscription {
        return Ok(runner
            .run(&["account", "set", "--subscription", id.as_str()])
            .await
            .is_ok());
    }
    env.set(vars::AZURE_CONFIG_DIR, folder);
    Ok(Profile::of(&env)
        .await?
        .accounts
        .iter()
        .any(|entry| entry.subscription().is_some()))
}

/// The profile does not say which managed identity answered, so only a token can show that it was the broker.
async fn check_who_signed_in(runner: &Runner, env: &Env) -> Result<(), Failure> {
    let token = runner
        .token(&["account", "get-access-token", "--output", "json"])
        .await?;
    let (theirs, ours) = (
        Claims::read(token.secret()).principal,
        super::client(env)?.whoami().await?.account,
    );
    if theirs.object_id.is_none() || theirs.object_id == ours.principal.object_id {
        return Ok(());
    }
    Err(Failure::new(
        Code::WrongIdentity,
        format!("the real az signed in as {theirs}, but the broker is {ours}"),
        "use an az that takes IDENTITY_ENDPOINT or MSI_ENDPOINT, with no wrapper that changes them",
    ))
}
