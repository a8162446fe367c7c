//! Docker's credential helper for Azure Container Registry.

mod config;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use url::Url;

pub(super) use config::entries;
pub(crate) use config::{register, unregister};

use crate::config::{Cloud, Service, Settings};
use crate::model::{Claims, Code, Failure, Secret};
use crate::run::Context;
use crate::source::Backoff;
use crate::upstream::http::{Http, form_post};

/// Docker runs the program of this name, followed by the helper's name in its configuration.
pub(crate) const PROGRAM_PREFIX: &str = "docker-credential-";
/// Our name as a helper. A dash and a profile's name may follow it.
pub(crate) const HELPER: &str = "azbroker";
/// Clients go on without credentials after exactly these words.
pub(crate) const NOT_OURS: &str = "credentials not found in native keychain";

/// ACR takes a refresh token as the password of this user.
const USER: &str = "00000000-0000-0000-0000-000000000000";

/// The host of a registry in any of Azure's clouds. `server` may have a scheme and a path.
pub(crate) fn registry_in(server: &str) -> Option<String> {
    let server = server.trim().to_ascii_lowercase();
    let host = server
        .strip_prefix("https://")
        .unwrap_or(&server)
        .split('/')
        .next()?;
    let host = host.strip_suffix(":443").unwrap_or(host);
    Cloud::ALL
        .iter()
        .any(|cloud| cloud.has_registry(host))
        .then(|| host.into())
}

/// The reply to `get`, for a host that `registry_in` gave.
pub(crate) async fn credential(host: &str, context: &Context) -> Result<Value, Failure> {
    // One token opens all of the user's registries, so it must not go to another cloud's.
    let resource = |settings: &Settings| {
        if settings.cloud.has_registry(host) {
            Ok(settings.resource_of(Service::Acr))
        } else {
            Err(Failure::usage(
                format!("{host} is not in the cloud {}", settings.cloud.name()),
                "use a profile with that registry's cloud",
            ))
        }
    };
    let (_, token) = context.token(resource).await?;

    let host_of_exchange = main_host(host);
    let (http, limit) = (Http::new(&context.env), context.settings.request_timeout);
    let deadline = Instant::now() + limit;
    let late = |_| {
        Failure::new(
            Code::Timeout,
            format!("{host} did not answer within {limit:?}"),
            "check the network and any proxy",
        )
    };
    let attempt = || async {
        timeout_at(deadline, exchange(&http, &host_of_exchange, token.secret()))
            .await
            .map_err(late)?
    };
    let secret = Backoff::until(deadline).retry(attempt).await?;
    Ok(json!({ "ServerURL": host, "Username": USER, "Secret": secret.expose() }))
}

/// The reply to `store`. We keep no credential, so a login that would change who pulls must fail.
pub(crate) fn check_stored(request: &str) -> Result<String, Failure> {
    let request: Value = serde_json::from_str(request).unwrap_or_default();
    let host = request["ServerURL"].as_str().and_then(registry_in);
    let host = host.unwrap_or("HOST".into());
    let cause = format!("that credential was dropped, since Docker asks azbroker for {host}");
    // `az acr login` is in many scripts, and stores what we would give anyway.
    if [USER, "<token>"]
        .map(Value::from)
        .contains(&request["Username"])
    {
        return Ok(cause);
    }
    let fix = format!("run `azbroker setup docker --remove {host}`, and log in again");
    Err(Failure::usage(cause, fix))
}

/// A regional host, `NAME.REGION.geo.…`, takes the tokens that the registry's main host has issued.
fn main_host(host: &str) -> String {
    match Vec::from_iter(host.splitn(4, '.'))[..] {
        [name, _, "geo", domain] => format!("{name}.{domain}"),
        _ => host.into(),
    }
}

/// Trades an access token for the registry's own refresh token.
async fn exchange(http: &Http, host: &str, token: &Secret) -> Result<Secret, Failure> {
    let url = Url::parse(&format!("https://{host}/oauth2/exchange")).map_err(|_| {
        Failure::usage(format!("{host} is not a host"), "check the registry's name")
    })?;
    let tenant = Claims::read(token).principal.tenant_id;
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([
            ("grant_type", "access_token"),
            ("service", host),
            ("access_token", token.expose()),
        ])
        .extend_pairs(tenant.iter().map(|tenant| ("tenant", tenant.as_str())))
        .finish();
    let mut request = form_post(url);
    *request.body_mut() = Some(form.into());

    let reply = http.send(host, request).await?;
    match reply.json()["refresh_token"].as_str() {
        Some(secret) if reply.status.is_success() => Ok(Secret::new(secret)),
        _ => Err(Failure::upstream(
            format!(
                "{host} answered {}: {}",
                reply.status.as_u16(),
                reply.reason(&[token])
            ),
            "check that the identity is in the registry's tenant, and has a role such as AcrPull",
        )
        .retry(reply.retry())),
    }
}
