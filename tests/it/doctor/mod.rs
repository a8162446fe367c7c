//! `azbroker doctor`, through the real binary.

use kit::*;

/// Returns the JSON report, after checking that it is safe to paste.
fn report(sandbox: &Sandbox, code: i32) -> Value {
    let output = sandbox.run(["doctor", "--json"]).exits(code);
    assert_safe(sandbox, &output);
    serde_json::from_str(&output.stdout).unwrap()
}

fn assert_safe(sandbox: &Sandbox, output: &Output) {
    let text = format!("{}{}", output.stdout, output.stderr);
    assert_no_secrets(&text);
    let (person, app, system) = (Identity::person(), Identity::app(), Identity::system());
    let home = sandbox.home().display().to_string();
    for private in [
        person.name(),
        &person.object_id,
        &app.client_id,
        &system.client_id,
        TENANT,
        SUBSCRIPTION,
        &home,
    ] {
        assert!(!text.contains(private), "{private} is in:\n{text}");
    }
}

fn row<'a>(report: &'a Value, source: &str) -> &'a Value {
    report["sources"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["source"] == source)
        .unwrap()
}

#[track_caller]
fn assert_check(report: &Value, name: &str, level: &str, words: &[&str]) {
    let checks = report["checks"].as_array().unwrap();
    let found = checks
        .iter()
        .find(|check| check["check"] == name && check["level"] == level);
    assert_mentions(
        &found
            .unwrap_or_else(|| panic!("no {level} about {name} in {report:#}"))
            .to_string(),
        words,
    );
}

/// A signed-in laptop with Entra in reach.
fn laptop_with_entra() -> (Sandbox, FakeAz, Entra) {
    let (mut sandbox, entra) = (Sandbox::new(), Entra::start());
    let az = sandbox.signed_in_az();
    sandbox.attach(&entra);
    (sandbox, az, entra)
}

#[test]
fn text_and_json_of_a_troubled_machine() {
    let (mut sandbox, _az, _entra) = laptop_with_entra();
    let imds = ManagedIdentity::imds([Identity::system()]);
    sandbox
        .attach(&imds)
        .use_secret(&Identity::app())
        .set("AZBROKER_PROBE_TIMEOUT", "10s");
    sandbox
        .set("ARM_CLIENT_SECRET", "PLANTED-wrong")
        .set("ARM_ACCESS_KEY", "PLANTED-key");
    sandbox.set("HTTP_PROXY", "http://user:PLANTED@127.0.0.1:9");
    sandbox.write(
        "main.tf",
        "provider \"azurerm\" {\n  client_secret = \"PLANTED-in-source\"\n}\n",
    );
    let filters = vec![
        (r" +\d+ ms", "  [time]"),
        (r#""time_ms": \d+"#, r#""time_ms": 0"#),
        (env!("CARGO_PKG_VERSION"), "[version]"),
    ];
    insta::with_settings!({ filters => filters }, {
        for (name, args) in [("text", &["doctor"][..]), ("json", &["doctor", "--json"])] {
            let output = sandbox.run(args).exits(1);
            assert_safe(&sandbox, &output);
            insta::assert_snapshot!(name, output.stdout);
        }
    });
}

#[test]
fn a_healthy_laptop_has_one_chosen_source_and_nothing_else_to_say() {
    let (mut sandbox, _az, _entra) = laptop_with_entra();
    let imds = ManagedIdentity::imds([Identity::system()]);
    sandbox.attach(&imds).set("AZBROKER_PROBE_TIMEOUT", "10s");
    let report = report(&sandbox, 0);
    assert_eq!(row(&report, "azure-cli")["verdict"], "chosen");
    assert_eq!(row(&report, "managed-identity")["verdict"], "ready");
    assert_eq!(row(&report, "client-secret")["verdict"], "absent");
    assert_eq!(
        (&report["ok"], &report["checks"]),
        (&json!(true), &json!([]))
    );
}

#[test]
fn with_no_source_it_gives_the_error_that_a_run_would() {
    let report = report(&Sandbox::new(), 1);
    assert_mentions(
        &report["summary"].to_string(),
        &["no credential found", "az login"],
    );
}

#[test]
fn hanging_sources_are_probed_side_by_side() {
    let (mut sandbox, az, entra) = laptop_with_entra();
    let imds = ManagedIdentity::imds([Identity::system()]);
    sandbox.attach(&imds).use_secret(&Identity::app());
    sandbox
        .set("AZBROKER_PLATFORM", "azure")
        .set("AZBROKER_REQUEST_TIMEOUT", "6s");
    az.fail(Fault::Silent);
    entra.fail(Fault::Silent);
    imds.fail(Fault::Silent);
    let start = std::time::Instant::now();
    let report = report(&sandbox, 1);
    assert!(
        start.elapsed() < seconds(17),
        "three timeouts in a row would take 18 s"
    );
    for source in ["client-secret", "managed-identity", "azure-cli"] {
        assert_eq!(row(&report, source)["verdict"], "broken", "{source}");
    }
}

#[test]
fn a_long_probe_still_ends_at_request_timeout() {
    let mut sandbox = Sandbox::new();
    let imds = ManagedIdentity::imds([Identity::system()]);
    imds.fail(Fault::Silent);
    sandbox
        .attach(&imds)
        .set("AZBROKER_PROBE_TIMEOUT", "10m")
        .set("AZBROKER_REQUEST_TIMEOUT", "1s");
    assert_mentions(
        &row(&report(&sandbox, 1), "managed-identity").to_string(),
        &["silent for 1s"],
    );
}

#[test]
fn each_common_entra_code_gets_a_sentence_and_a_fix_here_and_at_the_endpoint() {
    for (code, sentence, fix) in [
        (7000215, "secret is wrong", "not its id"),
        (7000222, "secret has expired", "new secret"),
        (700016, "no such application", "client id"),
        (90002, "tenant is unknown", "tenant id"),
        (700213, "no federated credential matches", "subject"),
        (700024, "assertion has expired", "fresh"),
        (50076, "MFA", "az login"),
    ] {
        let (mut sandbox, entra) = (Sandbox::new(), Entra::start());
        sandbox.attach(&entra).use_secret(&Identity::app());
        entra.fail(Fault::Reply(Entra::error(
            400,
            "invalid_client",
            code,
            "Refused for 'Private Org'.",
        )));
        let summary = report(&sandbox, 1)["summary"].to_string();
        let words = [sentence, fix, &format!("AADSTS{code}")];
        assert_mentions(&summary, &words);
        assert!(!summary.contains("Private Org"), "{summary}");
        assert_mentions(&sandbox.serve().ask(VAULT).refusal("source_failed"), &words);
    }
}

#[test]
fn an_untrusted_ca_is_the_first_thing_said() {
    let (mut sandbox, _az, _entra) = laptop_with_entra();
    let other_ca = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/certificates/client.crt"
    );
    sandbox.set("SSL_CERT_FILE", other_ca);
    assert_check(
        &report(&sandbox, 1),
        "tls",
        "problem",
        &["not trusted", "SSL_CERT_FILE"],
    );
    sandbox.use_secret(&Identity::app());
    let text = sandbox.run(["doctor"]).exits(1).stdout;
    assert_mentions(
        text.lines().next().unwrap(),
        &["No token", "certificate is not trusted"],
    );
}

#[test]
fn a_skewed_clock_is_named_and_comes_before_what_it_causes() {
    let (mut sandbox, _az, entra) = laptop_with_entra();
    entra.set_clock_ahead(3 * 3600);
    assert_check(
        &report(&sandbox, 1),
        "clock",
        "problem",
        &["180 minutes behind"],
    );

    let imds = ManagedIdentity::imds([Identity::system()]);
    imds.set_clock_ahead(-3 * 3600);
    entra.set_clock_ahead(-3 * 3600);
    sandbox
        .attach(&imds)
        .set("AZBROKER_SOURCE", "managed-identity");
    let report = report(&sandbox, 1);
    assert!(
        report["summary"]["message"]
            .as_str()
            .unwrap()
            .starts_with("clock skew"),
        "{report:#}"
    );
}

#[test]
fn a_taken_port_is_noted() {
    let (mut sandbox, _az, _entra) = laptop_with_entra();
    let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.set("AZBROKER_LISTEN", holder.local_addr().unwrap().to_string());
    assert_check(&report(&sandbox, 0), "port", "note", &["taken"]);
}

#[test]
fn under_a_broker_what_bypasses_it_is_a_problem() {
    let (mut sandbox, entra) = (Sandbox::new(), Entra::start());
    let _az = sandbox.az();
    sandbox.attach(&entra).use_secret(&Identity::app());
    let exec = sandbox.exec([]);
    let inside = exec.cmd.run([azbroker(), "doctor", "--json"]).json();
    assert_mentions(
        &inside["summary"].to_string(),
        &["the broker at", "client-secret"],
    );
    assert_eq!(inside["checks"], json!([]));

    // The run's variables, after a login shell has reset PATH and a script has set a secret.
    for name in ["AZBROKER_URL", "AZBROKER_STAND_IN"] {
        sandbox.set(name, exec.cmd.var(name).unwrap());
    }
    let report = report(sandbox.set("HTTPS_PROXY", "http://127.0.0.1:9"), 1);
    assert_check(&report, "variables", "problem", &["ARM_CLIENT_SECRET"]);
    assert_check(&report, "proxy", "problem", &["HTTPS_PROXY", "NO_PROXY"]);
    assert_check(&report, "stand-in", "problem", &["shadowed"]);
}

#[test]
fn sources_that_are_not_named_are_not_tried() {
    let (mut sandbox, _az, entra) = laptop_with_entra();
    let report = report(sandbox.set("AZBROKER_SOURCE", "emulator"), 0);
    assert_eq!(row(&report, "emulator")["verdict"], "chosen");
    assert_mentions(&row(&report, "azure-cli").to_string(), &["not tried"]);
    assert_eq!(entra.count(), 0);
}

#[test]
fn errors_that_name_a_file_hide_the_home_folder() {
    let (sandbox, az, _entra) = laptop_with_entra();
    std::fs::write(az.profile(), "{").unwrap();
    assert_mentions(
        &report(&sandbox, 1)["summary"].to_string(),
        &["cannot read ~", "azureProfile.json"],
    );
    sandbox.write("home/.config/azbroker/config.toml", "sorce = 1");
    assert_safe(
        &sandbox,
        &sandbox
            .run(["doctor"])
            .exits(2)
            .says(&["did you mean source"]),
    );
}

#[test]
fn a_block_that_bypasses_the_broker_is_a_problem_and_a_mode_is_a_note() {
    let mut sandbox = Sandbox::new();
    sandbox.set("AZBROKER_SOURCE", "emulator");
    for (key, value, level, code) in [
        ("client_secret", "var.s", "problem", 1),
        ("client_secret_file_path", "\"s\"", "problem", 1),
        ("use_msi", "true", "note", 0),
    ] {
        sandbox.write("main.tf", format!("provider azurerm {{ {key} = {value} }}"));
        assert_check(&report(&sandbox, code), "state", level, &[key]);
    }
}

#[test]
fn an_exported_key_that_was_rotated_since_is_a_problem() {
    let mut sandbox = Sandbox::new();
    let key = sandbox.write("key", "PLANTED-old".repeat(4));
    sandbox
        .set("AZBROKER_SOURCE", "emulator")
        .set("AZBROKER_KEY_FILE", key);
    let serve = sandbox.serve();
    sandbox.eval_env(&["--url", &serve.url]);
    assert_eq!(report(&sandbox, 0)["checks"], json!([]));

    sandbox.write("key", "PLANTED-new".repeat(4));
    // The daemon takes a moment to notice the new file.
    let start = std::time::Instant::now();
    let is_noticed = || sandbox.run(["doctor"]).stdout.contains("IDENTITY_HEADER");
    while !is_noticed() && start.elapsed() < seconds(30) {}
    let words = ["IDENTITY_HEADER", "the key is wrong", "azbroker env"];
    assert_check(&report(&sandbox, 1), "key", "problem", &words);
}

#[test]
fn an_unreadable_key_file_is_a_problem() {
    let mut sandbox = Sandbox::new();
    let missing = sandbox.path("missing");
    sandbox
        .set("AZBROKER_SOURCE", "emulator")
        .set("AZBROKER_KEY_FILE", missing);
    assert_check(&report(&sandbox, 1), "key", "problem", &["cannot be read"]);
}

#[test]
fn the_audit_log_is_tried_and_never_created() {
    let mut sandbox = Sandbox::new();
    sandbox.set("AZBROKER_SOURCE", "emulator");
    let (folder, log) = (sandbox.path("logs"), sandbox.path("logs/audit.jsonl"));
    sandbox.set("AZBROKER_AUDIT_LOG", &log);
    assert_check(
        &report(&sandbox, 1),
        "audit-log",
        "problem",
        &["audit.jsonl"],
    );

    std::fs::create_dir(&folder).unwrap();
    assert_eq!(report(&sandbox, 0)["checks"], json!([]));
    assert_eq!(folder.read_dir().unwrap().count(), 0);

    std::fs::write(&log, "kept\n").unwrap();
    assert_eq!(report(&sandbox, 0)["checks"], json!([]));
    assert_eq!(std::fs::read_to_string(&log).unwrap(), "kept\n");

    sandbox.set("AZBROKER_AUDIT_LOG", &folder);
    assert_check(
        &report(&sandbox, 1),
        "audit-log",
        "problem",
        &["cannot be written"],
    );
}

#[test]
fn under_a_broker_no_source_is_chosen_and_a_removed_one_is_not_broken() {
    let (mut sandbox, _az, _entra) = laptop_with_entra();
    let serve = sandbox.use_secret(&Identity::app()).serve();
    sandbox.eval_env(&["--url", &serve.url]);
    let secret = row(&report(&sandbox, 0), "client-secret").clone();
    assert_eq!(
        (&secret["verdict"], &secret["fix"]),
        (&json!("absent"), &Value::Null)
    );
    let text = sandbox.run(["doctor"]).exits(0).stdout;
    assert_mentions(&text, &["use the broker, and none of these"]);

    let named = report(sandbox.set("AZBROKER_SOURCE", "azure-cli"), 0);
    assert_eq!(row(&named, "azure-cli")["verdict"], "ready");

    drop(serve);
    assert_eq!(row(&report(&sandbox, 1), "azure-cli")["verdict"], "chosen");
}

#[test]
fn names_with_spaces_and_apostrophes_are_hidden_whole() {
    let (mut sandbox, _az, entra) = laptop_with_entra();
    let summary = report(sandbox.set("USER", "azure"), 0)["summary"].to_string();
    assert_mentions(&summary, &["azure-cli gives tokens"]);

    sandbox.use_secret(&Identity::app());
    for (said, safe) in [
        ("In 'Bob's Burgers Ltd' today", "In '<name>' today"),
        (
            "In 'James' Burgers' or 'Rock 'n' Roll'.",
            "In '<name>' or '<name>'.",
        ),
        (
            r"See C:\Users\John Smith\x\ca.pem now",
            "See .../ca.pem now",
        ),
        ("See /mnt/c/Users/Pat O'Brien/key now", "See .../<name> now"),
        ("See /home/john.smith: denied", "See .../<name> denied"),
    ] {
        entra.fail(Fault::Reply(Entra::error(
            400,
            "invalid_client",
            700016,
            said,
        )));
        let report = report(&sandbox, 1);
        assert_mentions(report["summary"]["message"].as_str().unwrap(), &[safe]);
    }
}
