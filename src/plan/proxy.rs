//! Keeps requests to the broker, and so its key, away from proxies.

use url::Url;

use super::Draft;
use crate::config::is_loopback_host;
use crate::env::Env;
use crate::vars::{self, Role};

pub(super) const LISTS: [&str; 2] = [vars::NO_PROXY, vars::NO_PROXY_LOWER];

/// Whether the proxy in the settings of Windows or macOS would apply to the broker at `url`. Python drops
/// that proxy as soon as one proxy variable is set, so we are not the first to set one for loopback.
pub(crate) fn follows_system_proxy(url: &str, env: &Env) -> bool {
    let variables = vars::with_role(Role::Proxy).chain(LISTS);
    !cfg!(target_os = "linux") && env.first(variables).is_none() && is_loopback_host(&host_of(url))
}

/// Sets both spellings of the list, as tools differ in which they read. Returns the variables to remove.
pub(super) fn keep_off_broker(draft: &mut Draft) -> Vec<&'static str> {
    let (env, url) = (draft.facts.env, draft.facts.broker.url);
    let is_needless = if draft.facts.is_container() {
        // Our list would replace one that is in the image.
        env.first(vars::with_role(Role::Proxy)).is_none()
    } else {
        follows_system_proxy(url, env)
    };
    if is_needless {
        return Vec::new();
    }
    let (lists, host) = (
        LISTS.map(|name| env.text(name).unwrap_or_default()),
        host_of(url),
    );
    let users = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    let mut hosts = Vec::new();
    for host in users.chain([
        "127.0.0.1",
        "localhost",
        host.trim_matches(['[', ']']),
        &host,
    ]) {
        if !host.is_empty() && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    draft.set(vars::NO_PROXY, hosts.join(","));
    if !lists.iter().any(|list| list == "*") {
        draft.set(vars::NO_PROXY_LOWER, hosts.join(","));
        return Vec::new();
    }
    // Python and curl take `*` as "no proxy" only where it stands alone, and read this spelling first.
    // JavaScript and .NET do not know `*`. The first reads the other spelling, if there are two, but the
    // second does not. So each proxy that one of them could use for the broker is removed.
    draft.set(vars::NO_PROXY_LOWER, "*");
    if cfg!(windows) {
        draft.set(vars::NO_PROXY, "*");
    }
    let is_for_https = |name: &str| name.eq_ignore_ascii_case(vars::HTTPS_PROXY);
    let proxies = vars::with_role(Role::Proxy);
    proxies
        .filter(|name| cfg!(windows) || !is_for_https(name))
        .collect()
}

fn host_of(url: &str) -> String {
    let host = Url::parse(url)
        .ok()
        .and_then(|url| Some(url.host_str()?.into()));
    host.unwrap_or_default()
}
