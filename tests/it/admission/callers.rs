//! `callers`, and the settings that narrow what a daemon serves.

use kit::*;

const COMMANDS: [&str; 5] = ["wait", "whoami", "token", "flush", "stop"];

#[test]
fn with_no_key_set_a_presented_one_is_ignored() {
    let serve = emulated().serve();
    with_key(&serve, "anything").send().token();
}

#[test]
fn a_key_file_takes_nothing_from_the_daemons_own_user() {
    let mut sandbox = emulated();
    set_key(&mut sandbox, KEY);
    sandbox.serve().ask(VAULT).token();
}

#[test]
fn under_callers_key_every_command_needs_the_key() {
    let (mut sandbox, _az) = laptop();
    set_key(&mut sandbox, KEY);
    let serve = ready(sandbox.set("AZBROKER_CALLERS", "key"));
    assert_mentions(
        &serve.ask(VAULT).refusal("not_admitted"),
        &["callers", "key"],
    );
    let token = with_key(&serve, KEY).send().token();

    let mut stranger = Sandbox::new();
    for why in ["callers", "key is wrong"] {
        for command in COMMANDS {
            let output = tell(&stranger, &serve, &[command]).exits(1).says(&[why]);
            assert!(
                output.stdout.is_empty() && output.elapsed < seconds(20),
                "{output:?}"
            );
        }
        set_key(&mut stranger, NEXT_KEY);
    }
    assert_eq!(with_key(&serve, KEY).send().token(), token);

    for command in COMMANDS {
        tell(&sandbox, &serve, &[command]).success();
    }
    serve.process.wait().success();
}

#[test]
fn a_web_page_can_neither_stop_nor_flush_nor_learn_who_we_are() {
    let serve = ready(&emulated());
    for (method, route) in [("POST", "stop"), ("POST", "flush"), ("GET", "whoami")] {
        let call = || Call::new(method, &format!("{}/azbroker/v1/{route}", serve.url));
        let guarded = || call().header("Metadata", "true");
        for call in [
            call(),
            guarded().header("Origin", "https://site.mock.test"),
            guarded().header("Host", "site.mock.test"),
        ] {
            call.send().refusal("not_admitted");
        }
    }
    assert_eq!(metric(&serve, "cached_tokens"), 1.0);
}

#[test]
fn a_listener_off_loopback_or_callers_key_exits_2_without_a_key() {
    let sandbox = emulated();
    for flag in ["--listen=0.0.0.0:0", "--listen=[::]:0", "--callers=key"] {
        sandbox.run(["serve", flag]).exits(2).says(&["key_file"]);
    }
}

#[test]
fn allow_hosts_lists_exact_names_in_any_case_and_with_any_port() {
    let mut sandbox = emulated();
    let serve = sandbox
        .set("AZBROKER_ALLOW_HOSTS", "Broker, host.mock.test")
        .serve();
    let ask = |host| serve.call(VAULT).header("Host", host).send();
    for host in ["broker", "BROKER:80", "host.mock.test:16925"] {
        ask(host).token();
    }
    for host in ["broker.mock.test", "mock.test", "broker:x", ""] {
        assert_mentions(&ask(host).refusal("not_admitted"), &["allow_hosts"]);
    }
}

#[test]
fn allow_resources_holds_on_every_route_and_for_the_daemons_own_first_token() {
    let (mut sandbox, az) = laptop();
    let serve = ready(sandbox.set("AZBROKER_ALLOW_RESOURCES", VAULT));
    serve.ask(&sandbox.arm_resource()).refusal("not_allowed");
    let body = json!({"scopes": [format!("{STORAGE}/.default")]}).to_string();
    let azd = Call::post(&format!("{}/token", serve.url), "application/json", &body);
    let reply = azd.header("Authorization", "Bearer x").send();
    assert_mentions(&reply.text(), &["error", "allow_resources"]);
    let unlimited = Sandbox::new();
    let output = tell(&unlimited, &serve, &["token", "--resource", STORAGE]);
    output.exits(1).says(&["allow_resources"]);
    tell(&unlimited, &serve, &["wait"]).success();
    assert_eq!([az.count(), az.count_for(VAULT)], [1, 1]);
}

#[test]
fn expect_principal_holds_through_a_new_sign_in() {
    let (mut sandbox, az) = laptop();
    let serve = ready(sandbox.set("AZBROKER_EXPECT_PRINCIPAL", Identity::person().object_id));
    serve.ask(VAULT).token();
    az.log_in(Identity::other_person());
    assert_mentions(
        &serve.ask(VAULT).refusal("wrong_identity"),
        &["expect_principal"],
    );
    serve.process.wait_for_line("expect_principal");
    assert_eq!(serve.get("/readyz").status, 503);
    az.log_in(Identity::person());
    wait_to_be(&serve, &Identity::person());
}

#[test]
fn expect_principal_holds_for_an_identity_that_the_caller_names() {
    let (mut sandbox, _imds) = virtual_machine();
    let (allowed, other) = (Identity::assigned(1), Identity::assigned(2));
    let serve = sandbox
        .set("AZBROKER_EXPECT_PRINCIPAL", &allowed.client_id)
        .serve();
    serve
        .ask_as(&allowed.client_id, VAULT)
        .claims()
        .assert_is(&allowed);
    serve
        .ask_as(&other.client_id, VAULT)
        .refusal("wrong_identity");
    serve.ask(VAULT).refusal("wrong_identity");
}
