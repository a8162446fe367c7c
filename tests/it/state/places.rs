//! How the place of a setting bears on its rank, and comments that accept a finding.

use serde_json::json;

use super::support::*;

fn found(files: &[(&str, &str)]) -> Vec<String> {
    Folder::of(files).findings(".")
}

#[test]
fn a_setting_has_one_rank_wherever_it_is_written() {
    let renames = "terraform {\n required_providers {\n id = { source = \"hashicorp/azuread\" }\n }\n}\nprovider id { @ }";
    let remote_state = r#"{"type":"terraform_remote_state","name":"a","instances":[{"attributes":{"backend":"azurerm","config":{"value":{@}}}}]}"#;
    let state = format!(r#"{{"version":4,"lineage":"l","resources":[{remote_state}]}}"#);
    let plan = r#"{"format_version":"1.2","terraform_version":"1.9","configuration":{"provider_config":{"a":{"name":"azurerm","expressions":{@}}}}}"#;
    let program = "resources:\n  p:\n    type: pulumi:providers:azure\n    properties: {@}";
    for (key, camel, value, rank) in [
        (
            "msi_endpoint",
            "msiEndpoint",
            "http://CANARY",
            "pinned-endpoint",
        ),
        (
            "msi_endpoint",
            "msiEndpoint",
            STANDARD_URL,
            "pinned-endpoint",
        ),
        ("use_msi", "useMsi", "true", "pinned-identity"),
        (
            "client_certificate",
            "clientCertificate",
            "CANARY",
            "clear-credential",
        ),
    ] {
        let (hcl, json) = (format!("{key} = {value:?}"), format!("{key:?}:{value:?}"));
        let (property, config) = (
            format!("{camel}: {value:?}"),
            format!("\"azure:{camel}\": {value:?}"),
        );
        for (name, text, setting) in [
            ("main.tf", "provider azurerm { @ }", &hcl),
            ("main.tf", renames, &hcl),
            (
                "main.tf",
                "data terraform_remote_state a {\n backend = \"azurerm\"\n config = { @ }\n}",
                &hcl,
            ),
            ("main.tf.json", r#"{"provider":{"azurerm":{@}}}"#, &json),
            ("a.tftest.hcl", "provider azurerm { @ }", &hcl),
            ("a.tfbackend", "@", &hcl),
            (
                "a.tfbackend",
                "unheard_of = 1\nsubscription_id = \"s\"\n@",
                &hcl,
            ),
            ("backend.tfvars", "@", &hcl),
            ("prod.hcl", "storage_account_name = \"a\"\n@", &hcl),
            (
                "root.hcl",
                "remote_state {\n backend = \"azurerm\"\n config = { @ }\n}",
                &hcl,
            ),
            (
                "root.hcl",
                "generate p {\n path = \"p.tf\"\n contents = <<E\nprovider azurerm { @ }\nE\n}",
                &hcl,
            ),
            (
                "root.hcl",
                "terraform {\n extra_arguments a {\n arguments = [\"-backend-config=@\"]\n }\n}",
                &format!("{key}={value}"),
            ),
            ("terraform.tfstate", &state, &json),
            (
                "plan.json",
                plan,
                &format!(r#"{key:?}:{{"constant_value":{value:?}}}"#),
            ),
            ("Pulumi.dev.yaml", "config: {@}", &config),
            ("Pulumi.dev.json", r#"{"config":{@}}"#, &config),
            (
                "Pulumi.dev.yaml",
                "environment: {values: {pulumiConfig: {@}}}",
                &config,
            ),
            ("Main.yaml", program, &property),
        ] {
            let key = if setting.contains(camel) { camel } else { key };
            let text = text.replace('@', setting);
            assert_eq!(
                found(&[(name, &text)]),
                [format!("{key} {rank}")],
                "{name}: {text}"
            );
        }
    }
}

#[test]
fn what_is_no_credential_ranks_as_info_where_its_meaning_is_a_guess_or_no_run_uses_the_file() {
    let backup = checkpoint(&export(&[provider(
        "azure",
        "p",
        json!({"msiEndpoint": "http://CANARY"}),
    )]));
    let history = r#"{"kind":"update","startTime":1,"config":{"azure:useMsi":"true"}}"#;
    for (name, text, key) in [
        (
            "main.tf",
            "data terraform_remote_state a {\n backend = var.b\n config = { use_msi = true }\n}",
            "use_msi",
        ),
        (
            "main.tf",
            "provider databricks { azure_use_msi = true }",
            "azure_use_msi",
        ),
        (
            "main.tf",
            "provider azuredevops { client_secret = var.s }",
            "client_secret",
        ),
        (
            "a.tfvars",
            "client_certificate_path = \"CANARY\"",
            "client_certificate_path",
        ),
        (
            "backend.tfvars",
            "client_id = \"CANARY\"\nreplicas = 2",
            "client_id",
        ),
        (
            "Pulumi.dev.yaml",
            "config: {azuredevops:useMsi: true}",
            "useMsi",
        ),
        (
            "main.tf.bak",
            "provider azurerm { use_cli = true }",
            "use_cli",
        ),
        (".pulumi/stacks/a.json.bak", &backup, "msiEndpoint"),
        (".pulumi/history/a/a-1.history.json", history, "useMsi"),
    ] {
        assert_eq!(found(&[(name, text)]), [format!("{key} info")], "{text}");
    }
}

#[test]
fn a_placeholder_is_no_credential() {
    for value in [
        "<secret>",
        "#{Secret}#",
        "__SECRET__",
        "$(secret)",
        "$ARM_SECRET",
        "xxxx-xxxx",
        "your-client-secret",
        "REPLACE_ME",
        "client-secret",
        "***",
    ] {
        let text = format!("client_secret = {value:?}");
        assert_eq!(
            found(&[("a.tfvars", &text)]),
            ["client_secret info"],
            "{value}"
        );
    }
    for value in ["your8Q~x1", "correct horse battery", "<a1b2c3"] {
        let text = format!("client_secret = {value:?}");
        assert_eq!(
            found(&[("a.tfvars", &text)]),
            ["client_secret clear-credential"],
            "{value}"
        );
    }
}

#[test]
fn the_credentials_of_other_clouds_and_of_applications_are_none_of_our_business() {
    let aws = (
        "main.tf",
        "provider aws { access_key = var.access_key }\nprovider okta { client_secret = var.login }",
    );
    for files in [
        &[
            aws,
            (
                "a.tfvars",
                "access_key = \"CANARY\"\nclient_secret = \"CANARY\"\nlogin = \"CANARY\"",
            ),
        ][..],
        &[("a.tfbackend", "bucket = \"b\"\naccess_key = \"CANARY\"")],
        &[(
            "a.tfvars",
            "github_client_secret = \"CANARY\"\nokta = { client_secret = \"CANARY\" }\nclient_certificate = \"CANARY\"\nclient_secret = \"\"",
        )],
        &[(
            "root.hcl",
            "remote_state {\n backend = \"s3\"\n config = { access_key = \"CANARY\" }\n}",
        )],
        &[(
            "root.hcl",
            "generate n {\n path = \"notes.txt\"\n contents = \"client_secret = {\"\n}",
        )],
        &[(
            "main.tf",
            "provider azurerm {}\nvariable client_secret { default = null }\nlocals { client_id = \"CANARY\" }",
        )],
        &[(
            "main.tf",
            "provider databricks {\n client_id = \"i\"\n client_secret = \"CANARY\"\n}",
        )],
        &[(
            "Pulumi.dev.yaml",
            "config: {shop:azureClientSecret: {secure: CANARY}, shop:azureClientId: i}",
        )],
    ] {
        assert_eq!(found(files), [""; 0], "{files:?}");
    }
}

#[test]
fn a_named_file_is_read_with_the_rest_of_its_module() {
    let folder = Folder::of(&[
        (
            "versions.tf",
            "terraform {\n required_providers {\n ado = { source = \"microsoft/azuredevops\" }\n }\n}",
        ),
        ("main.tf", "provider ado { client_secret = var.login }"),
        ("a.tfvars", "login = \"CANARY\""),
    ]);
    assert_eq!(folder.findings("main.tf"), ["client_secret info"]);
    assert_eq!(folder.findings("a.tfvars"), ["login clear-credential"]);
}

#[test]
fn a_credential_from_an_expression_is_headed_and_explained_as_what_it_is() {
    let declared = "variable e { ephemeral = true }\nlocals { l = ephemeral.a.b.value }";
    for (expression, is_stored) in [
        ("ephemeral.azurerm_key_vault_secret.s.value", false),
        ("var.e", false),
        ("local.l", false),
        ("var.plain", true),
    ] {
        let folder = Folder::of(&[
            (
                "a.tf",
                &format!("provider azuread {{ client_secret = {expression} }}"),
            ),
            ("b.tf", declared),
        ]);
        let run = folder.run(&["check", "--fail-on", "pinned-endpoint", "a.tf"]);
        let text = run.ends(1, &[]).text();
        assert!(
            text.starts_with("a.tf:1: external-credential: client_secret"),
            "{text}"
        );
        assert_eq!(
            (text.contains("in state"), text.contains("stored nowhere")),
            (is_stored, !is_stored),
            "{text}"
        );
    }
}

#[test]
fn a_comment_accepts_one_finding() {
    let source = "provider azurerm {
  # azbroker:accept use_msi the runners need it
  use_msi  = true
  use_cli  = true // azbroker:accept use_cli
  use_oidc = true # azbroker:accept use_msi
  # azbroker:accept client_id

  client_id = \"azbroker:accept client_id\"
}
provider azuread { use_msi = true }";
    let run = Folder::with("a.tf", source).run(&["check", "--json"]);
    assert_eq!(
        run.ends(1, &[]).fields(&["line", "key"]),
        ["5 use_oidc", "8 client_id", "10 use_msi"]
    );
    assert_eq!(run.json()["accepted"].as_array().unwrap().len(), 2);

    for (name, text) in [
        (
            "Pulumi.a.yaml",
            "config:\r\n  # azbroker:accept clientSecret\r\n  azure:clientSecret: CANARY\r\n",
        ),
        (
            "a.tfvars",
            "client_secret = \"CANARY\" /* azbroker:accept client_secret */",
        ),
        (
            "a.tf.json",
            "{\"provider\":{\"azurerm\":{\n\"//\": \"azbroker:accept oidc_token\",\n\"oidc_token\":\"CANARY\"}}}",
        ),
    ] {
        let run = Folder::with(name, text).run(&["check"]);
        assert!(
            run.ends(0, &[])
                .text()
                .ends_with("1 accepted by a comment\n"),
            "{}",
            run.text()
        );
    }
}

#[test]
fn a_state_cannot_accept_its_own_findings() {
    let settings = json!({"clientSecret": "CANARY", "note": "# azbroker:accept clientSecret"});
    assert_eq!(
        findings_in("azure", settings),
        ["clientSecret clear-credential"]
    );
}

#[test]
fn terragrunts_findings_have_the_lines_of_its_own_file() {
    let run = Folder::with("terragrunt.hcl", TERRAGRUNT).run(&["check", "--json"]);
    assert_eq!(
        run.fields(&["line", "provider", "key", "rank"]),
        [
            "2 locals login clear-credential",
            "9 remote_state access_key clear-credential",
            "21 provider azurerm of generate provider oidc_token clear-credential",
            "20 provider azurerm of generate provider client_secret pinned-endpoint",
            "10 remote_state use_oidc pinned-identity",
        ]
    );
}

#[test]
fn a_credential_of_azures_own_shape_is_found_where_its_use_cannot_be_followed() {
    // They are put together here, so that no scanner takes this file for a leak.
    let random = "CANARY0123456789abcdefghijklmnopqrstuvwxyzBDEFGHIJKLMOPQSTUVWXZ+/0123456789ab";
    let secret = format!("abc8Q{}{}", '~', &random[..34]);
    let key = format!("{}+A{}abcdeQ==", &random[..76], "St");
    let sas = format!("sv=2022-11-02&se=${{var.end}}&sig={}%3D", &random[..43]);
    for (value, name) in [
        (&secret, "client_secret"),
        (&key, "access_key"),
        (&sas, "sas_token"),
    ] {
        for (file, text) in [
            (
                "env.hcl",
                format!("locals {{\n  anything = \"{value}\"\n}}\n"),
            ),
            (
                "main.tf",
                format!("module \"m\" {{\n  flags = \"--login={value}\"\n}}\n"),
            ),
            ("a.tfvars", format!("a = 1\n# was {value}\n")),
            (
                "Pulumi.yaml",
                format!("runtime: yaml\nvariables: {{c: '{value}'}}\n"),
            ),
        ] {
            let run = Folder::with(file, text).run(&["check", "--json"]);
            assert_eq!(
                run.ends(1, &[]).fields(&["line", "key", "rank"]),
                [format!("2 {name} clear-credential")],
                "{file}"
            );
        }
    }
    let filler = format!("locals {{\n  a = \"xxx8Q~{}\"\n}}\n", "x".repeat(34));
    Folder::with("main.tf", filler).run(&["check"]).ends(0, &[]);
}

#[test]
fn a_reference_to_a_credential_or_a_switch_does_not_fail_the_gate() {
    for value in [
        "@Microsoft.KeyVault(SecretUri=https://v.mock.test/secrets/s1)",
        "arn:aws:secretsmanager:eu-west-1:123456789012:secret:aad",
        "ENC[AES256_GCM,data:abc123,type:str]",
        "kv-sp-secret-name",
        "yes",
        "secret",
        "%CLIENT_SECRET%",
        "$ARM_CLIENT_SECRET2",
        "CHANGE_ME_123",
    ] {
        let run = Folder::with("a.tfvars", format!("azure_client_secret = {value:?}\n"))
            .run(&["check", "--json"]);
        assert_eq!(run.ends(0, &[]).fields(&["rank"]), ["info"], "{value}");
    }
    let aws = [
        ("main.tf", "provider \"aws\" {}\n"),
        (
            "tests/a.tftest.hcl",
            "variables {\n  access_key = \"AKIA1234\"\n}\n",
        ),
    ];
    Folder::of(&aws).run(&["check"]).ends(0, &[]);
}

#[test]
fn an_unknown_key_in_a_backends_file_does_not_lower_a_rank() {
    let text = "msi_endpoint = \"http://CANARY\"\nunheard_of = 1";
    for name in ["a.tfbackend", "backend.hcl"] {
        assert_eq!(found(&[(name, text)]), ["msi_endpoint pinned-endpoint"]);
    }
}
