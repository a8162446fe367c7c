//! Who is refused before any source is asked.

use crate::machines::*;
use crate::support::*;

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

/// Changing the user takes root, so elsewhere these have nothing to run.
#[cfg(target_os = "linux")]
mod another_user {
    use super::*;

    /// Sends `call` from a socket that user 1234 owns.
    fn send_as_another_user(call: Call) -> Option<Reply> {
        let send = move || {
            // SAFETY: takes no pointers, and changes only this thread, which then ends.
            let user = unsafe { [libc::setfsuid(1234), libc::setfsuid(1234)] };
            (user == [0, 1234]).then(|| call.send())
        };
        let reply = std::thread::spawn(send).join().unwrap();
        if reply.is_none() {
            eprintln!("not run: needs root");
        }
        reply
    }

    #[test]
    fn is_refused_with_the_setting_named() {
        let (sandbox, az) = laptop();
        let serve = sandbox.serve();
        if let Some(reply) = send_as_another_user(serve.call(VAULT)) {
            assert_mentions(&reply.refusal("not_admitted"), &["callers"]);
            assert_eq!(az.count_for(VAULT), 0);
        }
    }

    #[test]
    fn is_served_with_the_key_or_under_callers_loopback() {
        let exec = emulated().exec([]);
        let key = exec.cmd.var("IDENTITY_HEADER").unwrap();
        let serve = emulated().set("AZBROKER_CALLERS", "loopback").serve();
        let calls = [
            exec.call(VAULT).header("X-IDENTITY-HEADER", key),
            serve.call(VAULT),
        ];
        for reply in calls.into_iter().filter_map(send_as_another_user) {
            assert_eq!(reply.status, 200, "{reply:?}");
        }
    }
}
