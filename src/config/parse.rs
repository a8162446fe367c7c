//! One parser for each kind of value. Errors never repeat the value, which may be a misplaced secret.

use std::net::SocketAddr;
use std::time::Duration;

use strum::VariantArray;
use url::Url;

use crate::model::{Id, Resource, SourceName, SubscriptionRef, is_unprintable, one_line};

const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub(crate) fn address(text: &str) -> Result<SocketAddr, String> {
    text.replacen("localhost:", "127.0.0.1:", 1)
        .parse()
        .map_err(|_| {
            "not an address: write an IP address and a port, such as 127.0.0.1:16925".into()
        })
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let signed = if text == "0" {
        Some(jiff::SignedDuration::ZERO)
    } else {
        text.parse().ok()
    };
    signed
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| *duration <= LONGEST_WAIT)
        .ok_or_else(|| {
            "not a duration of up to an hour: write a number and a unit, such as 15s or 500ms"
                .into()
        })
}

pub(crate) fn timeout(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| {
            "nothing can finish in no time: write a duration such as 15s or 500ms".into()
        })
}

/// One variant of an enum, by its name.
pub(crate) fn variant<T: VariantArray + Copy + Into<&'static str>>(
    text: &str,
) -> Result<T, String> {
    let choices = T::VARIANTS.iter().map(|value| ((*value).into(), *value));
    choice(text, &Vec::from_iter(choices))
}

/// Parses each item of a list. An error says which one is wrong.
pub(crate) fn each<T>(
    items: &[String],
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let numbered = |(index, item): (usize, &String)| {
        parse(item).map_err(|why| format!("item {}: {why}", index + 1))
    };
    items.iter().enumerate().map(numbered).collect()
}

fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    if let Some((_, value)) = choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(text))
    {
        return Ok(*value);
    }
    let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
    let guess = nearest(text, names.iter().copied()).map(|name| format!(" (did you mean {name}?)"));
    Err(format!(
        "unknown value{}: use one of {}",
        guess.unwrap_or_default(),
        names.join(", ")
    ))
}

/// An empty list stands for `auto`.
pub(crate) fn sources(items: &[String], known: &[&'static str]) -> Result<Vec<SourceName>, String> {
    // Without this, the suggestion would be azd, which is a different sign-in.
    if items.iter().any(|item| item == "az" || item == "cli") {
        return Err("unknown value: did you mean azure-cli?".into());
    }
    let mut choices = vec![("auto", None)];
    choices.extend(known.iter().map(|name| (*name, Some(*name))));
    let named = items
        .iter()
        .map(|item| choice(item, &choices))
        .collect::<Result<Vec<_>, _>>()?;
    if named.len() > 1 && named.contains(&None) {
        return Err("auto cannot be part of a list: use it alone, or name each source".into());
    }
    Ok(named.into_iter().flatten().map(SourceName::new).collect())
}

/// A command as text: a JSON list, or plain words. The result is never empty.
pub(crate) fn words(text: &str) -> Result<Vec<String>, String> {
    let words: Option<Vec<String>> = if text.contains(['"', '\'', '[']) {
        serde_json::from_str(text).ok()
    } else {
        Some(text.split_whitespace().map(String::from).collect())
    };
    words.filter(|words| !words.is_empty()).ok_or_else(|| {
        r#"not a command: write words with no quotes, or a list such as ["agent", "token"]"#.into()
    })
}

pub(crate) fn id(text: &str) -> Result<Id, String> {
    Id::parse(text).ok_or_else(|| format!("not an id: write {}", Id::FORM))
}

pub(crate) fn image(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "./:@_-".contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_plain) {
        Ok(text.into())
    } else {
        Err("not an image: write a name such as REGISTRY/OWNER/azbroker:VERSION".into())
    }
}

pub(crate) fn account(text: &str) -> Result<String, String> {
    if text.len() <= 256 && !text.contains(is_unprintable) {
        Ok(text.into())
    } else {
        Err("not an account: write the name that `az account show` gives as the user's".into())
    }
}

pub(crate) fn subscription(text: &str) -> Result<SubscriptionRef, String> {
    SubscriptionRef::parse(text)
        .ok_or_else(|| "not a subscription: write its id, or its name on one line".into())
}

pub(crate) fn resource(text: &str) -> Result<Resource, String> {
    Resource::parse(text).map_err(|_| {
        "not a resource: write a URL or an application id, such as https://vault.azure.net".into()
    })
}

pub(crate) fn https_resource(text: &str) -> Result<Resource, String> {
    https_origin(text)?;
    resource(&with_scheme(text))
}

pub(crate) fn host(text: &str) -> Result<String, String> {
    url::Host::parse(text)
        .ok()
        .map(|host| host.to_string())
        .filter(|host| !host.contains('*'))
        .ok_or_else(|| {
            "not a host: write an exact name or address, with no scheme, port or wildcard".into()
        })
}

pub(crate) fn origin(text: &str) -> Result<Url, String> {
    let bare = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    Url::parse(text).ok().filter(bare).ok_or_else(|| {
        "not a bare URL: write a scheme, a host and perhaps a port, with no path".into()
    })
}

pub(crate) fn https_origin(text: &str) -> Result<Url, String> {
    Some(origin(&with_scheme(text))?)
        .filter(|url| url.scheme() == "https")
        .ok_or_else(|| "credentials are sent there, so it must start with https://".into())
}

/// `AZURE_AUTHORITY_HOST` is often a bare host name.
fn with_scheme(text: &str) -> String {
    if text.contains("://") {
        text.to_owned()
    } else {
        format!("https://{text}")
    }
}

pub(crate) fn known_url(text: &str) -> Url {
    Url::parse(text).expect("a constant URL")
}

/// The rest of a path that starts in the home folder.
pub(crate) fn below_home(path: &str) -> Option<&str> {
    path.strip_prefix('~')?
        .strip_prefix(std::path::is_separator)
}

pub(crate) fn nearest<'n>(text: &str, names: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    let text = one_line(text, 64).to_lowercase();
    names
        .map(|name| (strsim::jaro_winkler(&text, name), name))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
