//! The `az` calls that providers and SDKs make. A call with any other flag is not one of them:
//! answering `account show --query id` with the whole account would be wrong.

use std::collections::BTreeMap;

use crate::model::{Failure, Id, Resource};

#[derive(Debug, PartialEq, Eq)]
pub enum Call {
    Version,
    Broker(Question),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Question {
    /// A subscription is an id or a name.
    Account {
        subscription: Option<String>,
    },
    Accounts,
    Token {
        resource: Option<Resource>,
        tenant: Option<Id>,
        subscription: Option<String>,
    },
    SignedInUser,
}

impl Call {
    /// Returns `None` for a call that the real `az` must answer.
    pub fn parse(words: &[String]) -> Result<Option<Self>, Failure> {
        let command = command_of(words);
        let Some(mut flags) = flags_of(&words[command.len()..]) else {
            return Ok(None);
        };
        if flags
            .remove("--output")
            .is_some_and(|format| format != "json")
        {
            return Ok(None);
        }
        let mut take = |name: &str| flags.remove(name).map(str::to_owned);
        let call = match command[..] {
            ["version"] => Self::Version,
            ["account", "show"] => Self::Broker(Question::Account {
                subscription: take("--subscription"),
            }),
            ["account", "list"] => Self::Broker(Question::Accounts),
            ["ad", "signed-in-user", "show"] => Self::Broker(Question::SignedInUser),
            ["account", "get-access-token"] => {
                let resource = match (take("--resource"), take("--scope")) {
                    (Some(resource), _) => Some(Resource::parse(&resource)?),
                    (None, Some(scope)) if scope.ends_with("/.default") || scope.contains('@') => {
                        Some(Resource::from_scope(&scope)?)
                    }
                    (None, Some(_)) => return Ok(None),
                    (None, None) => None,
                };
                let tenant = take("--tenant")
                    .map(|tenant| Id::parameter("tenant", &tenant))
                    .transpose()?;
                let subscription = take("--subscription");
                Self::Broker(Question::Token {
                    resource,
                    tenant,
                    subscription,
                })
            }
            _ => return Ok(None),
        };
        Ok(flags.is_empty().then_some(call))
    }
}

/// The words before the first flag.
pub fn command_of(words: &[String]) -> Vec<&str> {
    words
        .iter()
        .map(String::as_str)
        .take_while(|word| !word.starts_with('-'))
        .collect()
}

/// The value of the last of `names`, written as `--name value` or `--name=value`.
pub fn value_of<'a>(words: &'a [String], names: &[&str]) -> Option<&'a str> {
    words
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, word)| match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => Some(value),
            _ if names.contains(&word.as_str()) => words.get(index + 1).map(String::as_str),
            _ => None,
        })
}

/// Each flag under its long name, or `None` if there is one that we do not know.
fn flags_of(words: &[String]) -> Option<BTreeMap<&'static str, &str>> {
    let mut flags = BTreeMap::new();
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (name, attached) = match word.split_once('=') {
            _ if word == "--only-show-errors" => continue,
            _ if word == "-ojson" => ("-o", Some("json")),
            Some((name, value)) => (name, Some(value)),
            None => (word, None),
        };
        let name = match name {
            "-o" | "--output" | "--out" => "--output",
            "-s" | "--subscription" | "-n" | "--name" => "--subscription",
            "-t" | "--tenant" => "--tenant",
            "--resource" => "--resource",
            "--scope" => "--scope",
            _ => return None,
        };
        flags.insert(name, attached.or_else(|| words.next())?);
    }
    Some(flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Option<Call>, Failure> {
        Call::parse(&line.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_scope_and_a_subscription_are_read_in_the_providers_spelling() {
        let call = parse(
            "account get-access-token --scope https://x.example//.default --subscription S -o=json",
        );
        let resource = Resource::parse("https://x.example/").ok();
        assert_eq!(
            call.unwrap(),
            Some(Call::Broker(Question::Token {
                resource,
                tenant: None,
                subscription: Some("S".into())
            }))
        );
    }

    #[test]
    fn any_other_flag_or_format_is_the_real_azs() {
        for line in [
            "account show --query id",
            "account show -o tsv",
            "account list --tenant t",
            "version --help",
            "group list",
            "account show -o",
        ] {
            assert_eq!(parse(line).unwrap(), None, "{line}");
        }
    }
}
