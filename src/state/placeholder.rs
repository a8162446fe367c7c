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
const CERTIFICATE_ENDINGS: &[&str] = &[".crt", ".p12", ".pem", ".pfx"];

pub fn is_placeholder(key: &str, value: &str) -> bool {
    let value = value.trim();
    let mut letters = value.chars().filter(|c| c.is_alphanumeric());
    let is_filler = letters
        .next()
        .is_none_or(|first| letters.all(|c| c == first));
    // A generated secret has digits, so only a value without any is taken for words.
    let is_words = !value.contains(|c: char| c.is_ascii_digit());
    let mut words = value.split(|c: char| !c.is_ascii_alphabetic());
    let is_shell_variable = value
        .strip_prefix('$')
        .is_some_and(|name| name.bytes().all(|b| b.is_ascii_uppercase() || b == b'_'));
    is_filler
        || is_shell_variable
        || BRACKETS
            .iter()
            .any(|(open, close)| value.starts_with(open) && value.ends_with(close))
        || CERTIFICATE_ENDINGS
            .iter()
            .any(|ending| value.ends_with(ending))
        || keys::prefix_of(value, key) == Some("")
        || (is_words
            && words.any(|word| WORDS.iter().any(|known| known.eq_ignore_ascii_case(word))))
}
