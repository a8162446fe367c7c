//! Seeded properties of `scrub`, on states with every kind of spacing, escape and number.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::support::*;

const AZURE: &[&str] = &["azure", "azure-native", "azuread"];
const OTHERS: &[&str] = &["okta", "aws"];
const PULUMI_AUTH: &[&str] = &[
    "clientCertificatePassword",
    "oidcToken",
    "useMsi",
    "msiEndpoint",
    "useCli",
];
const CACHE_AUTH: &[&str] = &["access_key", "sas_token", "use_msi", "client_id"];
const KEPT: &[&str] = &["subscriptionId", "__internal", "oidcTokens", "key", "é"];
const SCALARS: &[&str] = &[
    "null",
    "false",
    "1.50",
    "-0",
    "1E+2",
    "18446744073709551616",
    r#""""#,
    r#""CANARY""#,
    r#""\"},{\"useMsi\":[\\""#,
    r#""\u003c\/\ud834\udd1e 𝄞""#,
    r#"{"4dabf18193072939515e22adb298388d":"1b47061264138c4ac30d75fd1eb44270","ciphertext":"CANARY"}"#,
];

/// A generated text, and what a scrub must make of it.
#[derive(Clone, Debug)]
struct Case {
    before: String,
    after: String,
}

#[derive(Clone, Debug)]
struct Member {
    key: &'static str,
    escaped: bool,
    value: String,
    /// Before the key, before the colon, after the colon and after the value.
    space: [&'static str; 4],
}

impl Member {
    fn written(&self, value: &str) -> String {
        let key = if self.escaped {
            self.key.replace('e', r"\u0065")
        } else {
            self.key.to_owned()
        };
        format!("\"{key}\"{}:{}{value}", self.space[1], self.space[2])
    }

    fn is_among(&self, keys: &[&str]) -> bool {
        keys.contains(&self.key) && self.value != "null"
    }
}

fn space() -> impl Strategy<Value = &'static str> {
    select(&["", "", " ", "\t", "\n    ", "\r\n"][..])
}

fn value() -> impl Strategy<Value = String> {
    let scalar = select(SCALARS).prop_map(str::to_owned);
    scalar.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(" ,"))),
            inner.prop_map(|value| format!(r#"{{"oidcToken": {value}}}"#)),
        ]
    })
}

fn members(auth: &'static [&'static str]) -> impl Strategy<Value = Vec<Member>> {
    let keys = subsequence([auth, KEPT].concat(), 0..7).prop_shuffle();
    let rest = vec(
        (any::<bool>(), value(), [space(), space(), space(), space()]),
        7,
    );
    (keys, rest).prop_map(|(keys, rest)| {
        (keys.into_iter().zip(rest))
            .map(|(key, (escaped, value, space))| Member {
                key,
                escaped,
                value,
                space,
            })
            .collect()
    })
}

/// Writes an object. `value_of` gives each member's value, or drops the member. The space at the
/// two ends stays, and each kept member keeps the separator that followed it.
fn object(members: &[Member], value_of: impl Fn(&Member) -> Option<&str>) -> String {
    let (mut text, mut separator) = (String::new(), String::new());
    for (index, member) in members.iter().enumerate() {
        if let Some(value) = value_of(member) {
            text += &(separator + &member.written(value));
            let before_next = members.get(index + 1).map_or("", |next| next.space[0]);
            separator = format!("{},{before_next}", member.space[3]);
        }
    }
    let opening = members.first().filter(|_| !text.is_empty());
    let opening = opening.map_or("", |first| first.space[0]);
    let closing = members.last().map_or("", |last| last.space[3]);
    format!("{{{opening}{text}{closing}}}")
}

fn resource() -> impl Strategy<Value = Case> {
    let package = select([AZURE, OTHERS].concat());
    let sides = [members(PULUMI_AUTH), members(PULUMI_AUTH)];
    (package, sides, value(), any::<bool>()).prop_map(|(package, sides, extra, type_last)| {
        let write = |scrubbed: bool| {
            let [inputs, outputs] = sides.each_ref().map(|side| {
                object(side, |m| {
                    (!(scrubbed && m.is_among(PULUMI_AUTH))).then_some(&m.value)
                })
            });
            let mut fields = [
                format!(r#""type":"pulumi:providers:{package}""#),
                format!(r#""urn":"u", "inputs":{inputs},"new":{extra}"#),
                format!(r#""outputs" : {outputs}"#),
            ];
            if type_last {
                fields.reverse();
            }
            format!("{{{}}}", fields.join(","))
        };
        Case {
            before: write(false),
            after: write(AZURE.contains(&package)),
        }
    })
}

fn pulumi_state() -> impl Strategy<Value = Case> {
    let parts = (vec(resource(), 0..5), resource(), space(), any::<bool>());
    parts.prop_map(|(resources, pending, space, stored)| {
        let write = |side: fn(&Case) -> &str| {
            let resources = resources.iter().map(side).collect::<Vec<_>>().join(",");
            // An export with a pending operation is refused.
            let pending = if stored {
                format!(r#"[{{"resource":{},"type":"creating"}}]"#, side(&pending))
            } else {
                "[]".to_owned()
            };
            let body = format!(r#"{{"pending_operations":{pending},"resources":[{resources}]}}"#);
            let export = format!(r#"{space}{{"version":3,"deployment":{body}}}{space}"#);
            if stored { checkpoint(&export) } else { export }
        };
        Case {
            before: write(|case| &case.before),
            after: write(|case| &case.after),
        }
    })
}

fn backend_cache() -> impl Strategy<Value = Case> {
    members(CACHE_AUTH).prop_map(|members| {
        let write = |scrubbed: bool| {
            let config = object(&members, |m| {
                if scrubbed && m.is_among(CACHE_AUTH) {
                    Some("null")
                } else {
                    Some(&m.value)
                }
            });
            format!(r#"{{"backend":{{"config":{config},"type":"azurerm","hash":1}},"version":3}}"#)
        };
        Case {
            before: write(false),
            after: write(true),
        }
    })
}

fn state() -> impl Strategy<Value = Case> {
    prop_oneof![3 => pulumi_state(), 1 => backend_cache()]
}

/// The obvious implementation: parse it all, and change the tree.
fn plain_scrub(node: &mut Value) {
    let kind = node["type"].as_str().unwrap_or_default().to_owned();
    let package = kind.strip_prefix("pulumi:providers:");
    if package.is_some_and(|package| AZURE.contains(&package)) {
        for side in ["inputs", "outputs"] {
            let settings = node[side].as_object_mut().unwrap();
            settings.retain(|key, value| value.is_null() || !PULUMI_AUTH.contains(&key.as_str()));
        }
    } else if kind == "azurerm" {
        let config = node["config"].as_object_mut().unwrap().iter_mut();
        for (_, value) in config.filter(|(key, _)| CACHE_AUTH.contains(&key.as_str())) {
            *value = Value::Null;
        }
    } else if let Value::Object(members) = node {
        members.values_mut().for_each(plain_scrub);
    } else if let Value::Array(items) = node {
        items.iter_mut().for_each(plain_scrub);
    }
}

fn run(command: &str, state: &[u8]) -> Run {
    Folder::new().pipe(&[command, "-"], state)
}

proptest! {
    #![proptest_config(Config {
        cases: 96,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn every_other_byte_stays(case in state()) {
        let scrubbed = run("scrub", case.before.as_bytes());
        prop_assert_eq!(scrubbed.ends(0, &[]).text(), case.after);
    }

    #[test]
    fn a_second_scrub_changes_nothing_and_check_agrees(case in state()) {
        let once = run("scrub", case.before.as_bytes()).stdout;
        let changed = once != case.before.as_bytes();
        prop_assert_eq!(run("check", case.before.as_bytes()).code, i32::from(changed));
        prop_assert_eq!(run("check", &once).code, 0);

        let folder = Folder::with("s", &once);
        folder.run(&["scrub", "--write", "s"]).ends(0, &["nothing to remove"]);
        prop_assert_eq!(folder.get("s"), once);
        prop_assert_eq!(folder.list("", ""), ["s"]);
    }

    #[test]
    fn it_agrees_with_a_plain_implementation(case in state()) {
        let mut expected: Value = serde_json::from_str(&case.before).unwrap();
        plain_scrub(&mut expected);
        prop_assert_eq!(run("scrub", case.before.as_bytes()).json(), expected);
    }

    /// `Folder` fails the test on a panic or a printed value.
    #[test]
    fn damage_brings_no_crash_and_no_leak(
        (name, text) in select(&[
            ("s.json", EXPORT), ("c.json", CACHE), ("Pulumi.a.yaml", STACK_CONFIG), ("a.tf", MAIN_TF),
("terragrunt.hcl", TERRAGRUNT),
        ][..]),
        changes in vec((any::<prop::sample::Index>(), select(&b"\"\\{}[]:,=\n *&$<\0\xFF"[..])), 1..4),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        let folder = Folder::with(name, &bytes);
        let code = folder.run(&["check", name]).code;
        prop_assert!((0..=2).contains(&code));
        if name.ends_with(".json") && serde_json::from_slice::<Value>(&bytes).is_err() {
            prop_assert_eq!(code, 2);
        }
    }
}
