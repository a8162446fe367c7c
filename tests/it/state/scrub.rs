//! What `scrub` removes and what it leaves.

use serde_json::{Value, json};

use super::support::*;

/// Scrubs providers that each hold a secret, or else a mode if named `ambient`. Gives the run, and which still do.
fn scrub(providers: &[(&str, Value)], flags: &[&str]) -> (Run, Vec<bool>) {
    let resources: Vec<_> = (providers.iter().cloned())
        .map(|(name, mut settings)| {
            if name == "ambient" {
                settings["useMsi"] = json!("true");
            } else if settings["clientSecret"].is_null() {
                settings["clientSecret"] = json!(format!("CANARY-{name}"));
            }
            provider("azure-native", name, settings)
        })
        .collect();
    let args = [&["scrub", "-"], flags].concat();
    let run = Folder::new().pipe(&args, export(&resources).as_bytes());
    let after = run.ends(0, &[]).json();
    let kept = (after["deployment"]["resources"].as_array().unwrap().iter())
        .map(|resource| {
            ["clientSecret", "useMsi"]
                .iter()
                .any(|key| resource.to_string().contains(key))
        })
        .collect();
    (run, kept)
}

#[test]
fn the_state_goes_to_stdout_and_the_summary_to_stderr() {
    let folder = Folder::with("export.json", settled(EXPORT));
    let run = folder.run(&["scrub", "export.json"]);
    assert_eq!(run.ends(0, &[]).text(), settled(SCRUBBED));
    insta::assert_snapshot!(run.stderr);
    assert_eq!(folder.get("export.json"), settled(EXPORT).as_bytes());
    assert_eq!(folder.list("", ""), ["export.json"]);
}

#[test]
fn a_clean_state_passes_through_a_pipe() {
    let run = Folder::new().pipe(&["scrub", "-"], settled(SCRUBBED).as_bytes());
    assert_eq!(
        run.ends(0, &["nothing to remove"]).text(),
        settled(SCRUBBED)
    );
}

#[test]
fn an_export_with_pending_operations_never_reaches_stdout_since_an_import_would_drop_them() {
    for export in [EXPORT, SCRUBBED] {
        for path in ["-", "s"] {
            let run = Folder::with("s", export).pipe(&["scrub", path], export.as_bytes());
            assert_eq!(
                run.ends(1, &["pending operations", "pulumi refresh"])
                    .text(),
                ""
            );
        }
    }
}

#[test]
fn the_backend_cache_gets_nulls_and_keeps_its_hash() {
    let run = Folder::new().pipe(&["scrub", "-"], CACHE.as_bytes());
    let expected = (CACHE.replace("\"CANARY-secret\"", "null")).replace("\"CANARY-oidc\"", "null");
    assert_eq!(run.ends(0, &["saved plans still hold"]).text(), expected);

    let cache = |key: &str, flag: &str| {
        let config = format!(r#"{{"access_key":{key},"use_msi":{flag},"key":"k"}}"#);
        format!(r#"{{"version":3,"backend":{{"type":"azurerm","config":{config}}}}}"#)
    };
    let run = Folder::new().pipe(&["scrub", "-"], cache("\"CANARY\"", "false").as_bytes());
    assert_eq!(
        run.ends(0, &["use_azuread_auth"]).text(),
        cache("null", "null")
    );
}

#[test]
fn a_repeated_key_goes_every_time() {
    let state = |inputs: &str| {
        let resource = format!(r#"{{"type":"pulumi:providers:azure","inputs":{{{inputs}}}}}"#);
        format!(r#"{{"version":3,"deployment":{{"resources":[{resource}]}}}}"#)
    };
    let twice = state(r#""oidcToken":"CANARY","a":1,"oidcToken":"CANARY""#);
    let run = Folder::new().pipe(&["scrub", "-"], twice.as_bytes());
    assert_eq!(run.text(), state(r#""a":1"#));
}

#[test]
fn a_provider_with_auxiliary_tenants_is_named_and_left() {
    let providers = [
        (
            "peer",
            json!({"clientId": "a", "auxiliaryTenantIds": "[\"t\"]"}),
        ),
        ("plain", json!({"clientId": "a"})),
    ];
    let (run, kept) = scrub(&providers, &[]);
    run.ends(0, &["::peer: it has auxiliary tenants", "--all-providers"]);
    assert_eq!(kept, [true, false]);

    let (run, kept) = scrub(&providers, &["--all-providers"]);
    assert_eq!(kept, [false, false]);
    assert_eq!(run.text().matches("auxiliaryTenantIds").count(), 2);
}

#[test]
fn providers_whose_readable_ids_differ_are_named_and_left() {
    for (key, word) in [("clientId", "client"), ("tenantId", "tenant")] {
        let providers = [
            ("a", json!({key: "CANARY-1", "clientSecret": "CANARY"})),
            (
                "b",
                json!({key: shown("CANARY-2"), "clientSecret": "CANARY"}),
            ),
            ("ambient", json!({})),
        ];
        let (run, kept) = scrub(&providers, &[]);
        let why = |name| format!("::{name}: the providers' {word} ids differ");
        run.ends(0, &[&why("a"), &why("b")]);
        assert_eq!(kept, [true, true, false]);
        let report = Folder::new().pipe(&["check", "--json", "-"], &run.stdout);
        assert!(
            report
                .fields(&["scrub"])
                .iter()
                .all(|when| when == "all-providers")
        );

        assert_eq!(scrub(&providers, &["--all-providers"]).1, [false; 3]);
    }
}

#[test]
fn one_identity_is_not_several() {
    let id = |text: &str| json!({"clientId": text});
    for providers in [
        [("a", id("ABC")), ("b", id("abc"))],
        [
            ("a", id("abc")),
            ("b", json!({"clientId": "", "clientSecret": "CANARY-a"})),
        ],
        [("a", json!({})), ("b", json!({"clientSecret": "CANARY-a"}))],
    ] {
        let (run, kept) = scrub(&providers, &[]);
        assert_eq!(kept, [false, false]);
        assert!(!run.stderr.contains("encrypted"));
    }
}

#[test]
fn providers_whose_ids_cannot_be_compared_are_named_and_left() {
    for (first, second) in [
        (
            json!({"clientId": encrypted()}),
            json!({"clientId": encrypted()}),
        ),
        (json!({"clientId": encrypted()}), json!({"clientId": "b"})),
        (json!({"tenantId": encrypted()}), json!({"tenantId": "b"})),
        (json!({"clientIdFilePath": "a"}), json!({"clientId": "a"})),
        (json!({}), json!({})),
        (json!({"clientId": "a"}), json!({})),
        (
            json!({"clientSecret": encrypted()}),
            json!({"clientSecret": encrypted()}),
        ),
        (
            json!({}),
            json!({"clientSecret": "", "clientCertificatePath": "b"}),
        ),
    ] {
        let providers = [("a", first), ("b", second), ("ambient", json!({}))];
        let (run, kept) = scrub(&providers, &[]);
        run.ends(
            0,
            &[
                "::b: the providers' ids cannot be compared",
                "--all-providers",
            ],
        );
        assert_eq!(kept, [true, true, false]);
        assert_eq!(scrub(&providers, &["--all-providers"]).1, [false; 3]);
    }
}

#[test]
fn a_provider_that_maps_a_variable_to_its_secret_keeps_its_client_id() {
    let mapped =
        json!({"clientId": "a", "__internal": {"envVarMappings": {"MINE": "ARM_CLIENT_SECRET"}}});
    let text = export(&[provider("azure", "p", mapped)]);
    let run = Folder::new().pipe(&["scrub", "-"], text.as_bytes());
    assert_eq!(run.ends(0, &["a variable of its own"]).text(), text);
}

#[test]
fn the_brokers_url_goes_even_from_a_provider_that_keeps_its_identity() {
    let state = |url: Option<&str>| {
        export(&["a", "b"].map(|id| {
            let mut settings = json!({"clientId": id, "useMsi": "true"});
            url.inspect(|url| settings["msiEndpoint"] = json!(url));
            provider("azuread", id, settings)
        }))
    };
    let run = Folder::new().pipe(&["scrub", "-"], state(Some(STANDARD_URL)).as_bytes());
    assert_eq!(run.ends(0, &["left clientId, useMsi"]).text(), state(None));
}

#[test]
fn wrong_usage_names_the_way_out() {
    let folder = Folder::with("s.json", EXPORT);
    (folder.run(&["scrub", "--write", "-"])).ends(2, &["leave out --write"]);
    (folder.run(&["scrub", "."])).ends(2, &["is a folder", "--write"]);
}

#[test]
fn one_encrypted_id_has_nothing_to_be_compared_with() {
    let (run, kept) = scrub(
        &[(
            "only",
            json!({"clientId": encrypted(), "tenantId": encrypted()}),
        )],
        &[],
    );
    assert_eq!(kept, [false]);
    assert!(!run.stderr.contains("compared"), "{}", run.stderr);
}

#[test]
fn an_imported_checkpoint_is_scrubbed_and_keeps_its_capitals() {
    let imported = |export| checkpoint(export).replace("latest", "Latest");
    let run = Folder::new().pipe(&["scrub", "-"], imported(EXPORT).as_bytes());
    assert_eq!(run.ends(0, &[]).text(), imported(SCRUBBED));
}

#[test]
fn a_state_that_needs_the_broker_fails_the_gate_and_is_cured() {
    let state = |settings| export(&[provider("azuread", "p", settings)]);
    let folder = Folder::with(
        "s",
        state(json!({"msiEndpoint": STANDARD_URL, "useMsi": "true"})),
    );
    let run = folder.run(&["check", "--fail-on", "pinned-endpoint", "s"]);
    assert!(run.ends(1, &[]).text().contains("wherever no broker runs"));
    assert_eq!(
        folder.run(&["scrub", "s"]).ends(0, &[]).text(),
        state(json!({}))
    );
}

#[test]
fn the_providers_of_other_services_are_left() {
    let text = export(&[
        provider("azuredevops", "p", json!({"clientSecret": "CANARY"})),
        provider("databricks", "q", json!({"azureUseMsi": "true"})),
    ]);
    let run = Folder::new().pipe(&["scrub", "--all-providers", "-"], text.as_bytes());
    assert_eq!(
        run.ends(0, &["left clientSecret", "left azureUseMsi"])
            .text(),
        text
    );
}

#[test]
fn a_replaced_provider_is_compared_with_its_successor() {
    for ids in [[json!("old"), json!("new")], [encrypted(), encrypted()]] {
        let mut copies = ids.map(|id| {
            provider(
                "azure",
                "p",
                json!({"clientId": id, "clientSecret": encrypted()}),
            )
        });
        copies[0]["delete"] = json!(true);
        let text = export(&copies);
        let run = Folder::new().pipe(&["scrub", "-"], text.as_bytes());
        assert_eq!(run.ends(0, &["--all-providers"]).text(), text);
        assert!(
            run.stderr.starts_with("left 4 settings in stdin\n"),
            "{}",
            run.stderr
        );
    }
}
