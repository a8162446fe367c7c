//! Asks ARM for an identity's subscriptions, which the stand-in `az` must list.

use reqwest::header::AUTHORIZATION;
use reqwest::{Method, Request};
use serde_json::Value;
use url::Url;

use crate::model::{Claims, Failure, Id, Resource, Secret, Subscription, one_line};
use crate::upstream::http::{Http, secret_header};

const PAGE_LIMIT: usize = 100;

pub(crate) async fn subscriptions(
    http: &Http,
    arm: &Resource,
    token: &Secret,
) -> Result<Vec<Subscription>, Failure> {
    let first = Url::parse(arm.as_str())
        .and_then(|arm| arm.join("/subscriptions?api-version=2022-12-01"))
        .map_err(|error| {
            Failure::upstream(format!("ARM's address is wrong: {error}"), "check arm_url")
        })?;
    let tenant = Claims::read(token).principal.tenant_id;
    let mut found = Vec::new();
    let mut url = first.clone();
    for _ in 0..PAGE_LIMIT {
        let mut request = Request::new(Method::GET, url);
        request
            .headers_mut()
            .insert(AUTHORIZATION, secret_header("Bearer ", token, "the token")?);
        let reply = http.send("ARM", request).await?;
        if !reply.status.is_success() {
            let cause = format!(
                "ARM answered {}: {}",
                reply.status.as_u16(),
                reply.reason(&[token])
            );
            return Err(Failure::upstream(cause, "check arm_url and cloud"));
        }
        let page = reply.json();
        let items = page["value"]
            .as_array()
            .ok_or_else(|| incomplete("its reply is not a list"))?;
        found.extend(items.iter().filter_map(|item| read(item, tenant.as_ref())));
        let Some(next) = page["nextLink"].as_str().filter(|link| !link.is_empty()) else {
            return Ok(found);
        };
        // The token goes to ARM's own origin only.
        let next = Url::parse(next)
            .ok()
            .filter(|next| next.origin() == first.origin());
        url = next.ok_or_else(|| incomplete("its next page is on another host"))?;
    }
    Err(incomplete(&format!(
        "it has more than the limit of {PAGE_LIMIT} pages"
    )))
}

fn incomplete(why: &str) -> Failure {
    Failure::upstream(
        format!("ARM's list of subscriptions is incomplete: {why}"),
        "check arm_url and any proxy",
    )
}

/// A delegated subscription names its owner's tenant, but we reach it through the token's tenant.
fn read(item: &Value, token_tenant: Option<&Id>) -> Option<Subscription> {
    let names = [
        ("state", "state"),
        ("tenantId", "homeTenantId"),
        ("managedByTenants", "managedByTenants"),
    ];
    let details = names
        .into_iter()
        .filter_map(|(arms, azs)| Some((azs.into(), item.get(arms)?.clone())));
    Some(Subscription {
        details: details.collect(),
        id: Id::parse(item["subscriptionId"].as_str()?)?,
        name: one_line(item["displayName"].as_str().unwrap_or_default(), 256),
        tenant_id: token_tenant
            .cloned()
            .or_else(|| Id::parse(item["tenantId"].as_str()?))?,
    })
}
