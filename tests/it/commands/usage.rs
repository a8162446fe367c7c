//! `--help`, wrong usage, `token`, `whoami` and `serve`.

use std::process::Stdio;

use kit::*;

#[test]
fn every_command_has_help_with_an_example() {
    let sandbox = Sandbox::new();
    for words in subcommands() {
        let help = finish(sandbox.command(&words).arg("--help")).success();
        let command = format!("azbroker {}", words.join(" "));
        let (_, example) = help.stdout.split_once("Example").expect(&command);
        assert_mentions(example, &[&command]);
        assert_eq!(help.stderr, "");
    }
    let version = sandbox.run(["--version"]).success().stdout;
    assert_mentions(&version, &[env!("CARGO_PKG_VERSION")]);
}

#[test]
fn wrong_usage_exits_2_and_prints_no_result() {
    let sandbox = emulated();
    for args in [
        &[][..],
        &["tokne"],
        &["token", "--format", "yaml"],
        &["token", "--resource", "@file"],
        &["token", "--resource", ""],
        &["whoami", "extra"],
        &["serve", "--client-secret", "x"],
    ] {
        let output = sandbox.run(args).exits(2);
        assert_eq!(output.stdout, "", "{args:?}");
        assert_ne!(output.stderr, "", "{args:?}");
    }
}

#[test]
fn token_prints_one_line_for_arm_by_default() {
    let (sandbox, _az) = laptop();
    let output = sandbox.run(["token"]);
    assert_eq!(output.stdout.lines().count(), 1);
    assert_eq!(output.claims()["aud"], sandbox.arm_resource());
}

#[test]
fn token_as_json_has_the_endpoints_fields() {
    let (sandbox, _az) = laptop();
    let args = ["token", "--format", "json", "--resource", DATABASE];
    let body = sandbox.run(args).json();
    let claims = Claims::of(body["access_token"].as_str().unwrap());
    assert_eq!(claims["aud"], DATABASE);
    assert_eq!(body["resource"], DATABASE);
    assert_eq!(body["expires_on"], claims["exp"].to_string());
}

#[test]
fn whoami_names_the_identity_and_no_token() {
    let (sandbox, _az) = laptop();
    let person = Identity::person();
    let json = sandbox.run(["whoami", "--json"]).json();
    let text = sandbox.run(["whoami"]).success().stdout;
    for (field, value) in [
        ("source", "azure-cli"),
        ("tenant_id", TENANT),
        ("object_id", &person.object_id),
        ("client_id", AZURE_CLI_CLIENT_ID),
        ("name", person.name()),
        ("subscription_id", SUBSCRIPTION),
    ] {
        assert_eq!(json[field], value, "{field}");
        assert_mentions(&text, &[value]);
    }
    assert_no_secrets(&format!("{json}{text}"));
}

#[test]
fn a_failure_exits_1_and_prints_no_result() {
    let sandbox = Sandbox::new();
    for command in ["token", "whoami"] {
        let output = sandbox.run([command]).exits(1).says(&["az login"]);
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn the_emulator_needs_no_account_and_asks_nobody() {
    let (mut sandbox, imds) = virtual_machine();
    let az = sandbox.signed_in_az();
    sandbox.set("AZBROKER_SOURCE", "emulator");
    let claims = get_token(&sandbox).claims();
    assert_eq!(claims["aud"], VAULT);
    assert!(!claims.expired());
    assert_eq!(
        sandbox.run(["whoami", "--json"]).json()["source"],
        "emulator"
    );
    assert_eq!((imds.count(), az.count()), (0, 0));
}

#[test]
fn token_and_whoami_use_the_live_broker() {
    let (daemons, _imds) = virtual_machine();
    let serve = daemons.serve();
    let (mut sandbox, az) = laptop();
    sandbox.set("AZBROKER_URL", &serve.url);
    assert_eq!(get_token(&sandbox).stdout.trim(), serve.ask(VAULT).token());
    let whoami = sandbox.run(["whoami", "--json"]).json();
    assert_eq!(whoami["source"], "managed-identity");
    assert_eq!(az.count(), 0);
}

#[test]
fn with_no_broker_at_the_url_token_chooses_a_source_itself() {
    let (mut sandbox, _az) = laptop();
    let closed = ClosedPort::reserve();
    sandbox.set("AZBROKER_URL", closed.url("http"));
    get_token(&sandbox).claims().assert_is(&Identity::person());
}

#[test]
fn serve_fails_on_a_taken_port() {
    let holder = Server::http(|_| Reply::new(404, ""));
    let address = format!("127.0.0.1:{}", holder.port());
    let output = emulated().run(["serve", "--listen", &address]);
    output.exits(1).says(&[&address, "listen"]);
}

#[test]
fn no_command_leaks_a_secret_at_trace_level() {
    let (laptop, _az) = laptop();
    let (machine, _imds) = virtual_machine();
    let (runner, _entra) = runner();
    // The kit searches each process's stderr for secrets when the process ends or is dropped.
    for mut sandbox in [laptop, machine, runner] {
        sandbox.set("RUST_LOG", "trace");
        assert!(get_token(&sandbox).success().stdout.contains(PLANTED));
        assert_no_secrets(&sandbox.run(["whoami"]).success().stdout);
        let exec = sandbox.exec([]);
        let key = exec.cmd.var("IDENTITY_HEADER").unwrap().to_owned();
        let call = exec.call(VAULT).header("X-IDENTITY-HEADER", &key);
        call.send().token();
        exec.ask(UNKNOWN_RESOURCE).refusal("source_failed");
        assert!(!exec.finish(0).success().stderr.contains(&key));
        for file in walkdir::WalkDir::new(sandbox.root()).into_iter().flatten() {
            if file.file_type().is_file() {
                assert_no_secrets(&std::fs::read_to_string(file.path()).unwrap_or_default());
            }
        }
    }
}

#[test]
fn a_reader_that_has_gone_causes_no_panic() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let sandbox = emulated();
    let mut command = sandbox.command(["token"]);
    command.stdout(writer).stderr(Stdio::piped());
    let output = Process::spawn_as_is(&mut command).wait();
    assert!(!output.stderr.contains("panicked"), "{output:?}");
    assert!(matches!(output.code, Some(0 | 1)), "{output:?}");
}

#[test]
fn token_knows_each_service_in_each_cloud() {
    let sandbox = emulated();
    for (args, audience) in [
        ("--for vault", VAULT),
        ("--for vault --cloud china", "https://vault.azure.cn"),
        ("--for sql", DATABASE),
        ("--for storage --cloud usgovernment", STORAGE),
        (
            "--for postgres --cloud usgovernment",
            "https://ossrdbms-aad.database.usgovcloudapi.net",
        ),
        ("--for mysql", "https://ossrdbms-aad.database.windows.net"),
        ("--for acr", "https://containerregistry.azure.net"),
        ("--for aks", "6dae42f8-4368-4678-94ff-3960e28e3630"),
        ("--for devops", DevOps::RESOURCE),
        ("--for arm", &sandbox.arm_resource()),
        ("--for graph", &sandbox.graph_resource()),
        ("--scope api://mock/.default", "api://mock"),
    ] {
        assert_eq!(
            sandbox.run(format!("token {args}").split(' ')).claims()["aud"],
            audience
        );
    }
    let run = sandbox.exec(["--cloud", "china"]);
    let in_china = run.cmd.run([azbroker(), "token", "--for", "vault"]);
    assert_eq!(in_china.claims()["aud"], "https://vault.azure.cn");
    sandbox
        .run(["token", "--scope", "https://graph.mock.test/User.Read"])
        .exits(2)
        .says(&["/.default"]);
    sandbox
        .run(["token", "--for", "vault", "--resource", VAULT])
        .exits(2);
}

#[test]
fn whoami_adds_names_and_the_tokens_age() {
    let (sandbox, az) = laptop();
    let profile = std::fs::read_to_string(az.profile()).unwrap();
    std::fs::write(
        az.profile(),
        profile.replace(r#""state""#, r#""tenantDisplayName":"Mock Ltd","state""#),
    )
    .unwrap();
    let json = whoami(&sandbox);
    assert_eq!(
        [&json["subscription_name"], &json["tenant_name"]],
        ["Mock 1111", "Mock Ltd"]
    );
    assert!(json["token_age_seconds"].as_u64().unwrap() < 600);
    assert_mentions(
        &sandbox.run(["whoami"]).success().stdout,
        &["Mock Ltd", "token_age", " min"],
    );
}

#[test]
fn short_help_fits_a_screen_and_long_help_has_the_flags_that_matter() {
    let mut sandbox = Sandbox::new();
    sandbox.set("COLUMNS", "80").set("LINES", "24");
    for words in subcommands().into_iter().chain([vec![]]) {
        let command = words.join(" ");
        let help = sandbox
            .run(format!("{command} -h").split_whitespace())
            .success()
            .stdout;
        assert!(
            help.lines().count() <= 24 && help.lines().all(|line| line.chars().count() <= 80),
            "{help}"
        );
        assert!(!help.contains("--shutdown-delay"), "{help}");
    }
    assert_mentions(
        &sandbox.run(["exec", "-h"]).stdout,
        &["--profile", "--help"],
    );
    let long_help = |command| sandbox.run([command, "--help"]).success().stdout;
    assert_mentions(&long_help("serve"), &["--shutdown-delay", "--imds-url"]);
    let of_exec = long_help("exec");
    assert_mentions(&of_exec, &["--allow-resources", "serve --help"]);
    assert!(!of_exec.contains("--shutdown-delay"), "{of_exec}");
    assert!(long_help("logout").lines().count() <= 24);
    sandbox.run(["logout", "--shutdown-delay", "1s"]).success();
    assert_mentions(&sandbox.run(["--help"]).stdout, &["flush", "credential"]);
}
