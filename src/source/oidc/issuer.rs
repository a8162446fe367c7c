//! The CI services that issue OIDC assertions: GitHub Actions and Azure Pipelines.

use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request};
use url::Url;

use crate::config::Settings;
use crate::env::Env;
use crate::model::{Failure, Id, Retry, Secret};
use crate::upstream::http::{Http, secret_header};
use crate::vars;

const CONNECTION: &[&str] = &[
    vars::ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID,
    vars::ARM_OIDC_AZURE_SERVICE_CONNECTION_ID,
    vars::AZURESUBSCRIPTION_SERVICE_CONNECTION_ID,
];

pub(crate) struct Issuer {
    name: &'static str,
    method: Method,
    url: Url,
    bearer: Secret,
    field: &'static str,
    fix: &'static str,
}

impl Issuer {
    /// Fails when a CI service is announced but only half set up.
    pub(crate) fn find(env: &Env, settings: &Settings) -> Result<Option<Self>, Failure> {
        let value = |names: &[&str]| env.text(env.first(names.iter().copied())?);
        let connection = value(CONNECTION);
        let (url, bearer) = match connection {
            Some(_) => (vars::SYSTEM_OIDCREQUESTURI, vars::SYSTEM_ACCESSTOKEN),
            None => (
                vars::ACTIONS_ID_TOKEN_REQUEST_URL,
                vars::ACTIONS_ID_TOKEN_REQUEST_TOKEN,
            ),
        };
        let Some(url_variable) = env.first([vars::ARM_OIDC_REQUEST_URL, url]) else {
            return Ok(None);
        };
        let mut url = value(&[url_variable])
            .and_then(|text| Url::parse(&text).ok())
            .ok_or_else(|| {
                Failure::upstream(
                    format!("{url_variable} is not a URL"),
                    "correct it, or unset it",
                )
            })?;
        let bearer = value(&[vars::ARM_OIDC_REQUEST_TOKEN, bearer])
            .map(Secret::new)
            .ok_or_else(|| {
                Failure::upstream(
                    format!(
                        "{url_variable} is set, but neither {bearer} nor ARM_OIDC_REQUEST_TOKEN is"
                    ),
                    format!("pass {bearer} to this step"),
                )
            })?;
        Ok(Some(match connection {
            Some(connection) => {
                default_parameter(&mut url, "api-version", "7.1");
                set_parameter(&mut url, "serviceConnectionId", &connection);
                let fix = "check the service connection's id, and that this job uses it in a task";
                Self {
                    name: "Azure Pipelines",
                    method: Method::POST,
                    url,
                    bearer,
                    field: "oidcToken",
                    fix,
                }
            }
            None => {
                let audience = &settings.oidc_audience;
                if *audience == settings.cloud.oidc_audience() {
                    default_parameter(&mut url, "audience", audience.as_str())
                } else {
                    set_parameter(&mut url, "audience", audience.as_str())
                }
                let fix = "give the job `permissions: id-token: write`";
                Self {
                    name: "GitHub Actions",
                    method: Method::GET,
                    url,
                    bearer,
                    field: "value",
                    fix,
                }
            }
        }))
    }

    /// A provider may name another service connection than the job's.
    pub(crate) async fn issue(
        &self,
        http: &Http,
        connection: Option<&Id>,
    ) -> Result<Secret, Failure> {
        let mut request = Request::new(self.method.clone(), self.url.clone());
        if let (Some(connection), &Method::POST) = (connection, &self.method) {
            set_parameter(
                request.url_mut(),
                "serviceConnectionId",
                connection.as_str(),
            );
        }
        let headers = request.headers_mut();
        headers.insert(
            AUTHORIZATION,
            secret_header("Bearer ", &self.bearer, "the OIDC request token")?,
        );
        if self.method == Method::POST {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
            // Without this header, a bad token gets a sign-in page in place of a 401.
            headers.insert(
                "X-TFS-FedAuthRedirect",
                HeaderValue::from_static("Suppress"),
            );
        }
        let reply = http.send(self.name, request).await?;
        if !reply.status.is_success() {
            let cause = format!(
                "{} answered {}: {}",
                self.name,
                reply.status.as_u16(),
                reply.reason(&[&self.bearer])
            );
            let fix = if reply.retry() == Retry::No {
                self.fix
            } else {
                "try again shortly"
            };
            return Err(Failure::upstream(cause, fix).retry(reply.retry()));
        }
        let assertion = reply.json()[self.field]
            .as_str()
            .filter(|text| !text.is_empty())
            .map(Secret::new);
        assertion.ok_or_else(|| {
            Failure::upstream(
                format!(
                    "{} answered, but not with a well-formed assertion",
                    self.name
                ),
                self.fix,
            )
        })
    }
}

/// A value that the user wrote into the URL stays, as in Azure's Go libraries.
fn default_parameter(url: &mut Url, name: &str, value: &str) {
    if !url
        .query_pairs()
        .any(|(key, given)| key == name && !given.is_empty())
    {
        set_parameter(url, name, value);
    }
}

fn set_parameter(url: &mut Url, name: &str, value: &str) {
    let others: Vec<(String, String)> = url
        .query_pairs()
        .into_owned()
        .filter(|(key, _)| key != name)
        .collect();
    url.query_pairs_mut()
        .clear()
        .extend_pairs(others)
        .append_pair(name, value);
}
