//! Who may ask. Every check here comes before any work.

use std::borrow::Cow;
use std::net::SocketAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::HeaderValue;

use super::connections::Connection;
use super::key_file::KeyFile;
use crate::config::{Callers, Settings, is_loopback, is_loopback_host};
use crate::os::socket_owner::Owners;
use crate::protocol::{CALLER_HEADER, RUN_HEADER, VERSION_HEADER};

use crate::model::{Code, Failure, Secret};

const HEADERS_LIMIT: usize = 16 * 1024;

pub(crate) struct Admission {
    callers: Callers,
    hosts: Vec<String>,
    pub owners: Owners,
    run_key: Option<Secret>,
    key_file: Option<KeyFile>,
}

/// What admission needs of a request's headers, gathered in one pass.
#[derive(Default)]
pub(crate) struct Presented<'a> {
    size: usize,
    host: Option<&'a HeaderValue>,
    several_hosts: bool,
    relayed: bool,
    metadata: bool,
    identity_header: Option<&'a [u8]>,
    pub bearer: Option<&'a [u8]>,
    basic: Option<&'a [u8]>,
    /// The run that a router says the request is for.
    pub run: Option<&'a [u8]>,
    /// The connection that the router got it on.
    pub relayed_from: Option<&'a [u8]>,
    /// The version of the azbroker that sent it.
    pub version: Option<&'a [u8]>,
}

impl<'a> Presented<'a> {
    pub(crate) fn of(headers: &'a HeaderMap) -> Self {
        let mut presented = Self::default();
        for (name, value) in headers {
            let (name, bytes) = (name.as_str(), value.as_bytes());
            presented.size += name.len() + bytes.len() + 4;
            match name {
                "host" => presented.several_hosts |= presented.host.replace(value).is_some(),
                "metadata" => presented.metadata = bytes.eq_ignore_ascii_case(b"true"),
                "x-identity-header" => presented.identity_header = Some(bytes),
                RUN_HEADER => presented.run = Some(bytes),
                CALLER_HEADER => presented.relayed_from = Some(bytes),
                VERSION_HEADER => presented.version = Some(bytes),
                "authorization" => {
                    presented.bearer = after_scheme(bytes, b"bearer ");
                    presented.basic = after_scheme(bytes, b"basic ");
                }
                "origin" | "forwarded" | "via" | "x-real-ip" => presented.relayed = true,
                other => presented.relayed |= other.starts_with("x-forwarded-"),
            }
        }
        presented
    }

    /// These checks keep out web pages and anything that can be talked into fetching a URL.
    pub(crate) fn check(&self, hosts: &[String]) -> Result<(), Failure> {
        if self.size > HEADERS_LIMIT {
            let cause = format!("the headers are over the limit of {HEADERS_LIMIT} bytes");
            return Err(Failure::new(
                Code::InvalidRequest,
                cause,
                "send fewer or shorter headers",
            ));
        }
        if !self.metadata && self.identity_header.is_none() && self.bearer.is_none() {
            return Err(refuse(
                "the request has no guard header",
                "send `Metadata: true` or X-IDENTITY-HEADER",
            ));
        }
        if self.relayed {
            let cause = "the request has an Origin or forwarding header, so it came through a browser or a proxy";
            return Err(refuse(
                cause,
                "call the broker directly, and add 127.0.0.1 to NO_PROXY",
            ));
        }
        let host = self.host_name();
        let listed = |host: &str| {
            hosts
                .iter()
                .any(|allowed| allowed.eq_ignore_ascii_case(host))
        };
        if !host.is_some_and(|host| is_loopback_host(host) || listed(host)) {
            return Err(refuse(
                "the Host header is not loopback or in allow_hosts",
                "use 127.0.0.1, or add the name to allow_hosts",
            ));
        }
        Ok(())
    }

    fn host_name(&self) -> Option<&str> {
        if self.several_hosts {
            return None;
        }
        self.host?.to_str().ok().map(without_port)
    }

    /// Whether the Host is loopback or that address, as opposed to a name in `allow_hosts`.
    pub(crate) fn names_address(&self, address: SocketAddr) -> bool {
        self.host_name().is_some_and(|host| {
            is_loopback_host(host) || host == without_port(&address.to_string())
        })
    }

    /// Providers cannot send these two, and put a key in their URL.
    pub(crate) fn key_in_header(&self) -> Option<&'a [u8]> {
        self.identity_header.or(self.bearer)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = Cow<'a, [u8]>> {
        // A malformed Basic header counts as a wrong key, not as a missing one.
        let password = self.basic.map(|encoded| {
            let pair = STANDARD.decode(encoded).unwrap_or_default();
            Cow::Owned(
                pair.splitn(2, |byte| *byte == b':')
                    .nth(1)
                    .unwrap_or_default()
                    .to_vec(),
            )
        });
        [
            self.identity_header.map(Cow::Borrowed),
            self.bearer.map(Cow::Borrowed),
            password,
        ]
        .into_iter()
        .flatten()
    }
}

impl Admission {
    pub(crate) fn new(settings: &Settings, run_key: Option<Secret>) -> Result<Self, Failure> {
        let key_file = settings.key_file.clone().map(KeyFile::open).transpose()?;
        // Our own address is a safe Host, because DNS rebinding needs a name.
        let mut hosts = settings.allow_hosts.clone();
        hosts.extend(
            (!settings.listen.ip().is_unspecified())
                .then(|| without_port(&settings.listen.to_string()).to_owned()),
        );
        Ok(Self {
            callers: settings.callers,
            hosts,
            owners: Owners::default(),
            run_key,
            key_file,
        })
    }

    /// Returns the rule that let the caller in. Call `check_headers` first.
    pub(crate) async fn admit(
        &self,
        connection: &Connection,
        presented: &Presented<'_>,
    ) -> Result<Callers, Failure> {
        if self.has_right_key(presented).await? {
            return Ok(Callers::Key);
        }
        match connection.admitted.get() {
            Some(verdict) => verdict.clone()?,
            None => {
                let verdict = Box::pin(self.check_caller(connection)).await;
                connection.admitted.get_or_init(|| verdict).clone()?;
            }
        }
        Ok(self.callers)
    }

    pub(crate) fn check_headers(&self, presented: &Presented<'_>) -> Result<(), Failure> {
        presented.check(&self.hosts)
    }

    /// Returns false when no key is set or none is presented. A wrong key is an error.
    async fn has_right_key(&self, presented: &Presented<'_>) -> Result<bool, Failure> {
        if self.run_key.is_none() && self.key_file.is_none() {
            return Ok(false);
        }
        let mut any = false;
        for offered in presented.keys() {
            let is_right = |key: &Secret| key.matches(&offered);
            if !self.run_key.as_ref().is_some_and(is_right)
                && !self.key_in_file().await?.as_ref().is_some_and(is_right)
            {
                let fix = "use this broker's key: run `azbroker env` again with its key_file, or start the tool under `azbroker exec`";
                return Err(refuse("the key is wrong", fix));
            }
            any = true;
        }
        Ok(any)
    }

    async fn key_in_file(&self) -> Result<Option<Secret>, Failure> {
        match &self.key_file {
            Some(file) => Box::pin(file.key()).await,
            None => Ok(None),
        }
    }

    async fn check_caller(&self, connection: &Connection) -> Result<(), Failure> {
        const OTHERWISE: &str =
            "run as the broker's user, present the key, or set callers to loopback inside a pod";
        match self.callers {
            Callers::Key => Err(refuse(
                "callers is `key`, and no key was presented",
                "present the key from key_file",
            )),
            _ if !is_loopback(connection.peer.ip()) => Err(refuse(
                "the caller is not on loopback, so callers does not cover it",
                "present the key from key_file",
            )),
            Callers::Loopback => Ok(()),
            Callers::SameUser => match self
                .owners
                .peer_is_mine(connection.local, connection.peer)
                .await
            {
                Ok(true) => Ok(()),
                Ok(false) => Err(refuse(
                    "the caller is another user, and callers is same-user",
                    OTHERWISE,
                )),
                Err(error) => Err(refuse(
                    &format!("cannot tell who the caller is ({error}), and callers is same-user"),
                    OTHERWISE,
                )),
            },
        }
    }
}

fn after_scheme<'a>(value: &'a [u8], scheme: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = value.split_at_checked(scheme.len())?;
    start
        .eq_ignore_ascii_case(scheme)
        .then(|| rest.trim_ascii())
}

fn without_port(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => host,
    }
}

fn refuse(cause: &str, fix: &str) -> Failure {
    Failure::new(Code::NotAdmitted, cause, fix)
}
