//! Why there is no token. A failure's text is always one safe line.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Secret;

/// The most that we repeat of what a source said: some clients print our text four times.
const QUOTE_LIMIT: usize = 300;
const TEXT_LIMIT: usize = 1000;
const MASK: &str = "[secret]";

/// The `error` field of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    NotAdmitted,
    NotAllowed,
    NoCredential,
    SourceFailed,
    Timeout,
    WrongIdentity,
}

impl Code {
    pub const ALL: [Self; 7] = [
        Self::InvalidRequest,
        Self::NotAdmitted,
        Self::NotAllowed,
        Self::NoCredential,
        Self::SourceFailed,
        Self::Timeout,
        Self::WrongIdentity,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidRequest => "invalid_request",
            Self::NotAdmitted => "not_admitted",
            Self::NotAllowed => "not_allowed",
            Self::NoCredential => "no_credential",
            Self::SourceFailed => "source_failed",
            Self::Timeout => "timeout",
            Self::WrongIdentity => "wrong_identity",
        }
    }
}

/// Whether asking again can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    No,
    /// A passing fault: ask again, but no sooner than this.
    After(Duration),
    /// The host has several managed identities, and the request must pick one.
    WithSelector,
}

/// Why there is no token, and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub code: Code,
    pub retry: Retry,
    cause: Box<str>,
    fix: Box<str>,
}

impl Failure {
    pub fn new(code: Code, cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        // Azure's SDKs read a 403 with this word as "no managed identity here", and drop our text.
        let clean = |text: &str| {
            one_line(text, TEXT_LIMIT)
                .replace("unreachable", "out of reach")
                .replace("Unreachable", "out of reach")
                .into()
        };
        Self {
            code,
            retry: Retry::No,
            cause: clean(cause.as_ref()),
            fix: clean(fix.as_ref()),
        }
    }

    pub fn source(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self::new(Code::SourceFailed, cause, fix)
    }

    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Marks a fault that may be gone on the next try.
    pub fn passing(self) -> Self {
        self.retry(Retry::After(Duration::ZERO))
    }

    /// Puts `context` before the cause.
    pub fn within(self, context: impl std::fmt::Display) -> Self {
        Self::new(self.code, format!("{context}: {}", self.cause), &self.fix).retry(self.retry)
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn fix(&self) -> &str {
        &self.fix
    }

    /// The cause and the fix, for a log line.
    pub fn with_fix(&self) -> String {
        format!("{}. Fix: {}.", self.cause.trim_end_matches('.'), self.fix)
    }

    /// The one line that a client shows.
    pub fn message(&self) -> String {
        format!("azbroker: {}", self.with_fix())
    }

    /// The reverse of `message`, for a refusal from a running broker.
    pub fn from_message(code: Code, message: &str) -> Self {
        let text = message
            .trim_start_matches("azbroker: ")
            .trim_end_matches('.');
        let (cause, fix) = text
            .rsplit_once(". Fix: ")
            .unwrap_or((text, "run `azbroker doctor`"));
        Self::new(code, cause, fix)
    }
}

/// Folds white space and control characters into single spaces, and keeps `limit` characters at most.
pub fn one_line(text: &str, limit: usize) -> String {
    let reorders_text = |c: char| matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let words = text.split(|c: char| c.is_whitespace() || c.is_control() || reorders_text(c));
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

/// Makes a source's own words fit to repeat: short, and with no JWT, no URL's password and none of `sent` in them.
pub fn without_secrets(text: &str, sent: &[&Secret]) -> String {
    let mut text: String = text
        .split_inclusive(char::is_whitespace)
        .map(without_password)
        .collect();
    for secret in sent
        .iter()
        .map(|secret| secret.expose())
        .filter(|secret| !secret.is_empty())
    {
        let in_form: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        text = text.replace(secret, MASK).replace(&in_form, MASK);
    }
    let outside_jwt = |c: char| !(c.is_ascii_alphanumeric() || "-_.".contains(c));
    let mut masked = String::new();
    let mut rest = text.as_str();
    while let Some((before, jwt)) = rest.split_once("eyJ") {
        masked.push_str(before);
        masked.push_str(MASK);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_line_that_no_sdk_mistakes_for_an_absent_endpoint() {
        let failure = Failure::source("network is unreachable\r\n\u{1b}[2Jnext", "wait");
        assert_eq!(
            failure.message(),
            "azbroker: network is out of reach [2Jnext. Fix: wait."
        );
        let back = Failure::from_message(failure.code, &failure.message());
        assert_eq!((back.cause(), back.fix()), (failure.cause(), "wait"));
    }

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
