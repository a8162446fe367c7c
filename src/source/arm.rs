//! Asks ARM for an identity's subscriptions, which the stand-in `az` must list.

use reqwest::header::AUTHORIZATION;
use reqwest::{Method, Request};
use serde_json::Value;
use url::Url;

use super::http::{Http, secret_header};
use crate::token::{Claims, Failure, Id, Resource, Secret, Subscription, one_line};

const PAGE_LIMIT: usize = 20;

pub async fn subscriptions(
    http: &Http,
    arm: &Resource,
    token: &Secret,
) -> Result<Vec<Subscription>, Failure> {
    let first = Url::parse(arm.as_str())
        .and_then(|arm| arm.join("/subscriptions?api-version=2022-12-01"))
        .map_err(|error| {
            Failure::source(format!("ARM's address is wrong: {error}"), "check arm_url")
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
            return Err(Failure::source(cause, "check arm_url and cloud"));
        }
        let page = reply.json();
        found.extend(
            page["value"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|item| read(item, tenant.as_ref())),
        );
        // The token goes to ARM's own origin only.
        match page["nextLink"]
            .as_str()
            .and_then(|link| Url::parse(link).ok())
        {
            Some(next) if next.origin() == first.origin() => url = next,
            _ => break,
        }
    }
    Ok(found)
}

/// A delegated subscription names its home tenant, but is reached with the token's.
fn read(item: &Value, token_tenant: Option<&Id>) -> Option<Subscription> {
    Some(Subscription {
        id: Id::parse(item["subscriptionId"].as_str()?)?,
        name: one_line(item["displayName"].as_str().unwrap_or_default(), 256),
        tenant_id: token_tenant
            .cloned()
            .or_else(|| Id::parse(item["tenantId"].as_str()?))?,
    })
}
