//! HTTP out, with a bound on what comes back. Redirects are never followed: requests carry secrets.

use std::error::Error;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{CONTENT_TYPE, DATE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Certificate, Client, ClientBuilder, Method, NoProxy, Proxy, Request, StatusCode};
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::token_reply::{self, REPLY_LIMIT};
use crate::config::is_loopback_host;
use crate::env::Env;
use crate::model::{Failure, Reason, Retry, Secret, without_secrets};
use crate::os::{blocking, files, text};
use crate::vars;

/// Entra allows this many seconds of error in the times of a token or an assertion.
const TOLERATED_SKEW: i64 = 300;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: u64 = 300;
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
const BUNDLE_LIMIT: u64 = 8 * 1024 * 1024;

pub(crate) struct Http {
    env: Env,
    /// The clients are indexed by `[proxied][tls]`. Each is built on demand, because loading the TLS roots
    /// takes longer than a whole run on IMDS.
    clients: [[OnceCell<Client>; 2]; 2],
    clock_skew: Mutex<Option<ClockSkew>>,
}

/// How many seconds our clock is ahead of Azure's, where that is more than Entra allows.
#[derive(Clone, Copy)]
pub(crate) struct ClockSkew(i64);

impl fmt::Display for ClockSkew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = if self.0 > 0 { "ahead of" } else { "behind" };
        let minutes = (self.0.abs() + 30) / 60;
        write!(
            f,
            "clock skew: this machine is {minutes} minutes {side} Azure"
        )
    }
}

pub(crate) struct UpstreamReply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// A POST whose body will be a URL-encoded form.
pub(crate) fn form_post(url: Url) -> Request {
    let mut request = Request::new(Method::POST, url);
    request.headers_mut().insert(
        CONTENT_TYPE,
        HeaderValue::from_static("application/x-www-form-urlencoded"),
    );
    request
}

impl Http {
    pub(crate) fn new(env: &Env) -> Self {
        Self {
            env: env.clone(),
            clients: Default::default(),
            clock_skew: Mutex::default(),
        }
    }

    /// Sends through the user's proxy, unless the host is loopback. `peer` names the service in errors.
    pub(crate) async fn send(
        &self,
        peer: &str,
        request: Request,
    ) -> Result<UpstreamReply, Failure> {
        let proxied = !request.url().host_str().is_some_and(is_loopback_host);
        self.exchange(peer, request, proxied).await
    }

    /// Sends with no proxy, as the host's own identity endpoint needs.
    pub(crate) async fn send_direct(
        &self,
        peer: &str,
        request: Request,
    ) -> Result<UpstreamReply, Failure> {
        self.exchange(peer, request, false).await
    }

    pub(crate) fn clock_skew(&self) -> Option<ClockSkew> {
        *self.clock_skew.lock()
    }

    async fn exchange(
        &self,
        peer: &str,
        request: Request,
        proxied: bool,
    ) -> Result<UpstreamReply, Failure> {
        let tls = proxied || request.url().scheme() == "https";
        let slot = &self.clients[usize::from(proxied)][usize::from(tls)];
        let client = slot.get_or_try_init(|| self.client(proxied, tls)).await?;
        let mut response = client
            .execute(request)
            .await
            .map_err(|error| transport_failure(peer, error))?;
        self.note_clock(peer, response.headers());
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| transport_failure(peer, error))?
        {
            if body.len() + chunk.len() > REPLY_LIMIT {
                return Err(Failure::upstream(
                    format!("{peer} sent a reply over the limit of {REPLY_LIMIT} bytes"),
                    "check its address, and any proxy on the way",
                ));
            }
            body.extend_from_slice(&chunk);
        }
        let (status, bytes) = (response.status(), body.len());
        tracing::trace!(peer, %status, bytes, "{peer} answered {status} with {bytes} bytes");
        Ok(UpstreamReply {
            status,
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }

    async fn client(&self, proxied: bool, tls: bool) -> Result<Client, Failure> {
        let mut builder = Client::builder()
            .user_agent(concat!("azbroker/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .dns_resolver(BoundedResolver)
            // Fetches are rare, and a kept connection is dead after a laptop's sleep.
            .pool_max_idle_per_host(0)
            .no_proxy();
        if proxied {
            builder = self.with_proxies(builder)?;
        }
        let built = if tls {
            let ca_file = self.env.path(vars::SSL_CERT_FILE);
            let subject = ca_file
                .clone()
                .unwrap_or("the system's CA certificates".into());
            let build = move |_: &Path| -> Result<_, Failure> {
                Ok(builder
                    .tls_certs_merge(extra_roots(ca_file.as_deref())?)
                    .build())
            };
            blocking::run(&subject, build).await??
        } else {
            builder.tls_certs_only([]).build()
        };
        built.map_err(|error| {
            Failure::system(
                format!("cannot set up TLS: {}", root_cause(&error)),
                "install the system's CA certificates, or set SSL_CERT_FILE to a PEM bundle",
            )
        })
    }

    fn with_proxies(&self, builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        let first = |names: &[&str]| self.env.text(self.env.first(names.iter().copied())?);
        let for_all = || first(&[vars::ALL_PROXY, vars::ALL_PROXY_LOWER]);
        let https = first(&[vars::HTTPS_PROXY, vars::HTTPS_PROXY_LOWER]).or_else(for_all);
        let http = first(&[vars::HTTP_PROXY, vars::HTTP_PROXY_LOWER]).or_else(for_all);
        let spared = first(&[vars::NO_PROXY, vars::NO_PROXY_LOWER]);
        // reqwest ignores a proxy whose scheme it does not know, and would connect directly.
        let is_unknown = |url: &String| {
            url.split_once("://")
                .is_some_and(|(scheme, _)| !PROXY_SCHEMES.contains(&&*scheme.to_lowercase()))
        };
        if [&https, &http].into_iter().flatten().any(is_unknown) {
            return Err(unusable_proxy());
        }
        let mut proxies = [https.map(Proxy::https), http.map(Proxy::http)]
            .into_iter()
            .flatten();
        proxies.try_fold(builder, |builder, proxy| {
            // The error is dropped, because it may repeat a password in the URL.
            let proxy = proxy.map_err(|_| unusable_proxy())?;
            Ok(builder.proxy(proxy.no_proxy(spared.as_deref().and_then(NoProxy::from_string))))
        })
    }

    fn note_clock(&self, peer: &str, headers: &HeaderMap) {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let Some(theirs) = headers
            .get(DATE)
            .and_then(|date| parser.parse_timestamp(date.as_bytes()).ok())
        else {
            return;
        };
        let seconds = jiff::Timestamp::now().as_second() - theirs.as_second();
        let skew = (seconds.abs() > TOLERATED_SKEW).then_some(ClockSkew(seconds));
        let before = std::mem::replace(&mut *self.clock_skew.lock(), skew);
        if let (None, Some(skew)) = (before, skew) {
            tracing::warn!(
                peer,
                seconds,
                "{skew}, by the clock of {peer}; set its clock"
            );
        }
    }
}

fn unusable_proxy() -> Failure {
    Failure::upstream(
        "a proxy variable does not hold a URL of a proxy",
        format!(
            "set HTTPS_PROXY to SCHEME://HOST:PORT with one of the schemes {}, or unset it",
            PROXY_SCHEMES.join(", ")
        ),
    )
}

/// reqwest's own resolver leaves a thread behind for each look-up that stalls.
struct BoundedResolver;

impl Resolve for BoundedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            Ok(Box::new(blocking::resolve(name.as_str()).await?.into_iter()) as Addrs)
        })
    }
}

impl UpstreamReply {
    pub(crate) fn json(&self) -> Value {
        token_reply::json(&self.body)
    }

    /// The service's own reason, from any of the shapes that Azure and CI services use.
    pub(crate) fn reason(&self, sent: &[&Secret]) -> String {
        let json = self.json();
        let fields = [
            "/error_description",
            "/message",
            "/error/message",
            "/errors/0/message",
            "/error",
        ];
        match fields
            .iter()
            .find_map(|field| json.pointer(field)?.as_str())
        {
            Some(reason) => without_secrets(reason, sent),
            None => "no reason given".into(),
        }
    }

    /// Throttling and server errors are transient. Any other status would come again.
    pub(crate) fn retry(&self) -> Retry {
        if !matches!(self.status.as_u16(), 408 | 429 | 500..=599) {
            return Retry::No;
        }
        let seconds = self
            .headers
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        Retry::After(Duration::from_secs(
            seconds.unwrap_or(0).min(LONGEST_RETRY_AFTER),
        ))
    }
}

/// A header value that holds a secret. `origin` says where the secret came from.
pub(crate) fn secret_header(
    prefix: &str,
    secret: &Secret,
    origin: &str,
) -> Result<HeaderValue, Failure> {
    let mut value =
        HeaderValue::try_from(format!("{prefix}{}", secret.expose())).map_err(|_| {
            Failure::upstream(
                format!("{origin} holds characters that no header can carry"),
                "check its value",
            )
        })?;
    value.set_sensitive(true);
    Ok(value)
}

/// On Linux `SSL_CERT_FILE` replaces the system's roots, and elsewhere it is ignored. We trust both.
fn extra_roots(ca_file: Option<&Path>) -> Result<Vec<Certificate>, Failure> {
    let Some(path) = ca_file else {
        return Ok(Vec::new());
    };
    let mut roots = read_bundle(path).map_err(|why| {
        Failure::upstream(
            format!("cannot use SSL_CERT_FILE ({}): {why}", path.display()),
            "point it at a PEM bundle of CA certificates, or unset it",
        )
    })?;
    roots.extend(
        files::system_ca_bundle()
            .and_then(|system| read_bundle(system).ok())
            .unwrap_or_default(),
    );
    Ok(roots)
}

fn read_bundle(path: &Path) -> Result<Vec<Certificate>, String> {
    let pem = text::read(path, BUNDLE_LIMIT).map_err(|error| error.to_string())?;
    Certificate::from_pem_bundle(pem.as_bytes())
        .ok()
        .filter(|roots| !roots.is_empty())
        .ok_or_else(|| "it holds no PEM certificate".into())
}

fn transport_failure(peer: &str, error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let cause = root_cause(&error);
    if let Some(rustls::Error::InvalidCertificate(_)) = find_cause(&error) {
        return Failure::upstream(
            format!("{peer}'s TLS certificate is not trusted ({cause})"),
            "if a proxy inspects TLS, set SSL_CERT_FILE to its CA certificate; otherwise check the address and the clock",
        ).because(Reason::ClockSuspect);
    }
    Failure::upstream(
        format!("{peer} did not answer ({cause})"),
        "check the network and any proxy, then try again",
    )
    .transient()
}

/// The first error of type `T` in the chain of causes.
pub(crate) fn find_cause<'a, T: Error + 'static>(
    error: &'a (dyn Error + 'static),
) -> Option<&'a T> {
    // `io::Error::source` skips the error that it wraps.
    let deeper = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => Some(wrapper.get_ref()? as &(dyn Error + 'static)),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), deeper).find_map(|error| error.downcast_ref())
}

fn root_cause(mut error: &dyn Error) -> String {
    while let Some(deeper) = error.source() {
        error = deeper;
    }
    without_secrets(&error.to_string(), &[])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ssl_cert_file_adds_to_the_systems_roots() {
        let own = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/fixtures/certificates/client.crt"
        );
        let roots = extra_roots(Some(own.as_ref())).unwrap();
        let system =
            files::system_ca_bundle().map_or(0, |bundle| read_bundle(bundle).unwrap().len());
        assert_eq!(roots.len(), 1 + system);
    }
}
