//! Tells a sign-in, a sign-out and a request for a token from azd's other commands.

use crate::handoff::az::value_of;
use crate::model::{Failure, Id};

/// azd takes these before the command too. Its other flags there have no value.
const FLAGS_WITH_VALUES: [&str; 8] = [
    "-C",
    "--cwd",
    "-e",
    "--environment",
    "-o",
    "--output",
    "--trace-log-file",
    "--trace-log-url",
];
const ONLY_REPORTS: [&str; 4] = ["--check-status", "--help", "-h", "--docs"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Login { who: Option<Id>, tenant: Option<Id> },
    Logout,
    Token,
    Other,
}

pub(crate) fn parse(words: &[String]) -> Result<Call, Failure> {
    let (mut command, mut rest) = (Vec::new(), words.iter().map(String::as_str));
    while let Some(word) = rest.next() {
        if ONLY_REPORTS.contains(&word.trim_end_matches("=true")) {
            return Ok(Call::Other);
        } else if FLAGS_WITH_VALUES.contains(&word) {
            rest.next();
        } else if !word.starts_with('-') {
            command.push(word);
        }
    }
    Ok(match command[..] {
        ["auth", "login", ..] | ["login", ..] => Call::Login {
            who: id_after("--client-id", words)?,
            tenant: id_after("--tenant-id", words)?,
        },
        ["auth", "logout", ..] | ["logout", ..] => Call::Logout,
        ["auth", "token", ..] => Call::Token,
        _ => Call::Other,
    })
}

/// azd takes an empty value for none.
fn id_after(flag: &str, words: &[String]) -> Result<Option<Id>, Failure> {
    let given = value_of(words, &[flag]).filter(|value| !value.is_empty());
    let refusal = || Failure::usage(format!("the value of {flag} is no id"), "give a GUID");
    given
        .map(|id| Id::parse(id).ok_or_else(refusal))
        .transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_is_found_wherever_its_flags_stand() {
        let login = |who: &str, tenant: &str| Call::Login {
            who: Id::parse(who),
            tenant: Id::parse(tenant),
        };
        for (line, expected) in [
            ("auth login", login("", "")),
            ("login --client-id=a --tenant-id b", login("a", "b")),
            (
                "-C auth --no-prompt auth -e x login --client-id a",
                login("a", ""),
            ),
            ("auth login --client-id= --managed-identity", login("", "")),
            ("auth login --check-status", Call::Other),
            ("auth login --check-status=true", Call::Other),
            ("auth logout", Call::Logout),
            ("auth token --tenant-id b", Call::Token),
            ("env set auth login", Call::Other),
            ("-e login up", Call::Other),
        ] {
            let words = Vec::from_iter(line.split(' ').map(String::from));
            assert_eq!(parse(&words).unwrap(), expected, "{line}");
        }
    }
}
