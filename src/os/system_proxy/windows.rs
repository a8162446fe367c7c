use windows_registry::{CURRENT_USER, Key};

const SETTINGS: &str = r"Software\Microsoft\Windows\CurrentVersion\Internet Settings";

/// The hosts that bypass the proxy for `http` URLs, if there is one.
pub(crate) fn exceptions() -> Option<Vec<String>> {
    exceptions_in(&CURRENT_USER.open(SETTINGS).ok()?)
}

fn exceptions_in(settings: &Key) -> Option<Vec<String>> {
    // This is either one address for all schemes, or a list such as `http=a:80;ftp=b:21`.
    let servers = settings.get_string("ProxyServer").ok()?;
    let is_for_http = servers.contains("http=") || !(servers.is_empty() || servers.contains('='));
    let list = settings.get_string("ProxyOverride").unwrap_or_default();
    (settings.get_u32("ProxyEnable").ok()? != 0 && is_for_http)
        .then(|| list.split(';').map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_counts_if_it_is_switched_on_and_takes_http() {
        let name = format!(r"Software\azbroker-test-{}", std::process::id());
        let key = CURRENT_USER.create(&name).unwrap();
        assert_eq!(exceptions_in(&key), None);
        key.set_string("ProxyOverride", "*.corp;<local>").unwrap();
        for (is_on, servers, counts) in [
            (1, "p:80", true),
            (0, "p:80", false),
            (1, "ftp=p:21;http=p:80", true),
            (1, "https=p:80", false),
        ] {
            key.set_u32("ProxyEnable", is_on).unwrap();
            key.set_string("ProxyServer", servers).unwrap();
            assert_eq!(
                exceptions_in(&key),
                counts.then(|| vec!["*.corp".into(), "<local>".into()]),
                "{servers}"
            );
        }
        CURRENT_USER.remove_tree(&name).unwrap();
    }
}
