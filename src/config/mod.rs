//! Settings, parsed into types that cannot be wrong.

mod cloud;
mod commands;
mod edit;
mod file;
mod flags;
mod key;
mod layers;
mod mistake;
mod parse;
pub(crate) mod profiles;
mod settings;
mod values;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};
use url::Url;

pub(crate) use cloud::{Cloud, Service};
pub(crate) use file::SettingsFile;
pub(crate) use flags::Flags;
pub(crate) use key::{read_key, read_key_blocking};
use layers::Layers;
pub(crate) use layers::Overruled;
pub(crate) use mistake::Mistake;
pub(crate) use parse::below_home;
pub(crate) use parse::{
    origin as parse_origin, timeout as parse_timeout, variant as parse_variant,
};
pub(crate) use settings::{SETTINGS, Setting, setting};
pub(crate) use values::Settings;

use crate::env::Env;
use crate::model::{Id, ProfileName, Resource};
use crate::vars;

pub(crate) const TOKEN_PATH: &str = "/metadata/identity/oauth2/token";
/// Where a run's providers ask for OIDC assertions.
pub(crate) const ASSERTION_PATH: &str = "/oidc/assertion";
/// The value of `ARM_MSI_ENDPOINT` at the default address. It is the same on every machine.
pub(crate) const STANDARD_TOKEN_URL: &str = "http://127.0.0.1:16925/metadata/identity/oauth2/token";
/// `RUST_LOG` cannot silence events with this target. They say who a run is and why a command failed.
pub(crate) const ALWAYS_LOGGED: &str = "always";

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Platform {
    Auto,
    Azure,
    Other,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, Serialize, Deserialize,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Callers {
    SameUser,
    Loopback,
    Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// How providers get their tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Via {
    Auto,
    /// They call the endpoint, as if it were a managed identity's.
    Endpoint,
    /// They run the stand-in `az`, to which they can name a tenant.
    Cli,
    /// They ask the broker for an assertion, and exchange it themselves.
    Oidc,
}

impl Settings {
    /// Reads flags, variables and the settings file, in that order of rank. `env` must not hold a
    /// broker's exports: see `Env::users_own`. `sources` are the names that `source` may list.
    pub(crate) fn load(
        flags: &Flags,
        env: &Env,
        sources: &[&'static str],
    ) -> Result<Self, Vec<Mistake>> {
        Self::load_from(&SettingsFile::read(flags, env), flags, env, sources)
    }

    /// Like `load`, for a caller that takes many profiles from one file.
    pub(crate) fn load_from(
        file: &SettingsFile,
        flags: &Flags,
        env: &Env,
        sources: &[&'static str],
    ) -> Result<Self, Vec<Mistake>> {
        let layers = Layers::open(flags, env, file, sources);
        let settings = Self::despite_mistakes(&layers, file, flags, env);
        layers.finish().map(|()| settings)
    }

    fn despite_mistakes(
        layers: &Layers<'_>,
        file: &SettingsFile,
        flags: &Flags,
        env: &Env,
    ) -> Self {
        let mut settings = Self::read(layers);
        settings.named_file = flags.config.clone();
        settings.is_profile_new =
            (settings.profile.as_ref()).is_some_and(|it| !file.has_profile(it));
        if let (Some(name), Some(_), None) = (
            &settings.profile,
            &settings.account,
            &settings.az_config_dir,
        ) {
            settings.az_config_dir = profiles::az_folder(name, env);
            if settings.az_config_dir.is_none() {
                layers.reject(
                    setting::account,
                    &format!(
                        "there is no home folder for its sign-in: set {}, or az_config_dir",
                        vars::HOME_HERE
                    ),
                );
            }
        }
        settings.implied_identity = profiles::implied_identity(&settings, layers);
        settings.check_together(layers);
        settings
    }

    /// The settings of one profile, whatever the flags are.
    pub(crate) fn of_profile(
        name: &ProfileName,
        file: &SettingsFile,
        env: &Env,
        sources: &[&'static str],
    ) -> Result<Self, Mistake> {
        let flags = file.flags_for(name);
        Self::load_from(file, &flags, env, sources).map_err(|mut all| all.swap_remove(0))
    }

    /// Like `of_profile`, with a default in place of each mistake. A typo must not hide which sign-in a profile uses.
    pub(crate) fn as_written(
        name: &ProfileName,
        file: &SettingsFile,
        env: &Env,
        sources: &[&'static str],
    ) -> Self {
        let flags = file.flags_for(name);
        Self::despite_mistakes(&Layers::open(&flags, env, file, sources), file, &flags, env)
    }

    /// The values of the identity settings that `flags` or the profile outrank.
    pub(crate) fn overruled(&self, flags: &Flags, env: &Env) -> Vec<Overruled> {
        let identity = profiles::WHO.into_iter().chain([setting::subscription_id]);
        let is_outranked = |setting: &&Setting| {
            let is_sign_in = profiles::SIGN_INS
                .iter()
                .any(|one| one.name == setting.name);
            flags.has(setting)
                || self.profile.is_some()
                || (is_sign_in && flags.has(setting::source))
        };
        let outranked = Vec::from_iter(identity.filter(is_outranked));
        if outranked.is_empty() {
            return Vec::new();
        }
        let file = SettingsFile::read(flags, env);
        let layers = Layers::open(flags, env, &file, &[]);
        outranked
            .into_iter()
            .flat_map(|setting| layers.below_flag(setting))
            .collect()
    }

    /// The settings that name a supplier of OIDC assertions, among those that are given.
    pub(crate) fn assertion_settings(&self) -> impl Iterator<Item = &'static Setting> {
        let given = [
            (setting::oidc_token_file, self.oidc_token_file.is_some()),
            (setting::oidc_command, !self.oidc_command.is_empty()),
            (
                setting::managed_identity_client_id,
                self.managed_identity_client_id.is_some(),
            ),
        ];
        given
            .into_iter()
            .filter_map(|(setting, is_given)| is_given.then_some(setting))
    }

    /// Whether the user has said which tenant a request that cannot name one is for.
    pub(crate) fn chooses_tenant(&self) -> bool {
        self.tenant_id.is_some() || self.subscription_id.is_some() || self.via == Via::Endpoint
    }

    /// Whether they narrow what is served, or record it.
    pub(crate) fn restricts(&self) -> bool {
        !(self.expect_principal.is_empty()
            && self.allow_resources.is_empty()
            && self.allow_tenants.is_empty())
            || self.audit_log.is_some()
    }

    fn check_together(&self, layers: &Layers<'_>) {
        if let [first, second, ..] = Vec::from_iter(self.assertion_settings())[..] {
            layers.reject(
                second,
                &format!(
                    "{} supplies the assertion already: leave one out",
                    first.name
                ),
            );
        }
        if self.key_file.is_none() && !is_loopback(self.listen.ip()) {
            layers.reject(
                setting::listen,
                "an address off loopback needs a key: set key_file, or listen on 127.0.0.1",
            );
        }
        if self.key_file.is_none() && self.callers == Callers::Key {
            layers.reject(setting::callers, "`key` needs a key: set key_file");
        }
        if self
            .imds_url
            .as_ref()
            .is_some_and(|url| self.is_own_url(url))
        {
            layers.reject(
                setting::imds_url,
                "it is the broker's own address, so the broker would ask itself: change one",
            );
        }
    }

    pub(crate) fn imds(&self) -> Url {
        self.imds_url
            .clone()
            .unwrap_or_else(|| parse::known_url(setting::imds_url.default))
    }

    /// Whether a request to `url` would arrive at our own listener.
    pub(crate) fn is_own_url(&self, url: &Url) -> bool {
        url.port_or_known_default() == Some(self.listen.port())
            && url.host_str().is_some_and(is_loopback_host)
    }

    pub(crate) fn resource_of(&self, service: Service) -> Resource {
        service.resource(self.cloud, &self.arm_url, &self.graph_url)
    }

    /// The configured client id, unless it is only another name for our own.
    pub(crate) fn wanted_client(&self) -> Option<&Id> {
        self.client_id
            .as_ref()
            .filter(|id| !self.client_id_aliases.contains(id))
    }

    /// The configured subscription, unless it is given by name.
    pub(crate) fn subscription_guid(&self) -> Option<Id> {
        self.subscription_id.as_ref()?.id().cloned()
    }

    /// The resource whose token shows that the source works: ARM, unless that may not be served.
    pub(crate) fn first_resource(&self) -> Resource {
        let allowed = self.allowed_resources();
        match allowed.first() {
            Some(first) if !allowed.contains(&self.arm_url) => first.clone(),
            _ => self.arm_url.clone(),
        }
    }

    /// What both this broker and the outer ones allow, or else our own list. An empty list allows anything.
    pub(crate) fn allowed_resources(&self) -> Vec<Resource> {
        let (ours, theirs) = (&self.allow_resources, &self.outer.allow_resources);
        let both = Vec::from_iter(ours.iter().filter(|one| theirs.contains(one)).cloned());
        [&both, ours, theirs]
            .into_iter()
            .find(|list| !list.is_empty())
            .cloned()
            .unwrap_or_default()
    }
}

/// The URL at which this machine reaches a listener.
pub(crate) fn base_url(listen: SocketAddr) -> String {
    let ip = match listen.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    format!("http://{}", SocketAddr::new(ip, listen.port()))
}

/// The address behind an `http` URL, if it is on loopback.
pub(crate) fn loopback_address(url: &str) -> Option<SocketAddr> {
    let url = Url::parse(url).ok()?;
    let ip = match url.host()? {
        url::Host::Domain("localhost") => Ipv4Addr::LOCALHOST.into(),
        url::Host::Domain(_) => return None,
        url::Host::Ipv4(ip) => ip.into(),
        url::Host::Ipv6(ip) => ip.into(),
    };
    is_loopback(ip).then_some(SocketAddr::new(ip, url.port_or_known_default()?))
}

pub(crate) fn is_loopback(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

/// `host` is as in a URL: no port, and IPv6 in brackets.
pub(crate) fn is_loopback_host(host: &str) -> bool {
    host == "127.0.0.1"
        || host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
}

#[cfg(test)]
mod tests;
