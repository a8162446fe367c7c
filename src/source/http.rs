//! HTTP out, with a bound on what comes back. Redirects are never followed: requests carry secrets.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{DATE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Request, StatusCode};
use serde_json::Value;

use super::reply::REPLY_LIMIT;
use crate::config::{Env, is_loopback_host};
use crate::os::{files, text};
use crate::token::{Failure, Retry, Secret, without_secrets};

/// In seconds. Entra allows this much in a token's and an assertion's times.
pub const TOLERATED_SKEW: i64 = 300;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: u64 = 300;
const BUNDLE_LIMIT: u64 = 8 * 1024 * 1024;

pub struct Http {
    /// A proxy's URL may hold a password.
    https_proxy: Option<Secret>,
    http_proxy: Option<Secret>,
    no_proxy: Option<String>,
    ca_file: Option<PathBuf>,
    /// By `[proxied][tls]`. Loading the roots takes longer than a whole run on IMDS, so each is built on demand.
    clients: [[OnceLock<Client>; 2]; 2],
    clock_skew: Mutex<Option<i64>>,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Http {
    pub fn new(env: &Env) -> Self {
        let first = |names: &[&str]| env.secret(env.first(names)?);
        Self {
            https_proxy: first(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]),
            http_proxy: first(&["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]),
            no_proxy: env.text("NO_PROXY").or_else(|| env.text("no_proxy")),
            ca_file: env.path("SSL_CERT_FILE"),
            clients: Default::default(),
            clock_skew: Mutex::default(),
        }
    }

    /// Through the user's proxy, unless the host is loopback. `peer` names the service in errors.
    pub async fn send(&self, peer: &str, request: Request) -> Result<Reply, Failure> {
        let proxied = !request.url().host_str().is_some_and(is_loopback_host);
        self.exchange(peer, request, proxied).await
    }

    /// Never through a proxy: for the host's own identity endpoint.
    pub async fn send_direct(&self, peer: &str, request: Request) -> Result<Reply, Failure> {
        self.exchange(peer, request, false).await
    }

    pub fn clock_skew(&self) -> Option<i64> {
        *self.clock_skew.lock()
    }

    async fn exchange(
        &self,
        peer: &str,
        request: Request,
        proxied: bool,
    ) -> Result<Reply, Failure> {
        let client = self.client(proxied, proxied || request.url().scheme() == "https")?;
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
                return Err(Failure::source(
                    format!("{peer} sent a reply over the limit of {REPLY_LIMIT} bytes"),
                    "check its address, and any proxy on the way",
                ));
            }
            body.extend_from_slice(&chunk);
        }
        tracing::trace!(
            "{peer} answered {} with {} bytes",
            response.status(),
            body.len()
        );
        Ok(Reply {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }

    fn client(&self, proxied: bool, tls: bool) -> Result<&Client, Failure> {
        let slot = &self.clients[usize::from(proxied)][usize::from(tls)];
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let mut builder = Client::builder()
            .user_agent(concat!("azbroker/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            // Fetches are rare, and a kept connection is dead after a laptop's sleep.
            .pool_max_idle_per_host(0)
            .no_proxy();
        if proxied {
            builder = self.with_proxies(builder)?;
        }
        builder = if tls {
            builder.tls_certs_merge(self.extra_roots()?)
        } else {
            builder.tls_certs_only([])
        };
        let client = builder.build().map_err(|error| {
            Failure::source(
                format!("cannot set up TLS: {}", root_cause(&error)),
                "install the system's CA certificates, or set SSL_CERT_FILE to a PEM bundle",
            )
        })?;
        Ok(slot.get_or_init(|| client))
    }

    fn with_proxies(&self, builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        let https = self
            .https_proxy
            .as_ref()
            .map(|url| Proxy::https(url.expose()));
        let http = self
            .http_proxy
            .as_ref()
            .map(|url| Proxy::http(url.expose()));
        [https, http]
            .into_iter()
            .flatten()
            .try_fold(builder, |builder, proxy| {
                let proxy = proxy.map_err(|_| {
                    Failure::source(
                        "a proxy variable does not hold a URL",
                        "set HTTPS_PROXY to http://HOST:PORT, or unset it",
                    )
                })?;
                Ok(builder
                    .proxy(proxy.no_proxy(self.no_proxy.as_deref().and_then(NoProxy::from_string))))
            })
    }

    /// On Linux `SSL_CERT_FILE` replaces the system's roots, and elsewhere it is ignored. We trust both.
    fn extra_roots(&self) -> Result<Vec<Certificate>, Failure> {
        let Some(path) = &self.ca_file else {
            return Ok(Vec::new());
        };
        let mut roots = read_bundle(path).map_err(|why| {
            Failure::source(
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

    fn note_clock(&self, peer: &str, headers: &HeaderMap) {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let Some(theirs) = headers
            .get(DATE)
            .and_then(|date| parser.parse_timestamp(date.as_bytes()).ok())
        else {
            return;
        };
        let skew = jiff::Timestamp::now().as_second() - theirs.as_second();
        let is_large = |skew: i64| skew.abs() > TOLERATED_SKEW;
        let known = self.clock_skew.lock().replace(skew).is_some_and(is_large);
        if is_large(skew) && !known {
            let side = if skew > 0 { "ahead of" } else { "behind" };
            tracing::warn!(
                "clock skew: this machine is {} minutes {side} {peer}; set its clock",
                skew.abs() / 60
            );
        }
    }
}

impl Reply {
    pub fn json(&self) -> Value {
        super::reply::json(&self.body)
    }

    /// The service's own reason, from any of the shapes that Azure and CI services use.
    pub fn reason(&self, sent: &[&Secret]) -> String {
        let json = self.json();
        let fields = ["/error_description", "/message", "/error/message", "/error"];
        match fields
            .iter()
            .find_map(|field| json.pointer(field)?.as_str())
        {
            Some(reason) => without_secrets(reason, sent),
            None => "no reason given".into(),
        }
    }

    /// Throttling and server faults pass. The rest are the request's own.
    pub fn retry(&self) -> Retry {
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
pub fn secret_header(prefix: &str, secret: &Secret, origin: &str) -> Result<HeaderValue, Failure> {
    let mut value =
        HeaderValue::try_from(format!("{prefix}{}", secret.expose())).map_err(|_| {
            Failure::source(
                format!("{origin} holds characters that no header can carry"),
                "check its value",
            )
        })?;
    value.set_sensitive(true);
    Ok(value)
}

fn read_bundle(path: &Path) -> Result<Vec<Certificate>, String> {
    let pem = text::read(path, BUNDLE_LIMIT).map_err(|error| error.to_string())?;
    Certificate::from_pem_bundle(pem.as_bytes())
        .ok()
        .filter(|roots| !roots.is_empty())
        .ok_or_else(|| "it holds no PEM certificate".into())
}

fn transport_failure(peer: &str, error: reqwest::Error) -> Failure {
    let cause = root_cause(&error.without_url());
    if cause.contains("peer certificate") {
        return Failure::source(
            format!("{peer}'s TLS certificate is not trusted ({cause})"),
            "if a proxy inspects TLS, set SSL_CERT_FILE to its CA certificate; otherwise check the address and the clock",
        );
    }
    Failure::source(
        format!("{peer} did not answer ({cause})"),
        "check the network and any proxy, then try again",
    )
    .passing()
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
        let roots = Http::new(&[("SSL_CERT_FILE", own)].into_iter().collect())
            .extra_roots()
            .unwrap();
        let system =
            files::system_ca_bundle().map_or(0, |bundle| read_bundle(bundle).unwrap().len());
        assert_eq!(roots.len(), 1 + system);
    }
}
