//! Makes text from outside safe to show, to repeat and to paste into a shell.

use uuid::Uuid;
use uuid::fmt::Hyphenated;
use wildmatch::WildMatch;

use super::Secret;

/// The most that we repeat of what an upstream said. Some clients print our text four times.
const QUOTE_LIMIT: usize = 300;
const MASK: &str = "[secret]";

/// Whether a terminal would act on this character, hide it, or reorder the text around it.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61C}' | '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Folds white space and unprintable characters into single spaces, and keeps `limit` characters at most.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || is_unprintable(c));
    let mut line = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    if let Some((end, _)) = line.char_indices().nth(limit) {
        line.truncate(end);
        line.push_str("...");
    }
    line
}

/// Shortens what an upstream said, and masks JWTs, passwords in URLs and the secrets in `sent`.
pub(crate) fn without_secrets(text: &str, sent: &[&Secret]) -> String {
    let mut text: String = text
        .split_inclusive(char::is_whitespace)
        .map(without_password)
        .collect();
    for secret in sent.iter().map(|secret| secret.expose()) {
        if !secret.is_empty() {
            let in_form: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            text = text.replace(secret, MASK).replace(&in_form, MASK);
        }
    }
    let outside_jwt = |c: char| !(c.is_ascii_alphanumeric() || "-_.".contains(c));
    let mut masked = String::new();
    let mut rest = text.as_str();
    while let Some((before, jwt)) = rest.split_once("eyJ") {
        masked.extend([before, MASK]);
        rest = &jwt[jwt.find(outside_jwt).unwrap_or(jwt.len())..];
    }
    one_line(&(masked + rest), QUOTE_LIMIT)
}

/// Python prints a proxy's whole URL in its errors.
fn without_password(word: &str) -> String {
    match word
        .split_once("://")
        .and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
    {
        Some((scheme, host)) => format!("{scheme}://{MASK}@{host}"),
        None => word.into(),
    }
}

/// Only the form with hyphens and no braces counts, since tools take no other.
pub(crate) fn is_guid(text: &str) -> bool {
    text.len() == Hyphenated::LENGTH && Uuid::try_parse(text).is_ok()
}

#[derive(Clone, Copy)]
pub(crate) enum Quoting {
    /// For sh, bash, zsh and fish alike.
    Unix,
    PowerShell,
}

impl Quoting {
    /// For commands that the user of this machine pastes.
    pub(crate) const NATIVE: Self = if cfg!(windows) {
        Self::PowerShell
    } else {
        Self::Unix
    };

    /// Puts `text` in single quotes, so that the shell reads it as one word and expands nothing.
    pub(crate) fn quote(self, text: &str) -> String {
        let mut quoted = String::from("'");
        for c in text.chars() {
            match (self, c) {
                // PowerShell ends a string at typographic quotes too.
                (Self::PowerShell, '\'' | '\u{2018}'..='\u{201B}') => quoted.extend([c, c]),
                // fish interprets a backslash inside single quotes, so that goes outside them too.
                (Self::Unix, '\'' | '\\') => quoted.extend(['\'', '\\', c, '\'']),
                _ => quoted.push(c),
            }
        }
        quoted + "'"
    }
}

/// Whether `name` fits a pattern with `*` and `?`, in any case.
pub(crate) fn fits_wildcards(pattern: &str, name: &str) -> bool {
    WildMatch::new_case_insensitive(pattern).matches(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn echoed_secrets_and_tokens_are_masked() {
        let secret = Secret::new("p@ss word");
        let said = without_secrets(
            "got 'p@ss word', p%40ss+word and eyJhbGc.eyJ4.c2ln!",
            &[&secret],
        );
        assert_eq!(said, "got '[secret]', [secret] and [secret]!");
    }
}
