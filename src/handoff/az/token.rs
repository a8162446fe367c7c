//! `az account get-access-token`: which identity, tenant and subscription a call means.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::call::Audience;
use super::cloud;
use super::directory::Directory;
use super::terraform_caller::TerraformCaller;
use crate::azcli;
use crate::model::{
    Ask, Code, Failure, Id, Resource, Selector, Subscription, epoch_seconds, timestamp,
};
use crate::vars;

/// Returns `None` if the token is to come from the script's own `az` folder.
pub(super) async fn answer(
    directory: &Directory<'_>,
    audience: &Audience,
    tenant: Option<Id>,
    subscription: Option<&str>,
) -> Result<Option<Value>, Failure> {
    let Directory { client, status, .. } = directory;
    let resource = match audience {
        Audience::Arm => Resource::parse(&status.arm_url)?,
        Audience::Resource(resource) => resource.clone(),
        Audience::Endpoint(name) => cloud::resource(status, name)?,
    };
    check_exported_subscription(directory, &resource, subscription).await?;
    if directory.foreign_folder().is_some() {
        return Ok(None);
    }
    if let Some(terraform) = &directory.terraform {
        terraform.check_route(status, directory.env)?;
    }
    let selector = directory.inherited_client()?.map(Selector::Client);
    let (tenant, subscription) = place(directory, tenant, subscription).await?;
    let ask = Ask {
        resource,
        tenant: Some(tenant.clone()),
        selector,
    };
    let token = client.token(&ask).await.map_err(Failure::from);
    let token = token.map_err(|failure| match failure.code {
        // We give up before the broker does, so we have no reason from it to pass on.
        Code::Timeout => failure.within(format_args!("waiting for {}", status.account.source)),
        _ if ask.selector.is_some() => failure.within("serving ARM_CLIENT_ID or AZURE_CLIENT_ID"),
        _ => failure,
    })?;
    let local = TimeZone::system().to_datetime(timestamp(token.expires_on));
    let mut answer = json!({
        "accessToken": token.secret().expose(),
        "expiresOn": local.strftime("%Y-%m-%d %H:%M:%S.000000").to_string(),
        "expires_on": epoch_seconds(token.expires_on),
        "tenant": tenant,
        "tokenType": "Bearer",
    });
    if let Some(id) = subscription {
        answer["subscription"] = id.as_str().into();
    }
    Ok(Some(answer))
}

/// With no broker, a provider that names no subscription takes az's default. It would not follow a
/// script that changes the default, because we have exported the earlier one.
async fn check_exported_subscription(
    directory: &Directory<'_>,
    resource: &Resource,
    asked: Option<&str>,
) -> Result<(), Failure> {
    let Directory { env, status, .. } = directory;
    let Some(exported) = env.text(vars::ARM_SUBSCRIPTION_ID) else {
        return Ok(());
    };
    // Old providers and backends name only their tenant, and azuread wants no token for ARM.
    let is_for_arm = resource.as_str().starts_with("https://management.")
        || resource.as_str().trim_end_matches('/') == status.arm_url.trim_end_matches('/');
    let relies_on_ours = directory.caller.is_provider()
        && env.is_exported(vars::ARM_SUBSCRIPTION_ID)
        && asked.map_or(is_for_arm, |asked| asked.eq_ignore_ascii_case(&exported))
        && !directory
            .terraform
            .as_ref()
            .is_some_and(TerraformCaller::names_every_subscription);
    let default = match directory.foreign_folder() {
        _ if !relies_on_ours => None,
        Some(scripts) => scripts
            .folder
            .profile()
            .await?
            .default_account()
            .map(|it| it.id.clone()),
        None => directory.chosen.clone(),
    };
    azcli::check_same_subscription(&exported, default.as_ref())
}

/// The token's tenant, and the subscription that picked it if one did.
async fn place(
    directory: &Directory<'_>,
    tenant: Option<Id>,
    subscription: Option<&str>,
) -> Result<(Id, Option<Id>), Failure> {
    let found = match (tenant.filter(|id| !id.names_no_tenant()), subscription) {
        (Some(tenant), None) => return Ok((tenant, None)),
        // The real az refuses both together, but OpenTofu sends both when both are set.
        (Some(tenant), Some(subscription)) => {
            let tenant = directory.tenant_id(tenant).await?;
            let found = directory.for_token(subscription, Some(&tenant)).await?;
            check_is_in(
                &found,
                &tenant,
                "name the subscription's own tenant, or none",
            )?;
            found
        }
        (None, Some(subscription)) => in_expected_tenant(directory, subscription).await?,
        (None, None) => match (inherited_tenant(directory).await?, &directory.current) {
            (Some(tenant), _) if directory.chosen.is_none() => return Ok((tenant, None)),
            (_, Some(current)) => directory.for_token(current.as_str(), None).await?,
            (_, None) => return Ok((directory.home()?, None)),
        },
    };
    Ok((found.tenant_id, Some(found.id)))
}

async fn inherited_tenant(directory: &Directory<'_>) -> Result<Option<Id>, Failure> {
    let Some(named) = directory.inherited_tenant()? else {
        return Ok(None);
    };
    let tenant = directory.tenant_id(named).await?;
    Ok((tenant != directory.home()?).then_some(tenant))
}

/// azurerm names only its subscription to `az`, and so drops the tenant of its block or of
/// `ARM_TENANT_ID`. A person's does that with no broker too, but not with a subscription that we gave it.
async fn in_expected_tenant(
    directory: &Directory<'_>,
    subscription: &str,
) -> Result<Subscription, Failure> {
    let (asked, home) = (Id::parse(subscription), directory.home()?);
    for (id, tenant) in directory.places_in_module() {
        if let Some(tenant) = tenant
            && Some(id) == asked
            && let tenant = directory.tenant_id(tenant).await?
            && tenant != home
        {
            let found = directory.for_token(subscription, Some(&tenant)).await?;
            check_is_in(
                &found,
                &tenant,
                "give the provider that names that tenant a subscription_id in it",
            )?;
            return Ok(found);
        }
    }
    let inherited = inherited_tenant(directory).await?;
    let found = directory
        .for_token(subscription, inherited.as_ref())
        .await?;
    let is_ours =
        directory.env.is_exported(vars::ARM_SUBSCRIPTION_ID) && directory.current == asked;
    if let Some(tenant) = inherited
        && directory.caller.is_provider()
        && (directory.signs_in_by_itself() || is_ours)
        && !directory.named_tenants().contains(&found.tenant_id)
    {
        let fix = "set ARM_SUBSCRIPTION_ID to a subscription of the tenant in ARM_TENANT_ID, or unset ARM_TENANT_ID";
        check_is_in(&found, &tenant, fix)?;
    }
    Ok(found)
}

fn check_is_in(subscription: &Subscription, tenant: &Id, fix: &str) -> Result<(), Failure> {
    let Subscription { id, tenant_id, .. } = subscription;
    // An opaque token leaves a domain as it is, and that cannot be compared.
    if tenant_id == tenant || tenant.is_domain() {
        return Ok(());
    }
    let cause = format!("the subscription {id} is in the tenant {tenant_id}, not in {tenant}");
    Err(Failure::new(Code::WrongIdentity, cause, fix))
}
