//! Commands under a broker that is already running, and settings that outrank what tools read.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kit::*;

#[test]
fn a_client_id_that_a_flag_overrules_does_not_come_back_from_the_providers() {
    let (mut sandbox, _imds) = virtual_machine();
    let (named, overruled) = (Identity::assigned(1), Identity::assigned(2).client_id);
    sandbox
        .set("ARM_CLIENT_ID", &overruled)
        .set("AZURE_CLIENT_ID", &overruled);
    let exec = sandbox.exec(["--client-id", &named.client_id]);
    exec.ask_as(exec.cmd.var("ARM_CLIENT_ID").unwrap(), VAULT)
        .claims()
        .assert_is(&named);
    exec.finish(0)
        .success()
        .says(&["overrules ARM_CLIENT_ID", "overrules AZURE_CLIENT_ID"]);
}

#[test]
fn a_cloud_that_a_flag_overrules_is_not_left_for_the_providers() {
    let mut sandbox = emulated();
    let exec = sandbox
        .set("ARM_ENVIRONMENT", "public")
        .exec(["--cloud", "china"]);
    assert_eq!(exec.cmd.var("ARM_ENVIRONMENT"), Some("china"));
}

#[test]
fn an_exec_on_a_daemon_keeps_the_shells_subscription_cloud_and_callers() {
    let mut sandbox = emulated();
    let serve = Serve::start(&mut sandbox.command(["serve", "--cloud", "china"]));
    sandbox.eval_env(&[
        "--url",
        &serve.url,
        "--subscription-id",
        SECOND_SUBSCRIPTION,
        "--callers",
        "loopback",
    ]);
    let exec = sandbox.exec([]);
    assert_eq!(
        exec.cmd.var("ARM_SUBSCRIPTION_ID"),
        Some(SECOND_SUBSCRIPTION)
    );
    assert_eq!(exec.cmd.var("ARM_ENVIRONMENT"), Some("china"));
    assert_eq!(exec.cmd.var("AZBROKER_CALLERS"), Some("loopback"));
    exec.finish(0).success().says(&["from the broker at"]);
}

#[test]
fn an_inner_run_keeps_its_own_guards_whatever_the_outer_broker_allows() {
    let (mut sandbox, _entra) = runner();
    let (app, open) = (Identity::app(), sandbox.serve());
    let (other, audit) = (Identity::other_app().client_id, sandbox.path("audit.jsonl"));
    sandbox.set("AZBROKER_URL", &open.url);
    let guarded = sandbox.exec([
        "--expect-principal",
        &app.client_id,
        "--allow-resources",
        VAULT,
        "--audit-log",
        "audit.jsonl",
    ]);
    guarded.ask(VAULT).claims().assert_is(&app);
    guarded.ask(STORAGE).refusal("not_allowed");
    open.ask(STORAGE).token();
    guarded.finish(0).success();
    assert_eq!(
        json_lines(&std::fs::read_to_string(audit).unwrap()).len(),
        2
    );

    failed_exec(&sandbox, ["--expect-principal", &other]).says(&["expect_principal"]);
    failed_exec(&sandbox, ["--allow-tenants", OTHER_TENANT]).says(&["allow_tenants"]);
    failed_exec(&sandbox, ["--source", "azure-cli"]).says(&["--source"]);
    sandbox
        .run(["token", "--allow-resources", VAULT])
        .exits(1)
        .says(&["allow_resources"]);
    sandbox
        .unset("ARM_CLIENT_SECRET")
        .run(["token", "--client-id", &other])
        .exits(1)
        .says(&[&other, &app.client_id]);
}

#[test]
fn an_inner_run_is_held_to_the_outer_brokers_allow_list_too() {
    let (sandbox, _entra) = runner();
    let outer = sandbox.exec(["--allow-resources", VAULT]);
    let inner = outer.nest(&sandbox, [], &[]);
    inner.ask(VAULT).token();
    inner.ask(STORAGE).refusal("not_allowed");
}

#[test]
fn what_a_flag_overruled_is_no_new_request_inside_the_run_until_it_is_set_anew() {
    let (mut sandbox, _imds) = virtual_machine();
    let (named, overruled) = (Identity::assigned(1), Identity::assigned(2));
    let exec = sandbox
        .set("AZBROKER_CLIENT_ID", &overruled.client_id)
        .exec(["--client-id", &named.client_id]);
    exec.cmd
        .run([azbroker(), "token"])
        .claims()
        .assert_is(&named);
    let inner = exec.nest(&sandbox, [], &[("ARM_CLIENT_ID", &overruled.client_id)]);
    inner.ask(VAULT).claims().assert_is(&overruled);
}

#[test]
fn a_credential_that_is_set_in_a_daemons_shell_signs_in() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let (_daemon, app) = (sandbox.serve(), Identity::app());
    for flags in [&[][..], &["--tenant-id", TENANT], &["-p", "admin"]] {
        sandbox.eval_env(flags).use_secret(&app);
        get_token(&sandbox).claims().assert_is(&app);
        let run = sandbox.exec([]);
        run.cmd.ask_as_provider().claims().assert_is(&app);
        assert_eq!(run.cmd.var("ARM_CLIENT_SECRET"), None);
        sandbox.unset("ARM_CLIENT_SECRET").unset("ARM_CLIENT_ID");
        sandbox.eval_env(&["--unset"]);
    }
    // A credential that `source` passes over must not turn a profile's shell into the user.
    sandbox.eval_env(&["-p", "admin"]).use_secret(&app);
    get_token(sandbox.set("AZBROKER_SOURCE", "azure-cli"))
        .claims()
        .assert_is(&Identity::other_person());
}

#[test]
fn a_credential_that_is_set_after_a_run_began_signs_in() {
    let ((sandbox, _az, _entra), app) = (with_profiles(), Identity::app());
    let credential = [
        ("ARM_CLIENT_ID", app.client_id.as_str()),
        ("ARM_TENANT_ID", TENANT),
        ("ARM_CLIENT_SECRET", CLIENT_SECRET),
    ];
    for outer in [sandbox.exec(["--via=endpoint"]), sandbox.exec(["-padmin"])] {
        let inner = outer.nest(&sandbox, [], &credential);
        inner.cmd.ask_as_provider().claims().assert_is(&app);
        assert!(!outer.ask(VAULT).claims().is(&app));
    }
}

#[cfg(unix)]
#[test]
fn env_in_a_live_run_stays_in_it_unless_it_names_another_profile() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let (_daemon, app, admin) = (sandbox.serve(), Identity::app(), Identity::other_person());
    sandbox.use_secret(&app);
    for (run, env, identity) in [
        ("--via=auto", "", &app),
        ("--via=endpoint", "--url http://127.0.0.1:1", &app),
        ("--via=auto", "--tenant-id other.example", &app),
        ("-pdeploy", "-p deploy", &app),
        ("--via=auto", "-p admin", &admin),
        ("-pdeploy", "-p admin", &admin),
    ] {
        // With `exec`, the tool is the very process that the run has registered.
        for start in ["", "exec"] {
            let script = format!(r#"eval "$("$0" env {env})"; {start} "$@"; exit"#);
            let (words, stage) = (["exec", run, "--", "/bin/sh", "-c", &script], Stage::open());
            let _shell =
                Process::spawn(sandbox.command(words).arg(azbroker()).args(stage.command()));
            let tool = stage.wait();
            tool.ask_as_provider().claims().assert_is(identity);
            tool.run([azbroker(), "token"]).claims().assert_is(identity);
        }
    }
}

#[test]
fn a_run_on_the_daemon_is_refused_once_someone_else_signs_in() {
    for opaque in [false, true] {
        let (mut sandbox, az) = laptop();
        if opaque {
            az.issue_opaque_tokens();
        }
        fix_port(&mut sandbox);
        let daemon = ready(&sandbox);
        let exec = sandbox.eval_env(&[]).exec([]);
        az.log_in(Identity::other_person());
        daemon.ask(VAULT).token();
        exec.cmd.ask_as_provider().refusal("wrong_identity");
    }
}

#[test]
fn flush_and_stop_inside_a_run_reach_the_daemon() {
    let (mut sandbox, _entra) = runner();
    fix_port(&mut sandbox);
    let daemon = ready(&sandbox);
    let outer = sandbox.eval_env(&[]).exec([]);
    let inner = outer.nest(&sandbox, [], &[]);
    let before = inner.ask(VAULT).token();
    inner.cmd.run([azbroker(), "flush"]).success();
    let after = inner.ask(VAULT).token();
    assert_ne!(after, before);
    assert_eq!(daemon.ask(VAULT).token(), after);
    inner.cmd.run([azbroker(), "stop"]).success();
    daemon.process.wait().success();
}

#[test]
fn env_and_doctor_say_so_when_the_running_daemon_is_not_who_was_asked_for() {
    let (mut sandbox, _entra) = runner();
    fix_port(&mut sandbox);
    let other = Identity::other_app().client_id;
    let asked = [
        ("AZBROKER_TENANT_ID", OTHER_TENANT, "the settings ask for"),
        ("AZBROKER_EXPECT_PRINCIPAL", &other, "expect_principal"),
    ];
    let daemon = ready(&sandbox);
    sandbox.eval_env(&[]);
    for (name, value, words) in asked {
        sandbox.set(name, value);
        assert_eq!(
            sandbox
                .run(["env"])
                .exits(1)
                .says(&[&daemon.url, words])
                .stdout,
            ""
        );
        assert_mentions(&sandbox.run(["doctor"]).exits(1).stdout, &[words]);
        sandbox.unset(name);
    }
    sandbox.run(["env", "--tenant-id", TENANT]).success();
}

#[cfg(unix)]
#[test]
fn a_run_in_the_background_keeps_its_tokens_after_the_outer_run_has_ended() {
    let (sandbox, _entra) = runner();
    let stage = Stage::open();
    let mut command = sandbox.command([
        "exec",
        "--",
        "/bin/sh",
        "-c",
        r#""$@" >/dev/null 2>&1 &"#,
        "sh",
        azbroker(),
        "exec",
        "--",
    ]);
    // `output` returns only when nobody holds the outer run's pipes any more.
    let outer = command.args(stage.command()).output().unwrap();

    let inner = stage.wait();
    assert!(outer.status.success());
    std::thread::sleep(seconds(4));
    inner.ask_as_provider().claims().assert_is(&Identity::app());
}

/// The outer broker looks for its run's processes just as the inner `exec` is being started.
#[cfg(target_os = "linux")]
#[test]
fn a_run_in_the_background_is_never_missed_by_the_outer_broker() {
    let sandbox = Sandbox::new();
    let (log, script) = (
        sandbox.write("log", ""),
        r#""$0" exec -- /bin/true >/dev/null 2>>log &"#,
    );
    for _ in 0..60 {
        sandbox
            .run([
                "exec",
                "--source",
                "emulator",
                "--",
                "/bin/sh",
                "-c",
                script,
                azbroker(),
            ])
            .success();
    }
    wait_until("every inner run to start", || {
        let said = std::fs::read_to_string(&log).unwrap();
        assert!(!said.contains("no broker"), "{said}");
        said.matches("running as").count() == 60
    });
}

#[test]
fn a_subscription_in_another_tenant_than_the_running_brokers_picks_that_tenant() {
    let (mut sandbox, az) = laptop();
    az.log_in_to([
        Account::new(SUBSCRIPTION, Identity::person()),
        Account::new(
            OTHER_TENANT_SUBSCRIPTION,
            Identity::person().in_tenant(OTHER_TENANT),
        ),
    ]);
    let serve = sandbox.serve();
    sandbox
        .set("AZBROKER_URL", &serve.url)
        .set("ARM_SUBSCRIPTION_ID", OTHER_TENANT_SUBSCRIPTION);
    let exec = sandbox.exec(["--via", "endpoint"]);
    exec.cmd
        .ask_as_provider()
        .claims()
        .assert_is(&Identity::person().in_tenant(OTHER_TENANT));
    assert_eq!(exec.cmd.var("ARM_TENANT_ID"), Some(OTHER_TENANT));

    // A subscription of another account would be another person.
    az.log_in_to([
        Account::new(SUBSCRIPTION, Identity::person()),
        Account::new(OTHER_TENANT_SUBSCRIPTION, Identity::other_person()),
    ]);
    failed_exec(&sandbox, []).says(&["another of az's accounts"]);
}

#[test]
fn a_daemons_shell_does_not_borrow_an_unrelated_execs_identity() {
    let (mut elsewhere, _entra) = runner();
    let (_, standard) = fix_port(&mut elsewhere);
    let _unrelated = elsewhere.exec([]);
    let (mut sandbox, _az) = laptop();
    sandbox.eval_env(&["--url", &standard.url]);
    get_token(&sandbox)
        .says(&["finds a source itself"])
        .claims()
        .assert_is(&Identity::person());
}

#[test]
fn a_shell_without_the_daemons_key_fails_before_cmd() {
    let mut sandbox = emulated();
    let key = sandbox.write("key", "PLANTED".repeat(5));
    let serve = Serve::start(sandbox.command(["serve", "--key-file"]).arg(key));
    sandbox.eval_env(&["--url", &serve.url]);
    failed_exec(&sandbox, []).says(&["key is wrong"]);
}

#[test]
fn a_lazy_exec_starts_under_a_broker_with_no_source() {
    let mut sandbox = Sandbox::new();
    let serve = sandbox.serve();
    let exec = sandbox.set("AZBROKER_URL", &serve.url).exec(["--lazy"]);
    exec.finish(0).success().says(&["no credential found"]);
}

#[test]
fn a_removed_use_msi_does_not_let_an_inner_broker_move_on_to_az() {
    let (mut sandbox, _az) = laptop();
    sandbox.set("AZBROKER_REMOVED", "ARM_USE_MSI");
    get_token(&sandbox).exits(1).says(&["removed ARM_USE_MSI"]);
}

#[test]
fn an_applications_id_with_no_credential_is_not_blamed_on_imds_alone() {
    let (mut sandbox, _imds) = virtual_machine();
    sandbox
        .name_client(&Identity::app())
        .set("ARM_CLIENT_SECRET", "");
    failed_exec(&sandbox, []).says(&["ARM_CLIENT_SECRET", "id-token: write"]);
}

#[test]
fn an_address_off_loopback_is_the_daemons_and_not_execs() {
    let mut sandbox = emulated();
    sandbox.write("home/key", "PLANTED".repeat(5));
    sandbox
        .set("AZBROKER_KEY_FILE", "~/key")
        .set("AZBROKER_LISTEN", "192.0.2.1:0");
    let exec = sandbox.exec([]);
    assert!(exec.url.starts_with("http://127.0.0.1:"), "{}", exec.url);
    exec.ask(VAULT).token();
    for address in ["192.0.2.1:16925", "0.0.0.0:0"] {
        failed_exec(&sandbox, ["--listen", address]).says(&["off loopback", "azbroker serve"]);
    }
    assert_mentions(&sandbox.eval_env(&[]).var("AZBROKER_URL"), &["192.0.2.1"]);
}

#[test]
fn common_slips_get_their_own_advice() {
    let mut sandbox = emulated();
    sandbox
        .run(["--source", "emulator", "exec", "--", "x"])
        .exits(125);
    sandbox
        .run(["whoami", "--source", "az"])
        .exits(2)
        .says(&["azure-cli"]);
    sandbox.run(["whoami", "--config", "/dev/null"]).success();
    failed_exec(&sandbox, ["--audit-log", "/dev/stdout"]).says(&["/dev/stderr"]);
    // The run itself fails if the planted key is printed.
    sandbox
        .set("AZBROKER_KEY_FILE", "PLANTED".repeat(5))
        .run(["serve"])
        .exits(2)
        .says(&["not the key"]);
}

#[test]
fn no_failure_of_a_runs_own_broker_lets_an_inner_run_out_of_its_limits() {
    let real = Sandbox::new();
    let daemon = real.serve();
    let call = Call::get(&format!("{}/azbroker/v1/account", daemon.url));
    let real = call.header("Metadata", "true").send();
    let version = real.header("x-azbroker-version").unwrap();
    let refusal = |code| {
        let body = real.text().replace("no_credential", code);
        Reply::new(403, body).with_header("x-azbroker-version", version)
    };
    for later in [
        Some(Reply::new(200, "hello")),
        Some(refusal("not_admitted")),
        None,
    ] {
        let (mut sandbox, has_started) = (emulated(), Arc::new(AtomicBool::new(false)));
        let (address, is_later, reply) =
            (fix_port(&mut sandbox).0, has_started.clone(), later.clone());
        let listen = Listen {
            port: address.port(),
            ..Listen::default()
        };
        let at_first = refusal("no_credential");
        let daemon = Server::start(listen, move |_, _| match &reply {
            Some(reply) if is_later.load(SeqCst) => reply.clone(),
            _ => at_first.clone(),
        });
        sandbox.set("AZBROKER_URL", daemon.url());
        let outer = sandbox.exec(["--lazy", "--allow-resources", STORAGE]);
        has_started.store(true, SeqCst);
        // Once the daemon is gone, another run takes its port and says that there is none.
        let _holder = match later {
            Some(_) => Ok(daemon),
            None => {
                drop(daemon);
                wait_until("the port", || TcpListener::bind(address).is_ok());
                Err(sandbox.unset("AZBROKER_URL").exec([]))
            }
        };
        // The broker repeats its first failure for a second.
        std::thread::sleep(millis(1100));
        let inner = outer
            .cmd
            .run([
                azbroker(),
                "exec",
                "--",
                azbroker(),
                "token",
                "--resource",
                VAULT,
            ])
            .exits(125);
        assert!(
            !inner.stderr.contains("finds a source itself"),
            "{}",
            inner.stderr
        );
    }
}
