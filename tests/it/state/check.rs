//! What `check` finds in state, and how it says so.

use serde_json::json;

use super::support::*;

#[test]
fn the_text_report_gives_place_rank_effect_and_fix() {
    let run = Folder::with("export.json", EXPORT).run(&["check", "export.json"]);
    insta::assert_snapshot!(run.ends(1, &[]).text());
}

#[test]
fn the_json_report_keeps_its_fields() {
    let folder = Folder::with("cache.json", CACHE);
    folder.put("empty.json", "");
    let run = folder.run(&["check", "--json", "cache.json", "empty.json"]);
    insta::assert_snapshot!(run.ends(2, &["empty.json"]).text());
}

#[test]
fn exports_and_checkpoints_of_both_versions_read_alike() {
    let expected = Folder::with("s", EXPORT).findings("s");
    assert_eq!(expected.len(), 9);
    let version_4 = EXPORT.replacen(r#""version": 3"#, r#""version": 4, "features": ["x"]"#, 1);

    let shouted = EXPORT
        .replace("\"inputs", "\"INPUT\u{17F}")
        .replace("\"type", "\"Type")
        .replace("resources\"", "Resources\"")
        .replace("pending_op", "Pending_Op");
    for text in [
        checkpoint(EXPORT),
        checkpoint(&version_4),
        version_4,
        shouted,
    ] {
        assert_eq!(Folder::with("s", text).findings("s"), expected);
    }
}

#[test]
fn an_imported_checkpoint_ranks_as_an_updated_one() {
    let settings = json!({"msiEndpoint": "http://CANARY", "useMsi": "true"});
    let state = checkpoint(&export(&[provider("azure", "p", settings)]));
    for state in [state.replace("latest", "Latest"), state] {
        assert_eq!(
            Folder::with("s", state).findings("s"),
            ["msiEndpoint pinned-endpoint", "useMsi pinned-identity"]
        );
    }
}

#[test]
fn stdin_is_read_once_and_offers_no_command_on_a_file() {
    let run = Folder::new().pipe(&["check", "--json", "-", "-"], EXPORT.as_bytes());
    assert_eq!(run.ends(1, &[]).fields(&["path", "command"]), ["- null"; 9]);
}

#[test]
fn states_with_nothing_in_them_are_clean() {
    for text in [
        SCRUBBED,
        r#"{"version":3,"checkpoint":{"stack":"new"}}"#,
        r#"{"version":3,"deployment":null}"#,
        r#"{"version":4,"terraform_version":"1.12.0","resources":[]}"#,
        r#"{"version":3,"deployment":{"resources":null}}"#,
        r#"{"version":3,"terraform_version":"1.12.0"}"#,
        r#"{"version":3,"backend":{"type":"s3","config":{"access_key":"CANARY"}}}"#,
    ] {
        let run = Folder::with("s", text).run(&["check", "s"]);
        assert!(
            run.ends(0, &[])
                .text()
                .ends_with("\nclean: 1 file checked\n")
        );
    }
}

#[test]
fn a_credential_ranks_by_how_it_is_stored() {
    let keys =
        "clientSecret clientCertificate clientCertificatePassword oidcToken oidcRequestToken";
    for key in keys.split(' ') {
        for (value, rank) in [
            (json!("CANARY"), "clear-credential"),
            (json!(12345), "clear-credential"),
            (shown("CANARY"), "clear-credential"),
            (encrypted(), "encrypted-credential"),
            (json!(""), "pinned-identity"),
            (shown(""), "pinned-identity"),
        ] {
            let found = findings_in("azure", json!({key: value}));
            assert_eq!(found, [format!("{key} {rank}")]);
        }
    }
    assert!(findings_in("azure", json!({"clientSecret": null})).is_empty());
}

#[test]
fn modes_and_identities_are_pinned_whatever_their_value() {
    let keys = "useMsi useCli useAksWorkloadIdentity useDefaultAzureCredential clientId \
        clientIdFilePath oidcAudience \
        adoPipelineServiceConnectionId msiApiVersion";
    for key in keys.split(' ') {
        for value in [json!("true"), json!("false"), json!(false), encrypted()] {
            let found = findings_in("azure-native", json!({key: value}));
            assert_eq!(found, [format!("{key} pinned-identity")]);
        }
    }
}

#[test]
fn whatever_bypasses_the_broker_counts_at_the_recommended_gate() {
    for (package, key, value, bypasses) in [
        ("azure-native", "useOidc", json!("true"), true),
        ("azure-native", "useOidc", json!(true), true),
        ("azure-native", "useOidc", encrypted(), true),
        (
            "azure-native",
            "clientCertificatePath",
            json!("CANARY"),
            true,
        ),
        ("azure", "clientSecretFilePath", encrypted(), true),
        ("azuread", "oidcTokenFilePath", json!("CANARY"), true),
        ("azure-native", "useOidc", json!("false"), false),
        ("azure-native", "useMsi", json!("true"), false),
        ("azure", "useOidc", json!("true"), false),
        ("azure", "clientCertificatePath", json!(""), false),
    ] {
        let folder = Folder::with("s", export(&[provider(package, "p", json!({key: value}))]));
        let run = folder.run(&["check", "--fail-on", "pinned-endpoint", "s"]);
        let text = run.ends(bypasses.into(), &[]).text();
        let heading = match bypasses {
            true if key.ends_with("Path") => "external-credential",
            true => "pinned-endpoint",
            false => "pinned-identity",
        };
        assert!(
            text.starts_with(&format!("s:1: {heading}: {key}")),
            "{text}"
        );
        assert_eq!(text.contains("bypasses the broker"), bypasses, "{text}");
        assert!(
            !folder
                .run(&["scrub", "s"])
                .ends(0, &[])
                .text()
                .contains(key)
        );
    }
}

#[test]
fn the_worse_of_inputs_and_outputs_is_reported() {
    let mut both = provider("azure", "p", json!({"clientSecret": encrypted()}));
    both["outputs"] = json!({"clientSecret": "CANARY", "useCli": "true"});
    let found = Folder::with("s", export(&[both])).findings("s");
    assert_eq!(
        found,
        ["clientSecret clear-credential", "useCli pinned-identity"]
    );
}

#[test]
fn the_brokers_url_fails_the_gate_unless_azuread_has_managed_identity_off() {
    let beside = |url: &str, flag: &str| json!({"msiEndpoint": url, "useMsi": flag});
    assert_eq!(
        findings_in("azuread", beside(STANDARD_URL, "false")),
        ["msiEndpoint info", "useMsi info"]
    );
    let (url_only, flag_only) = (["msiEndpoint pinned-endpoint"], ["useMsi pinned-identity"]);
    for package in ["azuread", "azure"] {
        assert_eq!(
            findings_in(package, beside(STANDARD_URL, "true")),
            [url_only[0], flag_only[0]]
        );
        assert_eq!(
            findings_in(package, json!({"msiEndpoint": STANDARD_URL})),
            url_only
        );
    }
    assert_eq!(findings_in("azuread", json!({"useMsi": "true"})), flag_only);
    for url in [
        STANDARD_URL.replace("16925", "16926"),
        format!("{STANDARD_URL}/CANARY"),
    ] {
        let found = findings_in("azuread", beside(&url, "true"));
        assert_eq!(found, ["msiEndpoint pinned-endpoint", flag_only[0]]);
    }
    let keyed = json!({"msiEndpoint": STANDARD_URL.replace("//", "//azbroker:CANARY@")});
    assert_eq!(
        findings_in("azuread", keyed),
        ["msiEndpoint clear-credential"]
    );
}

#[test]
fn other_types_and_keys_that_name_the_target_are_no_findings() {
    let auth = json!({"clientSecret": "CANARY", "useMsi": "true"});
    let mut resources = ["okta", "my-azure", "aws", ""]
        .map(|package| provider(package, "p", auth.clone()))
        .to_vec();
    let mut child = provider("azure", "p", auth.clone());
    child["type"] = json!("my:index:Thing$pulumi:providers:azure");
    let target = json!({
        "subscriptionId": encrypted(), "tenantId": "t", "environment": "public",
        "metadataHost": "h", "auxiliaryTenantIds": "[]", "client_secret": "x", "features": auth,
    });
    resources.extend([child, provider("azure", "p", target)]);
    assert!(
        Folder::with("s", export(&resources))
            .findings("s")
            .is_empty()
    );
}

#[test]
fn escapes_in_keys_and_types_hide_nothing() {
    let text = export(&[provider("azure", "p", json!({"clientSecret": "CANARY"}))])
        .replace("clientSecret", r"client\u0053ecret")
        .replace("providers:azure", r"providers\u003aazure")
        .replace("inputs", r"\u0069nputs");
    let found = Folder::with("s", text).findings("s");
    assert_eq!(found, ["clientSecret clear-credential"]);
}

#[test]
fn a_variable_that_is_mapped_to_a_credential_is_an_external_credential() {
    for (target, is_credential) in [
        ("ARM_CLIENT_SECRET", true),
        ("AZURE_CLIENT_CERTIFICATE_PATH", true),
        ("ARM_OIDC_TOKEN", true),
        ("ARM_SUBSCRIPTION_ID", false),
    ] {
        let settings = json!({"__internal": {"envVarMappings": {"CANARY": target}}});
        let program = format!(
            "runtime: yaml\nresources:\n  p:\n    type: pulumi:providers:azure\n    options:\n      envVarMappings: {{CANARY: {target}}}"
        );
        for (name, text) in [
            ("s", export(&[provider("azure", "p", settings)])),
            ("Pulumi.yaml", program),
        ] {
            let run = Folder::with(name, text).run(&[
                "check",
                "--json",
                "--fail-on",
                "pinned-endpoint",
                name,
            ]);
            assert_eq!(
                run.ends(is_credential.into(), &[])
                    .fields(&["key", "heading", "scrub"]),
                vec!["envVarMappings external-credential never"; is_credential.into()]
            );
        }
    }
}

#[test]
fn auxiliary_tenants_are_a_notice() {
    for value in [json!(r#"["CANARY"]"#), json!(["CANARY"]), encrypted()] {
        let found = findings_in("azure-native", json!({"auxiliaryTenantIds": value}));
        assert_eq!(found, ["auxiliaryTenantIds notice"]);
    }
}

#[test]
fn kafka_credentials_count_only_in_clear_text() {
    let settings = json!({
        "saslPassword": "CANARY", "clientKey": shown("CANARY"), "clientKeyPassphrase": encrypted(),
        "saslAwsToken": "", "saslUsername": "u", "clientCert": "c",
    });
    let found = findings_in("kafka", settings);
    assert_eq!(
        found,
        [
            "clientKey clear-credential",
            "saslPassword clear-credential"
        ]
    );
}

#[test]
fn the_config_in_an_old_checkpoint_is_reported() {
    let text =
        r#"{"version":3,"checkpoint":{"config":{"azure:clientSecret":{"secure":"CANARY"}}}}"#;
    let run = Folder::with("s", text).run(&["check", "--json", "s"]);
    let found = run.fields(&["key", "rank", "scrub"]);
    assert_eq!(found, ["clientSecret encrypted-credential never"]);
}

#[test]
fn fail_on_changes_the_exit_code_and_hides_nothing() {
    let pinned = provider(
        "azure",
        "p",
        json!({"oidcRequestUrl": "https://CANARY.test"}),
    );
    let folder = Folder::with("s", export(&[pinned]));
    for (rank, code) in [
        ("clear-credential", 0),
        ("encrypted-credential", 0),
        ("pinned-endpoint", 1),
        ("pinned-identity", 1),
        ("notice", 1),
    ] {
        let run = folder.run(&["check", "--fail-on", rank, "s"]);
        assert!(run.ends(code, &[]).text().contains("oidcRequestUrl"));
        assert!(!run.text().contains("clean"));
    }
    (folder.run(&["check", "--fail-on", "high", "s"])).ends(2, &["pinned-endpoint"]);
}

#[test]
fn a_closed_stdout_is_no_crash() {
    // More than a pipe holds, since another test's child can hold the reading end for a moment.
    let large = checkpoint(EXPORT) + &" ".repeat(2 << 20);
    let folder = Folder::with("s", large);
    for (command, in_stderr) in [("check", ""), ("scrub", "incomplete")] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let child = folder
            .state(&[command, "s"])
            .stdout(writer)
            .spawn()
            .unwrap();
        Run::of(child).ends(1, &[in_stderr]);
    }
}

#[test]
fn every_help_has_an_example() {
    for args in [&["--help"][..], &["check", "--help"], &["scrub", "--help"]] {
        let run = Folder::new().run(args);
        assert!(run.ends(0, &[]).text().contains("Examples:\n  "));
    }
}
