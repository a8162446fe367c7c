//! The client-credentials grant, which `azure_identity` performs over our own HTTP client.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::TokenCredential;
use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{
    self as sdk, AsyncRawResponse, ClientMethodOptions, ClientOptions, HttpClient, RetryOptions,
};
use azure_identity::{
    ClientAssertion, ClientAssertionCredential, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions,
};
use url::Url;

use crate::model::{Failure, Id, Reason, Resource, Retry, Secret, Token};
use crate::upstream::http::{Http, UpstreamReply, find_cause, form_post};
use crate::upstream::{entra_errors, token_reply};

/// The SDK panics on an `expires_in` that overflows its clock.
const LONGEST_STATED_LIFE: u64 = u32::MAX as u64;

pub(crate) enum Proof {
    Secret(Secret),
    Assertion(Secret),
}

pub(crate) struct GrantRequest<'a> {
    pub http: &'a Arc<Http>,
    pub authority: &'a Url,
    pub tenant: &'a Id,
    pub client: &'a Id,
}

impl GrantRequest<'_> {
    pub(crate) fn token_url(&self) -> String {
        format!("{}{}/oauth2/v2.0/token", self.authority, self.tenant)
    }

    /// The SDK's credential is made anew each time, so that the broker's cache is the only one.
    pub(crate) async fn exchange(
        &self,
        proof: Proof,
        resource: &Resource,
    ) -> Result<Token, Failure> {
        if self.tenant.as_str() == "adfs" {
            return Err(Failure::upstream(
                "the tenant is AD FS, as on Azure Stack Hub, which is not supported for this source",
                "sign in with `az login`, and set `source` to azure-cli",
            ));
        }
        let (Proof::Secret(sent) | Proof::Assertion(sent)) = &proof;
        let transport = Arc::new(Transport {
            http: Arc::clone(self.http),
            sent: sent.clone(),
        });
        let granted = async {
            self.credential(proof, &transport)?
                .get_token(&[&resource.scope()], None)
                .await
        }
        .await;
        let granted = granted.map_err(|error| match find_cause::<Failure>(&error) {
            Some(failure) => failure.clone(),
            None => token_reply::malformed("Entra"),
        })?;
        token_reply::checked(
            "Entra",
            Secret::new(granted.token.secret()),
            granted.expires_on.into(),
            SystemTime::now(),
        )
    }

    fn credential(
        &self,
        proof: Proof,
        transport: &Arc<Transport>,
    ) -> azure_core::Result<Arc<dyn TokenCredential>> {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = self.authority.to_string();
        let client_options = ClientOptions {
            transport: Some(sdk::Transport::new(transport.clone())),
            retry: RetryOptions::none(),
            cloud: Some(Arc::new(cloud.into())),
            ..ClientOptions::default()
        };
        let (tenant, client) = (self.tenant.to_string(), self.client.to_string());
        Ok(match proof {
            Proof::Secret(secret) => {
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(
                    &tenant,
                    client,
                    secret.expose().to_owned().into(),
                    Some(options),
                )?
            }
            Proof::Assertion(assertion) => {
                let options = ClientAssertionCredentialOptions { client_options };
                ClientAssertionCredential::new(tenant, client, Prepared(assertion), Some(options))?
            }
        })
    }
}

#[derive(Debug)]
struct Prepared(Secret);

#[async_trait]
impl ClientAssertion for Prepared {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        Ok(self.0.expose().to_owned())
    }
}

/// Our HTTP client, as the SDK's transport. It reports Entra's refusals itself, because the SDK
/// loses any error text that holds a JSON escape.
struct Transport {
    http: Arc<Http>,
    sent: Secret,
}

impl Transport {
    async fn post(&self, form: &sdk::Request) -> Result<UpstreamReply, Failure> {
        let mut request = form_post(form.url().clone());
        if let sdk::Body::Bytes(body) = form.body() {
            *request.body_mut() = Some(body.clone().into());
        }
        let reply = self.http.send("Entra", request).await?;
        if !reply.status.is_success() {
            let reason = reply.reason(&[&self.sent]);
            let failure = entra_errors::explain(&reason, None).unwrap_or_else(|| {
                let cause = format!("Entra answered {}: {reason}", reply.status.as_u16());
                Failure::upstream(cause, "check authority and any proxy, then try again")
            });
            let failure = match likely_mistake(&self.sent) {
                Some(fix) if failure.reason == Reason::WrongSecret => failure.fixed_by(fix),
                _ => failure,
            };
            return Err(match reply.retry() {
                Retry::No => failure,
                retry => failure.retry(retry),
            });
        }
        match reply.json()["expires_in"].as_u64() {
            Some(..=LONGEST_STATED_LIFE) => Ok(reply),
            _ => Err(token_reply::malformed("Entra")),
        }
    }
}

/// Entra's own secrets have none of these forms. The advice never repeats the value.
fn likely_mistake(secret: &Secret) -> Option<&'static str> {
    let text = secret.expose();
    let is_between = |start: &str, end: &str| text.starts_with(start) && text.ends_with(end);
    if is_between("\"", "\"") || is_between("'", "'") {
        Some(
            "remove the quotes around the value, which became part of it; `docker run --env-file` keeps them",
        )
    } else if text.starts_with('$') || is_between("%", "%") || is_between("{{", "}}") {
        Some(
            "define the variable that the value refers to, which was not expanded, and pass it to this step",
        )
    } else {
        None
    }
}

#[async_trait]
impl HttpClient for Transport {
    async fn execute_request(
        &self,
        request: &sdk::Request,
    ) -> azure_core::Result<AsyncRawResponse> {
        let reply = self.post(request).await;
        let reply = reply.map_err(|failure| azure_core::Error::new(ErrorKind::Other, failure))?;
        Ok(AsyncRawResponse::from_bytes(
            reply.status.as_u16().into(),
            Headers::new(),
            reply.body,
        ))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}
