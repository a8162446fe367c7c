//! Folders for the real `az` that we write from the broker's list of subscriptions.

use std::path::Path;

use serde_json::{Value, json};

use super::directory::Directory;
use super::profile_view::profile_file;
use super::scripts_folder::folder_in_use;
use crate::azcli::{AZ, AzFolder, Runner, token_arguments};
use crate::config::Cloud;
use crate::env::Env;
use crate::model::{Claims, Code, Failure, Subscription};
use crate::os::{blocking, files};
use crate::vars;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// `az` takes the broker for a managed identity, and asks it for each token.
    Tokens,
    /// `az` has the accounts under their true names, and can only print them.
    Description,
}

/// Returns the environment in which the real `az` has `accounts`.
pub(super) async fn with_accounts(
    directory: &Directory<'_>,
    accounts: &[Subscription],
    default: &Subscription,
    kind: Use,
) -> Result<Env, Failure> {
    let (status, workspace, mut env) = (
        &directory.status,
        directory.workspace()?,
        directory.env.clone(),
    );
    let settings = folder_in_use(&env, Some(status));
    if let Some(users) = AzFolder::of(&env.users_own()) {
        env.set_default(vars::AZURE_EXTENSION_DIR, users.extensions());
    }
    if status.cloud != Cloud::PUBLIC.az_name() {
        env.set(vars::AZURE_CLOUD_NAME, &status.cloud);
    }
    // The profile names the tenant of each token, so az may have Graph's too.
    env.set(vars::AZBROKER_TENANT_CHOSEN, "true");
    // az 2.72 and older ignore `IDENTITY_ENDPOINT`, and would sign in at IMDS as the machine.
    if let Some(endpoint) = env.text(vars::IDENTITY_ENDPOINT) {
        env.set(vars::MSI_ENDPOINT, endpoint);
    }
    let cloud = match (env.text(vars::AZURE_CLOUD_NAME), &settings) {
        (None, Some(folder)) => folder.configured("cloud", "name").await?,
        (named, _) => named,
    };
    let (prefix, user) = match kind {
        Use::Tokens => ("profile", managed_identity()),
        Use::Description => ("accounts", super::user_of(&status.account)),
    };
    let content = profile_file(
        accounts,
        &user,
        cloud.as_ref().unwrap_or(&status.cloud),
        &default.id,
    );
    let (folder, settings) = (
        workspace.profile(prefix, &default.id),
        settings.map(|it| it.path),
    );
    if !blocking::run(&folder, files::exists).await? {
        let draft = workspace.draft(settings.clone()).await?;
        workspace.fill(draft.path(), None, content.clone()).await?;
        if kind == Use::Tokens {
            check_who_answers(directory, draft.path(), &env).await?;
        }
        workspace.keep(draft, folder.clone()).await?;
    }
    workspace.fill(&folder, settings, content).await?;
    env.set(vars::AZURE_CONFIG_DIR, folder);
    Ok(env)
}

/// The user that `az login --identity` writes.
fn managed_identity() -> Value {
    json!({ "name": "systemAssignedIdentity", "type": "servicePrincipal", "assignedIdentityInfo": "MSI" })
}

/// The profile does not say which managed identity will answer, so only a token can show that it is the broker.
async fn check_who_answers(
    directory: &Directory<'_>,
    folder: &Path,
    env: &Env,
) -> Result<(), Failure> {
    let runner = Runner::new(AZ, folder, env.without([vars::AZURE_CONFIG_DIR]));
    let resource = directory.allowed_resource()?;
    let token = runner.token(&token_arguments(&resource)).await;
    let token = token.map_err(|failure| failure.within("signing the real az in to the broker"))?;
    // The run of az may have used up the time of the directory's own client.
    let ours = super::client(env)?.whoami().await?.account;
    let theirs = Claims::read(token.secret()).principal;
    if theirs.object_id.is_none() || theirs.object_id == ours.principal.object_id {
        return Ok(());
    }
    Err(Failure::new(
        Code::WrongIdentity,
        format!("the real az signed in as {theirs}, but the broker is {ours}"),
        "use an az that takes IDENTITY_ENDPOINT or MSI_ENDPOINT, with no wrapper that changes them",
    ))
}
