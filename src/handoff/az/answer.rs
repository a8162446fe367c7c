//! The broker's answers, in the shapes that `az` prints.

use serde_json::{Value, json};

use super::call::{Call, Question};
use super::caller::Caller;
use super::directory::Directory;
use super::terraform_caller::TerraformCaller;
use super::{cloud, has_real_az, token};
use crate::env::Env;
use crate::log::tell;
use crate::model::{Failure, Id, Kind, Subscription};

/// Providers require 2.37 or later, and the Rust SDK needs `expires_on`, which came with 2.54.
const AZ_VERSION: &str = "2.80.0";
const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns `None` where the real `az` must answer after all.
pub(super) async fn to(call: &Call, caller: Caller, env: &Env) -> Result<Option<Value>, Failure> {
    let question = &call.question;
    match question {
        // Our version is only what providers need.
        Question::Version | Question::VersionText
            if !call.shape.is_whole_json() && has_real_az(env).await? =>
        {
            return Ok(None);
        }
        Question::Version => {
            return Ok(Some(
                json!({ "azure-cli": AZ_VERSION, "azure-cli-core": AZ_VERSION, "azbroker": OWN_VERSION, "extensions": {} }),
            ));
        }
        Question::VersionText => {
            return Ok(Some(
                format!(
                    "{:34}{AZ_VERSION}\n\n{:34}{AZ_VERSION}\n{:34}{OWN_VERSION}",
                    "azure-cli", "core", "azbroker"
                )
                .into(),
            ));
        }
        _ => {}
    }
    let needs_token = matches!(question, Question::SignedInUser | Question::Login { .. });
    match Directory::open(env, caller, needs_token).await {
        // These work in the real az while the broker has no source.
        Err(_)
            if matches!(question, Question::Cloud | Question::Login { .. })
                && has_real_az(env).await? =>
        {
            Ok(None)
        }
        opened => {
            let mut directory = opened?;
            let needs_module = match question {
                Question::Token { .. } => true,
                Question::Accounts { .. }
                | Question::Account {
                    subscription: Some(_),
                } => directory.signs_in_by_itself(),
                _ => false,
            };
            if needs_module {
                directory.terraform = TerraformCaller::find(env).await?;
            }
            from_directory(question, &directory).await
        }
    }
}

async fn from_directory(
    question: &Question,
    directory: &Directory<'_>,
) -> Result<Option<Value>, Failure> {
    let Directory { env, status, .. } = directory;
    Ok(Some(match question {
        Question::Login { who, tenant }
            if is_own(directory, who.as_ref(), tenant.as_ref()).await? =>
        {
            if let Some(folder) = &directory.scripts_folder {
                folder.record_login(Some(&status.account)).await?;
            }
            accounts(directory, true).await?
        }
        Question::Token {
            audience,
            tenant,
            subscription,
        } => {
            return token::answer(directory, audience, tenant.clone(), subscription.as_deref())
                .await;
        }
        _ if directory.foreign_folder().is_some() => return Ok(None),
        Question::Cloud if cloud::known(status).is_none() && has_real_az(env).await? => {
            return Ok(None);
        }
        Question::Cloud => cloud::describe(status),
        Question::Account { subscription } => account(directory, subscription.as_deref()).await?,
        Question::Accounts { with_disabled } => accounts(directory, *with_disabled).await?,
        // The daemon follows the user's own az, so that is where a shell's choice belongs.
        Question::SetAccount { .. } if directory.follows_users_az() => return Ok(None),
        Question::SetAccount { subscription } => {
            let account = directory.listed(Some(subscription)).await?;
            account.check_is_brokers()?;
            directory
                .workspace()?
                .choose_subscription(&account.id)
                .await?;
            Value::Null
        }
        Question::SignedInUser => return signed_in_user(directory).await,
        Question::Login { .. } | Question::Version | Question::VersionText => return Ok(None),
    }))
}

async fn account(directory: &Directory<'_>, wanted: Option<&str>) -> Result<Value, Failure> {
    let is_for_program = directory.signs_in_by_itself() && directory.caller != Caller::Script;
    let account = match (directory.listed(wanted).await, wanted) {
        // pulumi-azure-native makes this check only when it signs in through az.
        (Err(unknown), Some(wanted)) if is_for_program => {
            let tenant = directory.inherited_tenant()?;
            directory
                .for_token(wanted, tenant.as_ref())
                .await
                .or(Err(unknown))?
        }
        (listed, _) => listed?,
    };
    let is_default = wanted.is_none() || directory.current.as_ref() == Some(&account.id);
    let mut answer = describe(directory, &account, "environmentName", is_default);
    // With its own credential a provider has no default subscription, so it must find none here.
    if directory.signs_in_by_itself()
        && directory.caller.is_provider()
        && wanted.is_none()
        && directory.current.is_none()
    {
        answer["id"] = "".into();
    }
    Ok(answer)
}

async fn accounts(directory: &Directory<'_>, with_disabled: bool) -> Result<Value, Failure> {
    let listing = directory.new_listing().await?;
    for tenant in &listing.unlisted {
        tell(format_args!(
            "notice: the subscriptions of the tenant {tenant} could not be listed, so some may be missing"
        ));
    }
    let (default, all) = directory.accounts(&listing)?;
    let shown = all
        .iter()
        .filter(|account| with_disabled || account.is_enabled());
    Ok(shown
        .map(|account| describe(directory, account, "cloudName", account.id == default.id))
        .collect())
}

/// Whether a script's sign-in as `who` in `tenant` would change nothing.
pub(crate) async fn is_own_sign_in(
    env: &Env,
    who: Option<&Id>,
    tenant: Option<&Id>,
) -> Result<bool, Failure> {
    is_own(
        &Directory::open(env, Caller::Script, true).await?,
        who,
        tenant,
    )
    .await
}

async fn is_own(
    directory: &Directory<'_>,
    who: Option<&Id>,
    tenant: Option<&Id>,
) -> Result<bool, Failure> {
    let (status, home) = (&directory.status, directory.home()?);
    let account = &status.account;
    let is_another = |who: &Id| {
        !account
            .principal
            .is_among(std::slice::from_ref(who), account.kind)
            && !status.client_id_aliases.contains(who)
    };
    Ok(match tenant {
        _ if who.is_some_and(is_another) => false,
        Some(tenant) if *tenant != home => directory.tenant_id(tenant.clone()).await? == home,
        _ => true,
    })
}

async fn signed_in_user(directory: &Directory<'_>) -> Result<Option<Value>, Failure> {
    let account = &directory.status.account;
    // Old providers need an answer whoever is signed in, and need no more of it than we know.
    if directory.caller != Caller::HashiCorpSdk {
        if account.kind != Kind::Person {
            return Err(Failure::usage(
                format!("only a person is a signed-in user, and this is {account}"),
                "use `az ad sp show --id CLIENT_ID`, or `azbroker whoami`",
            ));
        }
        if has_real_az(directory.env).await? {
            return Ok(None);
        }
    }
    let id = account.principal.object_id.as_ref().ok_or_else(|| {
        Failure::upstream(
            "the token does not say what its object id is",
            "give the program the id another way",
        )
    })?;
    let name = account.user_name();
    Ok(Some(
        json!({ "id": id, "objectId": id, "displayName": name, "userPrincipalName": name }),
    ))
}

fn describe(
    directory: &Directory<'_>,
    subscription: &Subscription,
    cloud_field: &str,
    is_default: bool,
) -> Value {
    let mut user = super::user_of(&directory.status.account);
    // Old providers and backends accept no other type.
    if directory.caller == Caller::HashiCorpSdk {
        user["type"] = "user".into();
    }
    let mut fields = subscription.to_az_json(user, is_default);
    fields[cloud_field] = json!(directory.status.cloud);
    fields
}
