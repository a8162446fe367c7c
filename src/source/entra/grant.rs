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
use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use url::Url;

use super::explain;
use crate::source::http::Http;
use crate::source::reply;
use crate::token::{Failure, Id, Resource, Secret, Token};

pub enum Proof {
    Secret(Secret),
    Assertion(Secret),
}

pub struct Grant<'a> {
    pub http: &'a Arc<Http>,
    pub authority: &'a Url,
    pub tenant: &'a Id,
    pub client: &'a Id,
}

impl Grant<'_> {
    pub fn token_url(&self) -> String {
        format!("{}{}/oauth2/v2.0/token", self.authority, self.tenant)
    }

    /// The credential is made anew, so that the broker's cache is the only one.
    pub async fn exchange(&self, proof: Proof, resource: &Resource) -> Result<Token, Failure> {
        let (Proof::Secret(sent) | Proof::Assertion(sent)) = &proof;
        let transport = Arc::new(Transport {
            http: Arc::clone(self.http),
            sent: sent.clone(),
            failure: Mutex::default(),
        });
        let granted = async {
            self.credential(proof, &transport)?
                .get_token(&[&resource.scope()], None)
                .await
        }
        .await;
        let token = granted.ok().and_then(|token| {
            Token::new(Secret::new(token.token.secret()), token.expires_on.into())
        });
        token.ok_or_else(|| {
            let kept = transport.failure.lock().take();
            kept.unwrap_or_else(|| {
                Failure::source(
                    "the request to Entra could not be made",
                    "check tenant_id and authority",
                )
            })
        })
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

/// Keeps the real failure, since the SDK loses any error text that holds a JSON escape.
struct Transport {
    http: Arc<Http>,
    sent: Secret,
    failure: Mutex<Option<Failure>>,
}

impl Transport {
    async fn post(&self, form: &sdk::Request) -> Result<String, Failure> {
        let mut request = reqwest::Request::new(reqwest::Method::POST, form.url().clone());
        request.headers_mut().insert(
            CONTENT_TYPE,
            HeaderValue::from_static("application/x-www-form-urlencoded"),
        );
        if let sdk::Body::Bytes(body) = form.body() {
            *request.body_mut() = Some(body.clone().into());
        }
        let reply = self.http.send("Entra", request).await?;
        if !reply.status.is_success() {
            let reason = reply.reason(&[&self.sent]);
            let failure = explain(&reason, "az login").unwrap_or_else(|| {
                let cause = format!("Entra answered {}: {reason}", reply.status.as_u16());
                Failure::source(cause, "check authority and any proxy, then try again")
            });
            return Err(match reply.retry() {
                crate::token::Retry::No => failure,
                retry => failure.retry(retry),
            });
        }
        // The SDK panics on an absurd `expires_in` and takes a missing token as empty, so it gets checked values.
        let now = SystemTime::now();
        let token = reply::token("Entra", &reply.json(), now)?;
        let life = token
            .expires_on
            .duration_since(now)
            .unwrap_or_default()
            .as_secs();
        Ok(
            serde_json::json!({ "access_token": token.secret().expose(), "expires_in": life })
                .to_string(),
        )
    }
}

#[async_trait]
impl HttpClient for Transport {
    async fn execute_request(
        &self,
        request: &sdk::Request,
    ) -> azure_core::Result<AsyncRawResponse> {
        match self.post(request).await {
            Ok(body) => Ok(AsyncRawResponse::from_bytes(
                sdk::StatusCode::Ok,
                Headers::new(),
                body,
            )),
            Err(failure) => {
                *self.failure.lock() = Some(failure);
                Err(ErrorKind::Other.into())
            }
        }
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}
