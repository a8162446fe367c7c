//! Values that only stand where a credential will go.

use super::keys;

/// How templating tools and manuals mark a value that is filled in later.
const BRACKETS: &[(&str, &str)] = &[
    ("<", ">"),
    ("[", "]"),
    ("#{", "}"),
    ("#{", "}#"),
    ("${", "}"),
    ("$(", ")"),
    ("{{", "}}"),
    ("__", "__"),
    ("%", "%"),
    // The remaining forms say where the credential is, or hold it encrypted.
    ("@Microsoft.KeyVault(", ")"),
    ("arn:", ""),
    ("https://", ""),
    ("ENC[", "]"),
];
const WORDS: &[&str] = &[
    "change",
    "changeme",
    "dummy",
    "example",
    "fake",
    "false",
    "here",
    "mock",
    "name",
    "none",
    "null",
    "placeholder",
    "redacted",
    "replace",
    "replaceme",
    "tbd",
    "todo",
    "true",
    "unset",
    "unused",
    "your",
];
/// No credential is shorter, but `yes` and `test` are.
const SHORTEST: usize = 5;

const CERTIFICATE_ENDINGS: &[&str] = &[".crt", ".p12", ".pem", ".pfx"];

pub(super) fn is_placeholder(key: &str, value: &str) -> bool {
    let value = value.trim();
    let mut letters = value.chars().filter(|c| c.is_alphanumeric());
    let is_filler = letters
        .next()
        .is_none_or(|first| letters.all(|c| c == first));
    // A generated secret has digits, so only a value without any is taken for words.
    let unnumbered = value
        .rsplit_once(['_', '-'])
        .filter(|(_, last)| last.bytes().all(|b| b.is_ascii_digit()))
        .map_or(value, |(rest, _)| rest);
    let is_words = !unnumbered.contains(|c: char| c.is_ascii_digit());
    let mut words = value.split(|c: char| !c.is_ascii_alphabetic());
    let is_shell_variable = value.strip_prefix('$').is_some_and(|name| {
        name.bytes()
            .all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_')
    });
    is_filler
        || value.len() < SHORTEST
        || is_shell_variable
        || (!value.contains("sig=")
            && BRACKETS
                .iter()
                .any(|(open, close)| value.starts_with(open) && value.ends_with(close)))
        || CERTIFICATE_ENDINGS
            .iter()
            .any(|ending| value.ends_with(ending))
        || keys::prefix_of(value, key) == Some("")
        || value == "secret"
        || (is_words
            && words.any(|word| WORDS.iter().any(|known| known.eq_ignore_ascii_case(word))))
}
