//! Saved plans, made here byte by byte. The real-client suite reads those of Terraform and OpenTofu.

use std::io::{Cursor, Write};

use prost::encoding::bytes::encode;
use rmpv::Value;
use zip::write::SimpleFileOptions;

use super::support::*;

const VERSION_3: &[u8] = &[0x08, 3];
const ROOT: &str = "tfconfig/m-/main.tf";

fn field(tag: u32, parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(tag, &parts.concat(), &mut bytes);
    bytes
}

fn dynamic(value: &Value) -> Vec<u8> {
    let mut msgpack = Vec::new();
    rmpv::encode::write_value(&mut msgpack, value).unwrap();
    field(2, &[&field(1, &[&msgpack])])
}

fn variable(name: &str, value: impl Into<Value>) -> Vec<u8> {
    let typed = Value::Array(vec![Value::Binary(b"\"string\"".into()), value.into()]);
    field(2, &[&field(1, &[name.as_bytes()]), &dynamic(&typed)])
}

fn map(entries: &[(&str, Value)]) -> Value {
    Value::Map(
        entries
            .iter()
            .map(|(key, value)| ((*key).into(), value.clone()))
            .collect(),
    )
}

fn zip(message: &[u8], files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let files = files.iter().map(|(name, text)| (*name, text.as_bytes()));
    for (name, bytes) in [("tfplan", message)].into_iter().chain(files) {
        archive
            .start_file(name, SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_setting_is_found_in_each_part_of_a_plan() {
    let config = map(&[("access_key", "CANARY".into()), ("use_msi", Value::Nil)]);
    let backend = |kind: &str| field(13, &[&field(1, &[kind.as_bytes()]), &dynamic(&config)]);
    let read_later = dynamic(&map(&[
        ("backend", "azurerm".into()),
        ("config", config.clone()),
    ]));
    let change = field(
        3,
        &[
            &field(9, &[&read_later]),
            &field(13, &[b"data.terraform_remote_state.a"]),
        ],
    );
    let state = r#"{"version":4,"lineage":"l","resources":[{"type":"terraform_remote_state","name":"b","instances":[{"attributes":{"backend":"azurerm","config":{"sas_token":"CANARY"}}}]}]}"#;
    let shaped = format!("abc8Q{}CANARY0123456789abcdefghijklmnopqr", '~');
    let through_modules = [
        (ROOT, "module a { x = var.login }"),
        (
            "tfconfig/m-a/main.tf",
            "module b { y = var.x }\nmodule c { y = \"harmless\" }",
        ),
        (
            "tfconfig/m-a.b/main.tf",
            "provider azuread { client_secret = var.y } # azbroker:accept client_secret",
        ),
    ];
    for (message, files, expected) in [
        (
            backend("azurerm"),
            &[][..],
            Some("access_key backend azurerm"),
        ),
        (backend("s3"), &[], None),
        (
            change,
            &[],
            Some("access_key data.terraform_remote_state.a"),
        ),
        (
            vec![],
            &[("tfstate", state), ("tfstate-prev", state)],
            Some("sas_token data.terraform_remote_state.b"),
        ),
        (
            vec![],
            &[(ROOT, "provider azurerm { oidc_token = \"CANARY\" }")],
            Some("oidc_token provider azurerm of main.tf"),
        ),
        (
            vec![],
            &[
                (ROOT, "module a { x = \"CANARY\" }"),
                through_modules[1],
                through_modules[2],
            ],
            Some("x module a of main.tf"),
        ),
        (
            variable("login", "CANARY"),
            &through_modules,
            Some("login the value of variable login"),
        ),
        (variable("other", "CANARY"), &through_modules, None),
        (
            variable("arm_client_secret", "CANARY"),
            &[],
            Some("arm_client_secret the value of variable arm_client_secret"),
        ),
        (
            variable("any", &*shaped),
            &[],
            Some("client_secret a value of that shape of variable any"),
        ),
    ] {
        let plan = zip(&[VERSION_3, &message].concat(), files);
        let run = Folder::with("any name", &plan).run(&["check", "--json"]);
        assert_eq!(
            run.ends(expected.is_some().into(), &[])
                .fields(&["rank", "line", "key", "provider"]),
            Vec::from_iter(expected.map(|finding| format!("clear-credential null {finding}")))
        );
        let scrub = Folder::new().pipe(&["scrub", "-"], &plan);
        assert!(scrub.ends(run.code, &["only reported"]).stdout == plan);
    }
}

#[test]
fn a_plan_that_is_damaged_or_past_a_limit_is_an_error() {
    let whole = zip(VERSION_3, &[(ROOT, MAIN_TF)]);
    let deep = (0..200).fold(Value::Nil, |inner, _| Value::Array(vec![inner]));
    for (plan, cause) in [
        (whole[..whole.len() - 30].to_vec(), "zip data is truncated"),
        (zip(b"\xFFCANARY", &[]), "protobuf data"),
        (zip(&[0x08, 4], &[]), "version 4 is newer"),
        (
            zip(&[VERSION_3, &variable("a", deep)].concat(), &[]),
            "limit of 64 levels",
        ),
        (zip(VERSION_3, &[(ROOT, "CANARY {")]), "not valid HCL"),
        (
            zip(VERSION_3, &[("tfstate", &" ".repeat(33 << 20))]),
            "expands past the limit",
        ),
    ] {
        Folder::with("plan", plan)
            .run(&["check"])
            .ends(2, &["plan", cause]);
    }
}
