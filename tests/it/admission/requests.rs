//! Who is refused before any source is asked.

use kit::*;

#[test]
fn a_request_that_a_browser_or_a_proxy_could_send_is_not_admitted() {
    let (sandbox, az) = laptop();
    let serve = ready(&sandbox);
    let call = || serve.call(VAULT);
    for call in [
        call().without("Metadata"),
        call().header("Metadata", "false"),
        call().without("Host"),
        call().header("Host", "site.example"),
        call().header("Host", "127.0.0.1.site.example"),
        call().header("Host", "localhost.site.example:16925"),
        call().header("Host", "127.0.0.1:80@site.example"),
        call().header("Origin", "https://site.example"),
        call().header("Origin", "null"),
        call().header("X-Forwarded-For", "127.0.0.1"),
        call().header("X-Forwarded-Host", "site.example"),
        call().header("Forwarded", "for=127.0.0.1"),
    ] {
        let reply = call.send();
        assert_eq!(reply.status, 403, "{call:?}");
        reply.refusal("not_admitted");
        assert_eq!(reply.header("access-control-allow-origin"), None);
    }
    assert_eq!(az.count_for(VAULT), 0);
}

#[test]
fn loopback_names_and_allowed_hosts_are_admitted() {
    let serve = emulated()
        .set("AZBROKER_ALLOW_HOSTS", "broker.example")
        .serve();
    for host in [
        "localhost",
        "LOCALHOST:16925",
        "[::1]:16925",
        "broker.example:16925",
    ] {
        assert_eq!(
            serve.call(VAULT).header("Host", host).send().status,
            200,
            "{host}"
        );
    }
    let longer = serve.call(VAULT).header("Host", "my.broker.example");
    longer.send().refusal("not_admitted");
}

#[test]
fn text_that_az_or_a_shell_would_act_on_never_reaches_a_source() {
    let (sandbox, az) = laptop();
    let serve = ready(&sandbox);
    for text in [
        "@file",
        "--debug",
        "-o",
        "x=@file",
        "a b",
        "a&b",
        "a;b",
        "a|b",
        "$(a)",
        "`a`",
        "%PATH%",
        "a\"b",
        "a\r\nforged line",
        "a\0b",
        "\u{1b}[2J",
        "ü",
    ] {
        serve.ask(text).refusal("invalid_request");
        serve.ask_as(text, VAULT).refusal("invalid_request");
    }
    assert_eq!(az.count(), 1);
    assert!(!serve.log().contains("\nforged") && !serve.log().contains("\u{1b}[2J"));
}

#[test]
fn under_exec_a_wrong_key_is_refused() {
    let exec = emulated().exec([]);
    let with_key = |key| {
        exec.call(VAULT)
            .without("Metadata")
            .header("X-IDENTITY-HEADER", key)
    };
    with_key(exec.cmd.var("IDENTITY_HEADER").unwrap())
        .send()
        .token();
    with_key("PLANTED-wrong").send().refusal("not_admitted");
}
