//! The `az` calls that the stand-in can answer. A call with any other flag is not one of them,
//! because an answer that ignored the flag would be wrong.

use super::cloud::RESOURCE_TYPES;
use super::output::{Format, Shape};
use super::query::{Query, Rejection};
use super::words::{Flag, Flags, GLOBAL_FLAGS, OUTPUT, QUERY, split_command};
use crate::model::{Failure, Id, Resource};

const SUBSCRIPTION: Flag = Flag::valued(&["--subscription", "-s", "--name", "-n"]);
const TENANT: Flag = Flag::valued(&["--tenant", "-t"]);
const RESOURCE: Flag = Flag::valued(&["--resource"]);
const RESOURCE_TYPE: Flag = Flag::valued(&["--resource-type"]);
const SCOPE: Flag = Flag::valued(&["--scope"]);
const ALL: Flag = Flag::switch(&["--all"]);
const IDENTITY: Flag = Flag::switch(&["--identity", "-i"]);
const APPLICATION: Flag = Flag::switch(&["--service-principal"]);
const WHO: Flag = Flag::valued(&["--username", "-u", "--client-id", "--object-id"]);
/// The run has no credential variables, so a script's `-p $SECRET` arrives with no value.
const CREDENTIAL: Flag =
    Flag::optional(&["--password", "-p", "--certificate", "--federated-token"]);
const HARMLESS_AT_LOGIN: Flag = Flag::switch(&["--allow-no-subscriptions", "--use-cert-sn-issuer"]);

/// Each command, and the flags that it takes besides the global ones.
const COMMANDS: &[(&str, &[Flag])] = &[
    ("version", &[]),
    ("cloud show", &[]),
    ("account show", &[SUBSCRIPTION]),
    ("account list", &[ALL]),
    ("account set", &[SUBSCRIPTION]),
    (
        "account get-access-token",
        &[SUBSCRIPTION, TENANT, RESOURCE, RESOURCE_TYPE, SCOPE],
    ),
    ("ad signed-in-user show", &[]),
    (
        "login",
        &[
            IDENTITY,
            APPLICATION,
            WHO,
            TENANT,
            CREDENTIAL,
            HARMLESS_AT_LOGIN,
        ],
    ),
];

#[derive(Debug)]
pub(crate) struct Call {
    pub question: Question,
    pub shape: Shape,
}

/// A subscription is an id or a name.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Question {
    Version,
    /// `az --version`, which is not JSON.
    VersionText,
    Cloud,
    Account {
        subscription: Option<String>,
    },
    Accounts {
        with_disabled: bool,
    },
    SetAccount {
        subscription: String,
    },
    Token {
        audience: Audience,
        tenant: Option<Id>,
        subscription: Option<String>,
    },
    SignedInUser,
    /// A sign-in that needs no person. `who` is none for a host's default identity.
    Login {
        who: Option<Id>,
        tenant: Option<Id>,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    Arm,
    Resource(Resource),
    /// The name of one of the cloud's endpoints.
    Endpoint(&'static str),
}

pub(crate) enum Parsed {
    Known(Call),
    /// The real `az` is to judge it. Where there is none, it is wrong usage.
    Doubtful(Failure),
    Misused(Failure),
    Unknown,
}

/// `default_format` is the user's choice for calls with no `--output`.
pub(crate) fn parse(words: &[String], default_format: Option<&str>) -> Result<Parsed, Failure> {
    if matches!(words, [only] if only == "--version" || only == "-v") {
        let shape = Shape {
            format: Format::Tsv,
            query: None,
        };
        return Ok(Parsed::Known(Call {
            question: Question::VersionText,
            shape,
        }));
    }
    let (command, rest) = split_command(words);
    let command = command.join(" ");
    let known = COMMANDS.iter().find(|(name, _)| *name == command);
    let Some(flags) =
        known.and_then(|(_, own)| Flags::read(&rest, &[own, &GLOBAL_FLAGS[..]].concat()))
    else {
        return Ok(Parsed::Unknown);
    };
    let format = match flags.value(OUTPUT) {
        Some(named) => Format::parse(named),
        None => default_format.map_or(Some(Format::Json), Format::parse),
    };
    let query = match flags.value(QUERY).map(Query::parse).transpose() {
        Ok(query) => query,
        Err(Rejection::Unsure(failure)) => return Ok(Parsed::Doubtful(failure)),
        Err(Rejection::OverLimit(failure)) => return Ok(Parsed::Misused(failure)),
    };
    // These two are run for what they do, and the real az cannot do it for us.
    let needs_no_output = matches!(command.as_str(), "account set" | "login");
    Ok(match format.zip(question(&command, &flags)?) {
        Some((format, question)) if format != Format::Other || needs_no_output => {
            Parsed::Known(Call {
                question,
                shape: Shape { format, query },
            })
        }
        _ => Parsed::Unknown,
    })
}

fn question(command: &str, flags: &Flags<'_>) -> Result<Option<Question>, Failure> {
    // On Windows, old versions of Go's SDK and of pulumi-azure-native leave quotes round it.
    let subscription = flags.value(SUBSCRIPTION).map(|text| {
        let inside = text.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        inside.unwrap_or(text).to_owned()
    });
    let tenant = flags
        .value(TENANT)
        .map(|tenant| Id::parameter("tenant", tenant))
        .transpose()?;
    Ok(match command {
        "version" => Some(Question::Version),
        "cloud show" => Some(Question::Cloud),
        "account show" => Some(Question::Account { subscription }),
        "account list" => Some(Question::Accounts {
            with_disabled: flags.has(ALL),
        }),
        "account set" => subscription.map(|subscription| Question::SetAccount { subscription }),
        "account get-access-token" => audience(flags)?.map(|audience| Question::Token {
            audience,
            tenant,
            subscription,
        }),
        "ad signed-in-user show" => Some(Question::SignedInUser),
        _ => match flags.value(WHO).map(Id::parse) {
            Some(Some(who)) if flags.has(IDENTITY) || flags.has(APPLICATION) => {
                Some(Question::Login {
                    who: Some(who),
                    tenant,
                })
            }
            None if flags.has(IDENTITY) => Some(Question::Login { who: None, tenant }),
            _ => None,
        },
    })
}

/// The flags rank as they do for the real `az`.
fn audience(flags: &Flags<'_>) -> Result<Option<Audience>, Failure> {
    Ok(
        match [RESOURCE, RESOURCE_TYPE, SCOPE].map(|flag| flags.value(flag)) {
            [Some(resource), ..] => Some(Audience::Resource(Resource::parse(resource)?)),
            [_, Some(kind), _] => {
                let known = RESOURCE_TYPES
                    .iter()
                    .find(|(name, _)| name.eq_ignore_ascii_case(kind));
                known.map(|(_, endpoint)| Audience::Endpoint(endpoint))
            }
            [.., Some(scope)] if scope.ends_with("/.default") || scope.contains('@') => {
                Some(Audience::Resource(Resource::from_scope(scope)?))
            }
            [.., Some(_)] => None,
            [None, None, None] => Some(Audience::Arm),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(line: &str) -> Option<Question> {
        match parse(&Vec::from_iter(line.split(' ').map(String::from)), None).unwrap() {
            Parsed::Known(call) => Some(call.question),
            _ => None,
        }
    }

    #[test]
    fn a_scope_and_a_subscription_are_read_in_every_spelling() {
        for flags in [
            "--subscription S -o=json",
            "--sub=S --out JSON",
            "-sS -ojson",
            "--subscription \"S\"",
            "--only-show -n S",
        ] {
            let question = asked(&format!(
                "account get-access-token --scope https://x.example//.default {flags}"
            ));
            let audience = Audience::Resource(Resource::parse("https://x.example/").unwrap());
            assert_eq!(
                question,
                Some(Question::Token {
                    audience,
                    tenant: None,
                    subscription: Some("S".into())
                }),
                "{flags}"
            );
        }
    }

    #[test]
    fn any_other_flag_or_format_is_the_real_azs() {
        for line in [
            "account show -o table",
            "account show --debug",
            "account list --tenant t",
            "account get-access-token --res x",
            "account get-access-token --scope a/.default b/.default",
            "version --help",
            "group list",
            "account show -o",
            "login",
            "login -u somebody",
        ] {
            assert_eq!(asked(line), None, "{line}");
        }
    }
}
