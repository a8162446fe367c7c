//! The request that each kind of host takes for its managed identity, and what its refusals mean.

use std::time::{Duration, SystemTime};

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, Request};
use url::Url;

use super::arc;
use crate::config::Settings;
use crate::env::Env;
use crate::model::{Code, Failure, Reason, Resource, Retry, Secret, Selector, Token};
use crate::source::credential::refuse_if_removed;
use crate::upstream::http::{Http, UpstreamReply, form_post, secret_header};
use crate::upstream::{entra_errors, token_reply};
use crate::vars;

pub(crate) struct Host {
    pub protocol: Protocol,
    url: Url,
}

pub(crate) enum Protocol {
    Imds,
    /// App Service's protocol, which Functions and Container Apps speak too.
    AppService(Secret),
    /// App Service's first protocol, which Azure Machine Learning still speaks.
    Version2017(Secret),
    Arc,
    CloudShell,
}

impl Host {
    pub(crate) fn imds(settings: &Settings) -> Self {
        let mut url = settings.imds();
        url.set_path(crate::config::TOKEN_PATH);
        Self {
            protocol: Protocol::Imds,
            url,
        }
    }

    /// The host that the variables announce, if any, in the order of Azure's own SDKs.
    pub(crate) fn announced(env: &Env, settings: &Settings) -> Result<Option<Self>, Failure> {
        const ENDPOINTS: [&str; 2] = [vars::IDENTITY_ENDPOINT, vars::MSI_ENDPOINT];
        let Some(variable) = env.first(ENDPOINTS) else {
            return refuse_if_removed(env, ENDPOINTS).map(|()| None);
        };
        let url = env.text(variable).and_then(|text| Url::parse(&text).ok());
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Failure::upstream(
                    format!("{variable} is not an http URL"),
                    "correct it, or unset it",
                )
            })?;
        // A job and its sidecar may share one set of variables, which then name this very broker.
        if settings.is_own_url(&url) {
            return Ok(None);
        }
        let protocol = match (
            env.text(vars::IDENTITY_ENDPOINT),
            env.secret(vars::IDENTITY_HEADER),
            env.secret(vars::MSI_SECRET),
        ) {
            (None, _, Some(secret)) => Protocol::Version2017(secret),
            (None, _, None) => Protocol::CloudShell,
            _ if env.text(vars::IDENTITY_SERVER_THUMBPRINT).is_some() => {
                return Err(Failure::upstream(
                    "Service Fabric's identity endpoint is not supported",
                    "use a service principal",
                ));
            }
            (_, Some(header), _) => Protocol::AppService(header),
            _ if env.text(vars::IMDS_ENDPOINT).is_some() => Protocol::Arc,
            _ => {
                return Err(Failure::upstream(
                    "IDENTITY_ENDPOINT is set, but neither IDENTITY_HEADER nor IMDS_ENDPOINT is",
                    "pass on both of the host's variables, or unset IDENTITY_ENDPOINT",
                ));
            }
        };
        Ok(Some(Self { protocol, url }))
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.protocol {
            Protocol::Imds => "IMDS",
            Protocol::AppService(_) | Protocol::Version2017(_) => "the host's identity endpoint",
            Protocol::Arc => "the Arc agent",
            Protocol::CloudShell => "Cloud Shell",
        }
    }

    pub(crate) async fn token(
        &self,
        http: &Http,
        env: &Env,
        resource: &Resource,
        selector: Option<&Selector>,
    ) -> Result<Token, Failure> {
        let mut reply = http
            .send_direct(self.name(), self.request(resource, selector)?)
            .await?;
        let mut key = match &self.protocol {
            Protocol::AppService(secret) | Protocol::Version2017(secret) => Some(secret.clone()),
            _ => None,
        };
        if matches!(self.protocol, Protocol::Arc) && reply.status == 401 {
            let answer = arc::answer_challenge(&reply.headers, &arc::key_folder(env)).await?;
            let mut request = self.request(resource, selector)?;
            request.headers_mut().insert(
                AUTHORIZATION,
                secret_header("Basic ", &answer, "Arc's key file")?,
            );
            reply = http.send_direct(self.name(), request).await?;
            key = Some(answer);
        }
        if !reply.status.is_success() {
            return Err(self.refusal(&reply, key.as_ref(), selector));
        }
        let json = reply.json();
        let token = token_reply::token(self.name(), &json, SystemTime::now())?;
        if let (Protocol::Arc, Some(selector)) = (&self.protocol, selector) {
            arc::check_selector_was_honoured(&json, &token, selector)?;
        }
        Ok(token)
    }

    fn request(
        &self,
        resource: &Resource,
        selector: Option<&Selector>,
    ) -> Result<Request, Failure> {
        let mut request = Request::new(Method::GET, self.url.clone());
        let headers = request.headers_mut();
        headers.insert("Metadata", HeaderValue::from_static("true"));
        let (version, [client, object, arm_path]) = match &self.protocol {
            Protocol::Imds => ("2018-02-01", ["client_id", "object_id", "msi_res_id"]),
            Protocol::Arc => ("2020-06-01", ["client_id", "object_id", "msi_res_id"]),
            Protocol::AppService(header) => {
                headers.insert(
                    "X-IDENTITY-HEADER",
                    secret_header("", header, vars::IDENTITY_HEADER)?,
                );
                ("2019-08-01", ["client_id", "object_id", "mi_res_id"])
            }
            Protocol::Version2017(secret) => {
                headers.insert("secret", secret_header("", secret, vars::MSI_SECRET)?);
                ("2017-09-01", ["clientid", "object_id", "mi_res_id"])
            }
            Protocol::CloudShell => {
                let form = form_urlencoded::Serializer::new(String::new())
                    .append_pair("resource", resource.as_str())
                    .finish();
                let mut post = form_post(self.url.clone());
                post.headers_mut().extend(std::mem::take(headers));
                *post.body_mut() = Some(form.into());
                return Ok(post);
            }
        };
        let selector = selector.map(|selector| match selector {
            Selector::Client(_) => (client, selector.value()),
            Selector::Object(_) => (object, selector.value()),
            Selector::ArmPath(_) => (arm_path, selector.value()),
        });
        let pairs = [("api-version", version), ("resource", resource.as_str())];
        request
            .url_mut()
            .query_pairs_mut()
            .extend_pairs(pairs.into_iter().chain(selector));
        Ok(request)
    }

    fn refusal(
        &self,
        reply: &UpstreamReply,
        key: Option<&Secret>,
        selector: Option<&Selector>,
    ) -> Failure {
        let (host, status) = (self.name(), reply.status.as_u16());
        let reason = reply.reason(key.as_slice());
        let says = |words: &[&str]| {
            status == 400
                && words
                    .iter()
                    .any(|word| reason.to_lowercase().contains(word))
        };
        if selector.is_none() && says(&["multiple user assigned identities"]) {
            let cause = format!("{host} has several identities, and none was named");
            return Failure::upstream(cause, "set client_id (ARM_CLIENT_ID) to the one to use")
                .because(Reason::NeedsSelector);
        }
        if says(&[
            "identity not found",
            "identity_not_found",
            "no managed identity",
            "no msi found",
            "unable to load the proper managed identity",
            "no user assigned",
        ]) {
            return match selector {
                Some(selector) => Failure::new(
                    Code::WrongIdentity,
                    format!("{host} has no identity with the {selector} ({reason})"),
                    "assign that identity to this host, correct the id, or add it to client_id_aliases",
                ),
                None => Failure::new(
                    Code::NoCredential,
                    format!("{host} has no identity ({reason})"),
                    "assign a managed identity to this host, or set client_id to a user-assigned one",
                ),
            };
        }
        if let Some(failure) = entra_errors::explain(&reason, None) {
            // App Service reports a bad resource as a 500.
            return match reply.retry() {
                retry @ Retry::After(_) if status != 500 => failure.retry(retry),
                _ => failure,
            };
        }
        if let (Protocol::Imds, 410) = (&self.protocol, status) {
            let cause = "IMDS answered 410, which means that it is being updated";
            return Failure::upstream(cause, "try again; an update takes up to 70 s")
                .because(Reason::HostUpdating)
                .transient();
        }
        let retry = match (&self.protocol, status, reply.retry()) {
            // IMDS answers 404 in the first moments of an update.
            (Protocol::Imds, 404, _) => Retry::After(Duration::ZERO),
            (Protocol::Imds, 500.., Retry::After(pause)) => {
                Retry::After(pause.max(Duration::from_secs(1)))
            }
            (_, _, retry) => retry,
        };
        let fix = if retry == Retry::No {
            "check the resource and the host's managed identity"
        } else {
            "try again shortly"
        };
        Failure::upstream(format!("{host} answered {status}: {reason}"), fix).retry(retry)
    }
}
