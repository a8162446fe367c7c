//! `azbroker env`, and how other commands treat its exports. The system tests run it in real shells.

use kit::*;

fn changes(sandbox: &Sandbox, flags: &[&str]) -> Value {
    sandbox
        .run([&["env", "--format", "json"], flags].concat())
        .json()
}

/// Reads a `GITHUB_ENV` file as the runner does.
fn read_github_file(text: &str) -> Value {
    let (mut lines, mut variables) = (text.lines(), json!({}));
    while let Some(line) = lines.next() {
        match line
            .split_once("<<")
            .filter(|(name, _)| !name.contains('='))
        {
            Some((name, end)) => {
                let value = Vec::from_iter(lines.by_ref().take_while(|line| *line != end));
                variables[name] = value.join("\n").into();
            }
            None => {
                let (name, value) = line.split_once('=').unwrap();
                variables[name] = value.into();
            }
        }
    }
    variables
}

#[test]
fn env_needs_no_daemon_and_no_source_and_leaves_ids_to_the_settings() {
    let (mut sandbox, az) = laptop();
    let (_, broker) = fix_port(&mut sandbox);
    let set = changes(&sandbox, &[])["set"].take();
    assert_eq!(set["AZBROKER_URL"], broker.url);
    for name in ["ARM_MSI_ENDPOINT", "IDENTITY_ENDPOINT"] {
        assert_eq!(set[name], format!("{}{TOKEN_PATH}", broker.url));
    }
    assert!(set["ARM_USE_MSI"].is_null() && set["AZBROKER_STAND_IN"].is_string());
    assert!(set["IDENTITY_HEADER"].is_string());
    assert!(set["ARM_TENANT_ID"].is_null() && set["ARM_SUBSCRIPTION_ID"].is_null());
    let named = changes(&sandbox, &["--subscription-id", SECOND_SUBSCRIPTION]);
    assert_eq!(named["set"]["ARM_SUBSCRIPTION_ID"], SECOND_SUBSCRIPTION);
    assert_eq!(az.count() + az.other_calls().len(), 0);
}

#[test]
fn every_format_removes_a_credential_or_fails_and_none_shows_it() {
    let (sandbox, _entra) = runner();
    for format in ["sh", "fish", "powershell", "cmd", "json"] {
        let stdout = sandbox.run(["env", "--format", format]).success().stdout;
        assert_mentions(&stdout, &["ARM_CLIENT_SECRET"]);
        assert_no_secrets(&stdout);
    }
    for format in ["dotenv", "github"] {
        let output = sandbox.run(["env", "--format", format]).exits(1);
        assert_eq!(output.says(&["ARM_CLIENT_SECRET"]).stdout, "");
    }
}

#[test]
fn a_github_file_keeps_values_that_hold_its_own_syntax() {
    let mut sandbox = Sandbox::new();
    for value in ["a<<b", "a\nAZBROKER_END\nFORGED=1\nEOF\n'\"$\\"] {
        sandbox.set("NO_PROXY", value);
        let file = sandbox.run(["env", "--format", "github"]).success().stdout;
        let variables = read_github_file(&file);
        for name in ["NO_PROXY", "IDENTITY_ENDPOINT"] {
            assert_eq!(variables[name], changes(&sandbox, &[])["set"][name]);
        }
        assert!(variables["FORGED"].is_null());
        assert!(variables["NO_PROXY"].as_str().unwrap().starts_with(value));
    }
}

/// The runner prints each variable of `GITHUB_ENV` in the log of every later step.
#[test]
fn on_github_the_runner_is_told_to_mask_the_key() {
    let (mut sandbox, key) = (Sandbox::new(), "k".repeat(32));
    set_key(&mut sandbox, &key);
    let stderr = |sandbox: &Sandbox| sandbox.run(["env", "--format", "github"]).success().stderr;
    assert!(!stderr(&sandbox).contains(&key));
    let on_github = stderr(sandbox.set("GITHUB_ACTIONS", "true"));
    assert!(
        on_github
            .lines()
            .any(|line| line == format!("::add-mask::{key}")),
        "{on_github}"
    );
}

#[test]
fn a_dotenv_file_quotes_only_what_needs_it_and_refuses_what_it_cannot_hold() {
    let mut sandbox = Sandbox::new();
    let dotenv = |sandbox: &Sandbox| sandbox.run(["env", "--format", "dotenv"]);
    // `docker run --env-file` takes everything after the first `=` literally.
    let plain = dotenv(&sandbox).success().stdout;
    assert_eq!(
        read_github_file(&plain),
        changes(&sandbox, &["--url", "http://127.0.0.1:0"])["set"]
    );
    let quoted = dotenv(sandbox.set("NO_PROXY", "$a #b")).success().stdout;
    assert_mentions(&quoted, &["NO_PROXY='$a #b,"]);
    for value in ["a'b", "a\\\\b", "a\nFORGED=1"] {
        let output = dotenv(sandbox.set("NO_PROXY", value)).exits(1);
        assert_eq!(output.says(&["NO_PROXY"]).stdout, "");
    }
}

/// pulumi-azuread stores `ARM_MSI_ENDPOINT` in state.
#[test]
fn the_key_is_in_no_url_and_providers_that_would_need_it_there_get_a_notice() {
    let mut sandbox = Sandbox::new();
    set_key(&mut sandbox, KEY);
    let remote = "--url=http://broker.mock.test:16925";
    for (flags, has_notice) in [
        (["--callers=same-user", "--via=endpoint"], false),
        (["--callers=key", "--via=auto"], false),
        (["--callers=key", "--via=endpoint"], true),
        ([remote, "--via=auto"], true),
        ([remote, "--via=cli"], false),
    ] {
        let output = sandbox.run([&["env", "--format=json"][..], &flags].concat());
        assert_eq!(output.stderr.contains("--via cli"), has_notice, "{flags:?}");
        let mut set = output.json()["set"].take();
        for name in ["IDENTITY_HEADER", "AZD_AUTH_KEY"] {
            assert_eq!(set[name].take(), KEY);
        }
        assert!(!set.to_string().contains(KEY), "{flags:?}");
    }
}

#[test]
fn an_env_file_for_a_container_names_none_of_the_hosts_folders() {
    let mut sandbox = Sandbox::new();
    set_key(&mut sandbox, KEY);
    let flags = ["env", "--format=dotenv", "--url=http://broker", "--via=cli"];
    let file = sandbox
        .run(flags)
        .success()
        .says(&["a copy of azbroker"])
        .stdout;
    assert!(!file.contains(sandbox.root().to_str().unwrap()), "{file}");
    assert!(!file.contains("ARM_USE_MSI"), "{file}");
}

#[test]
fn the_daemons_host_is_kept_from_proxies_until_unset() {
    for (url, hosts) in [
        ("http://broker", "broker"),
        ("http://[fd00::1]:7", "fd00::1,[fd00::1]"),
    ] {
        let mut sandbox = Sandbox::new();
        set_key(&mut sandbox, KEY);
        let before = sandbox.puppet().0.env.clone();
        sandbox.eval_env(&["--url", url]);
        assert_eq!(
            sandbox.var("NO_PROXY"),
            format!("127.0.0.1,localhost,{hosts}")
        );
        assert_eq!(sandbox.eval_env(&["--unset"]).puppet().0.env, before);
    }
}

#[test]
fn where_no_proxy_is_a_star_no_tool_is_left_a_proxy_for_the_broker() {
    for given in ["NO_PROXY", "no_proxy"] {
        let (mut sandbox, proxy) = (Sandbox::new(), Proxy::start());
        sandbox.attach(&proxy).set(given, "*");
        for _ in 0..2 {
            let (tool, _process) = sandbox.eval_env(&[]).puppet();
            assert_eq!([tool.var("HTTP_PROXY"), tool.var("all_proxy")], [None; 2]);
            if cfg!(windows) {
                assert_eq!(
                    [tool.var("HTTPS_PROXY"), tool.var(given)],
                    [None, Some("*")]
                );
            } else {
                assert_eq!(tool.var("HTTPS_PROXY"), Some(&*proxy.url()));
                assert_eq!(tool.var("NO_PROXY"), Some("*,127.0.0.1,localhost"));
                assert_eq!(tool.var("no_proxy"), Some("*"));
            }
        }
    }
}

#[test]
fn the_exports_alone_admit_our_commands_and_the_stand_in() {
    let (mut daemons, _az) = laptop();
    let key_file = set_key(&mut daemons, KEY);
    let serve = daemons.set("AZBROKER_CALLERS", "key").serve();
    let (mut shell, key_file) = (Sandbox::new(), key_file.to_str().unwrap());
    let flags = [
        "--stand-in",
        "--callers=key",
        "--key-file",
        key_file,
        "--url",
        &serve.url,
    ];
    shell.eval_env(&flags);
    shell.run(["wait"]).success();
    get_token(&shell).claims().assert_is(&Identity::person());
    let account = finish(shell.program("az").args(["account", "show", "-o", "json"])).json();
    assert_eq!(account["id"], SUBSCRIPTION);
    shell.run(["stop"]).success();
}

#[test]
fn a_second_env_changes_nothing() {
    let (mut sandbox, _entra) = runner();
    fix_port(&mut sandbox);
    let first = changes(&sandbox, &["--stand-in"]);
    sandbox.eval_env(&["--stand-in"]);
    let second = changes(&sandbox, &["--stand-in"]);
    // Each `env` gives a new run id, so compare with the values that were applied.
    let names = first["set"].as_object().unwrap().keys();
    let applied: Value = names.map(|name| (name, sandbox.var(name))).collect();
    assert_eq!(second, json!({"set": applied, "unset": []}));
}

#[test]
fn a_daemon_started_after_env_calls_neither_itself_nor_the_stand_in() {
    let (mut sandbox, az) = laptop();
    let imds = ManagedIdentity::imds([Identity::system()]);
    fix_port(sandbox.attach(&imds));
    sandbox.eval_env(&["--stand-in"]);
    let serve = sandbox.serve();
    sandbox.run(["wait"]).success();
    serve.ask(VAULT).claims().assert_is(&Identity::person());
    assert_eq!(metric(&serve, "requests_total{outcome=\"served\"}"), 1.0);
    assert_eq!([az.count(), imds.count()], [2, 0]);
}

#[test]
fn a_daemon_started_after_env_names_the_credential_that_it_lost_and_takes_no_other() {
    let host = ManagedIdentity::app_service([Identity::system()]);
    for variable in [
        "ARM_CLIENT_SECRET",
        "AZURE_CLIENT_SECRET",
        "ARM_CLIENT_CERTIFICATE_PATH",
        "ARM_OIDC_TOKEN",
        "AZURE_FEDERATED_TOKEN_FILE",
        "IDENTITY_ENDPOINT",
    ] {
        let (mut sandbox, az) = laptop();
        fix_port(&mut sandbox);
        match variable {
            "IDENTITY_ENDPOINT" => sandbox.attach(&host),
            _ => sandbox.name_client(&Identity::app()).set(variable, PLANTED),
        };
        sandbox.eval_env(&[]);
        sandbox.eval_env(&[]);
        let serve = sandbox.serve();
        assert_mentions(&serve.ask(VAULT).refusal("no_credential"), &[variable]);
        assert_eq!(az.count(), 0);
    }
}

#[test]
fn a_daemon_started_before_env_or_given_its_credential_again_keeps_its_identity() {
    let (mut sandbox, _entra) = runner();
    fix_port(&mut sandbox);
    let before = sandbox.serve();
    sandbox.eval_env(&[]);
    get_token(&sandbox).claims().assert_is(&Identity::app());
    stop(&sandbox, before);
    let after = sandbox.use_secret(&Identity::app()).serve();
    after.ask(VAULT).claims().assert_is(&Identity::app());
}

#[test]
fn only_a_daemon_of_the_application_whose_credential_the_shell_held_serves_it() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let (app, mut of_person) = (Identity::app(), sandbox.command(["serve"]));
    let mut of_app = sandbox.use_secret(&app).command(["serve"]);
    let daemon = Serve::start(&mut of_person);
    let refused = sandbox.run(["env"]).exits(1).says(&[&app.client_id]);
    assert_eq!(refused.stdout, "");
    stop(&sandbox, daemon);

    let (tool, _process) = sandbox.eval_env(&[]).eval_env(&[]).puppet();
    assert_mentions(tool.var("AZURE_CONFIG_DIR").unwrap(), &["signed-out"]);
    let as_sdk = Call::get(tool.var("IDENTITY_ENDPOINT").unwrap()).query("resource", VAULT);
    let as_sdk = as_sdk.header("X-IDENTITY-HEADER", tool.var("IDENTITY_HEADER").unwrap());
    let az = [
        "az",
        "account",
        "get-access-token",
        "--query=accessToken",
        "-otsv",
    ];

    let daemon = Serve::start(&mut of_person);
    for reply in [tool.ask_as_provider(), as_sdk.send()] {
        assert_mentions(&reply.refusal("wrong_identity"), &[&app.client_id]);
    }
    for words in [&az[..], &["az", "account", "show"], &[azbroker(), "token"]] {
        tool.run(words).exits(1).says(&[&app.client_id]);
    }
    stop(&sandbox, daemon);

    let _daemon = Serve::start(&mut of_app);
    for claims in [
        tool.ask_as_provider().claims(),
        as_sdk.send().claims(),
        tool.run(az).claims(),
        tool.run([azbroker(), "exec", "--", azbroker(), "token"])
            .claims(),
    ] {
        claims.assert_is(&app);
    }
}

/// PowerShell decodes our output in the console's code page, which is rarely UTF-8 on Windows.
#[test]
fn the_script_for_powershell_is_ascii() {
    let mut sandbox = Sandbox::new();
    let script = sandbox
        .set("NO_PROXY", "éa’\nb")
        .run(["env", "--format=powershell"])
        .success()
        .stdout;
    assert!(script.is_ascii(), "{script}");
    assert_mentions(
        &script,
        &["NO_PROXY = '' + [char]0xE9 + 'a' + [char]0x2019 + [char]0xA + 'b,"],
    );
}

#[test]
fn the_script_for_powershell_adds_to_path_and_does_not_repeat_it() {
    let mut sandbox = Sandbox::new();
    let own = sandbox.path("users-own");
    let script = sandbox
        .set("PATH", own)
        .run(["env", "--stand-in", "--format=powershell"])
        .success()
        .stdout;
    assert_mentions(&script, &["$env:PATH = (@(", "stand-in"]);
    assert!(!script.contains("users-own"), "{script}");
}

#[test]
fn a_value_that_cmd_cannot_take_does_not_keep_a_failed_profile_from_shutting_the_shell_out() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(sandbox.set("PATH", "%JAVA_HOME%"));
    for (profile, code) in [("typo", 2), ("deploy", 1)] {
        let script = sandbox
            .run(["env", "-p", profile, "--format=cmd"])
            .exits(code)
            .stdout;
        assert_mentions(
            &script,
            &[&format!("/profiles/{profile}.0/"), "AZURE_CONFIG_DIR="],
        );
        assert!(!script.contains('%'), "{script}");
    }
    let data = sandbox.path("data!");
    let output = sandbox
        .set("XDG_DATA_HOME", data)
        .run(["env", "-p", "typo", "--format=cmd"])
        .exits(2);
    let script = output.says(&["az cannot run"]).stdout;
    assert_mentions(&script, &["/profiles/typo.0/", "set \"AZURE_CONFIG_DIR="]);
}

#[test]
fn the_script_for_cmd_refuses_what_cmd_could_act_on() {
    let mut sandbox = Sandbox::new();
    let mut cmd = |value| sandbox.set("NO_PROXY", value).run(["env", "--format=cmd"]);
    assert_mentions(
        &cmd("a&b").success().stdout,
        &["set \"NO_PROXY=a&b,127.0.0.1,localhost\"\r\n"],
    );
    for value in ["a\"&b", "%PATH%", "!PATH!", "a\nb"] {
        assert_eq!(
            cmd(value).exits(1).says(&["NO_PROXY", "PowerShell"]).stdout,
            ""
        );
    }
}
