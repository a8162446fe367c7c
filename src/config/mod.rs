//! Settings, parsed into types that cannot be wrong.

mod allow;
mod cloud;
mod env;
mod key;
mod layers;
mod parse;
mod table;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use url::Url;

pub use allow::Allowed;
pub use cloud::Cloud;
pub use env::{EXPORTED, Env, REMOVED, export_mark};
pub use key::read_key;
use layers::Layers;
pub use layers::{Flags, Mistake};
pub use parse::{origin as parse_origin, timeout as parse_timeout};
pub use table::{SETTINGS, Setting};

use crate::token::{Id, Resource, SourceName};

pub const TOKEN_PATH: &str = "/metadata/identity/oauth2/token";
/// `ARM_MSI_ENDPOINT` at the default address: the same on every machine, so harmless in state.
pub const STANDARD_TOKEN_URL: &str = "http://127.0.0.1:16925/metadata/identity/oauth2/token";
/// The log target of what `RUST_LOG` cannot silence: who a run is, and why a command failed.
pub const ALWAYS_LOGGED: &str = "always";
const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 16925);
const DEFAULT_IMDS: &str = "http://169.254.169.254";

/// What `table::SETTINGS` describes.
#[derive(Clone, Debug)]
pub struct Settings {
    pub listen: SocketAddr,
    /// `None` is `auto`.
    pub sources: Option<Vec<SourceName>>,
    pub request_timeout: Duration,
    pub probe_timeout: Duration,
    pub platform: Platform,
    pub imds_url: Option<Url>,
    pub cloud: Cloud,
    pub authority: Url,
    pub arm: Resource,
    pub graph: Resource,
    pub oidc_audience: Resource,
    pub tenant_id: Option<Id>,
    pub subscription_id: Option<Id>,
    pub client_id: Option<Id>,
    pub client_id_aliases: Vec<Id>,
    pub expect_principal: Vec<Id>,
    pub callers: Callers,
    pub key_file: Option<PathBuf>,
    pub allow_hosts: Vec<String>,
    pub allowed: Allowed,
    pub audit_log: Option<PathBuf>,
    pub log_format: LogFormat,
    pub shutdown_delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Auto,
    Azure,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    SameUser,
    Loopback,
    Key,
}

impl Callers {
    pub fn parse(text: &str) -> Result<Self, String> {
        parse::choice(
            text,
            &[Self::SameUser, Self::Loopback, Self::Key].map(|mode| (mode.as_str(), mode)),
        )
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::SameUser => "same-user",
            Self::Loopback => "loopback",
            Self::Key => "key",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl Settings {
    /// Reads flags, variables and the settings file, in that order of rank. `env` must not hold a
    /// broker's exports: see `Env::users_own`.
    pub fn load(flags: &Flags, env: &Env) -> Result<Self, Vec<Mistake>> {
        let mut layers = Layers::open(flags, env);
        let authority = layers.one("authority", parse::https_origin);
        let cloud = layers
            .one("cloud", Cloud::parse)
            .or_else(|| Cloud::of_authority(authority.as_ref()?))
            .unwrap_or(Cloud::PUBLIC);
        let arm = layers
            .one("arm_url", parse::https_resource)
            .unwrap_or_else(|| cloud.arm());
        let platforms = [
            ("auto", Platform::Auto),
            ("azure", Platform::Azure),
            ("other", Platform::Other),
        ];
        let log_formats = [("text", LogFormat::Text), ("json", LogFormat::Json)];
        let settings = Self {
            listen: layers
                .one("listen", parse::address)
                .unwrap_or(DEFAULT_LISTEN),
            sources: layers.whole_list("source", parse::sources).flatten(),
            request_timeout: layers
                .one("request_timeout", parse::timeout)
                .unwrap_or(Duration::from_secs(15)),
            probe_timeout: layers
                .one("probe_timeout", parse::timeout)
                .unwrap_or(Duration::from_millis(500)),
            platform: layers
                .one("platform", |text| parse::choice(text, &platforms))
                .unwrap_or(Platform::Auto),
            imds_url: layers.one("imds_url", parse::origin),
            authority: authority.unwrap_or_else(|| cloud.authority()),
            graph: layers
                .one("graph_url", parse::https_resource)
                .unwrap_or_else(|| cloud.graph()),
            oidc_audience: layers
                .one("oidc_audience", parse::resource)
                .unwrap_or_else(|| cloud.oidc_audience()),
            tenant_id: layers.one("tenant_id", parse::id),
            subscription_id: layers.one("subscription_id", parse::id),
            client_id: layers
                .one("client_id", parse::id)
                .or_else(|| layers.in_file("ARM_CLIENT_ID_FILE_PATH", parse::id)),
            client_id_aliases: layers.list("client_id_aliases", parse::id),
            expect_principal: layers.list("expect_principal", parse::id),
            callers: layers
                .one("callers", Callers::parse)
                .unwrap_or(Callers::SameUser),
            key_file: layers.path("key_file"),
            allow_hosts: layers.list("allow_hosts", parse::host),
            allowed: Allowed::new(
                layers.list("allow_resources", parse::resource),
                layers.list("allow_tenants", parse::id),
                cloud.arm_spellings(&arm),
            ),
            audit_log: layers.path("audit_log"),
            log_format: layers
                .one("log_format", |text| parse::choice(text, &log_formats))
                .unwrap_or(LogFormat::Text),
            shutdown_delay: layers
                .one("shutdown_delay", parse::duration)
                .unwrap_or_default(),
            arm,
            cloud,
        };
        settings.check_together(&mut layers);
        layers.finish().map(|()| settings)
    }

    fn check_together(&self, layers: &mut Layers<'_>) {
        if self.key_file.is_none() && !is_loopback(self.listen.ip()) {
            layers.reject(
                "listen",
                "an address off loopback needs a key: set key_file, or listen on 127.0.0.1",
            );
        }
        if self.key_file.is_none() && self.callers == Callers::Key {
            layers.reject("callers", "`key` needs a key: set key_file");
        }
        if self
            .imds_url
            .as_ref()
            .is_some_and(|url| self.is_own_url(url))
        {
            layers.reject(
                "imds_url",
                "it is the broker's own address, so the broker would ask itself: change one",
            );
        }
    }

    pub fn imds(&self) -> Url {
        self.imds_url
            .clone()
            .unwrap_or_else(|| parse::known_url(DEFAULT_IMDS))
    }

    /// Whether a request to `url` would arrive at our own listener.
    pub fn is_own_url(&self, url: &Url) -> bool {
        url.port_or_known_default() == Some(self.listen.port())
            && url.host_str().is_some_and(is_loopback_host)
    }

    /// The resource whose token shows that the source works: ARM, unless that may not be served.
    pub fn first_resource(&self) -> Resource {
        self.allowed.first_resource(&self.arm)
    }
}

/// The URL at which this machine reaches a listener.
pub fn base_url(listen: SocketAddr) -> String {
    let ip = match listen.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    format!("http://{}", SocketAddr::new(ip, listen.port()))
}

pub fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

/// `host` is as in a URL: no port, and IPv6 in brackets.
pub fn is_loopback_host(host: &str) -> bool {
    host == "127.0.0.1"
        || host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
}

#[cfg(test)]
mod tests;
