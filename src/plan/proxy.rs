//! Keeps requests to the broker, and so its key, away from proxies.

use super::{Changes, Facts};
use crate::env::Env;
use crate::os::system_proxy;
use crate::vars;

/// These variables extend the user's values, so they are not recorded as ours.
pub(super) fn keep_off_loopback(facts: &Facts, changes: &mut Changes) {
    for name in proxy_lists_to_set(facts.env) {
        let list = no_proxy(facts.broker.providers_url, facts.env);
        changes.set.insert((*name).into(), list.into());
    }
}

/// Both spellings get both lists, as tools differ in which they read.
fn no_proxy(providers_url: &str, env: &Env) -> String {
    let lists =
        [vars::NO_PROXY, vars::NO_PROXY_LOWER].map(|name| env.text(name).unwrap_or_default());
    // Python and curl take `*` as "no proxy at all" only when it stands alone.
    if lists.iter().any(|list| list == "*") {
        return "*".into();
    }
    let own_host = providers_url
        .trim_start_matches("http://")
        .rsplit_once(':')
        .map(|(host, _)| host.trim_matches(['[', ']']));
    let mut hosts: Vec<&str> = Vec::new();
    for host in lists
        .iter()
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .chain(["127.0.0.1", "localhost"])
        .chain(own_host)
    {
        if !host.is_empty() && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    hosts.join(",")
}

/// A cause and a fix, if tools would send the key to the system's proxy, which we may not switch off.
pub(crate) fn system_proxy_advice(env: &Env) -> Option<(&'static str, &'static str)> {
    (proxy_lists_to_set(env).is_empty() && system_proxy::catches_loopback()).then_some((
        "the system's proxy would catch the requests of Python tools to loopback, and their key",
        "add 127.0.0.1 to that proxy's exceptions",
    ))
}

fn proxy_lists_to_set(env: &Env) -> &'static [&'static str] {
    const LISTS: &[&str] = &[vars::NO_PROXY, vars::NO_PROXY_LOWER];
    let of_proxies = vars::with_role(vars::Role::Proxy).chain(LISTS.iter().copied());
    // On Windows and macOS, Python drops the system's proxy as soon as one such variable is set.
    if cfg!(target_os = "linux") || env.first(of_proxies).is_some() {
        LISTS
    } else {
        &[]
    }
}
