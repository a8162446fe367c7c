//! Steps that tests of any topic use.

use crate::*;

/// A daemon that has fetched its first token.
#[track_caller]
pub fn ready(sandbox: &Sandbox) -> Serve {
    let serve = sandbox.serve();
    serve.wait_until_ready();
    serve
}

/// Runs `azbroker token` for [`VAULT`].
#[track_caller]
pub fn get_token(sandbox: &Sandbox) -> Output {
    sandbox.run(["token", "--resource", VAULT])
}

/// Asks until the broker answers as `identity`.
#[track_caller]
pub fn wait_to_be(broker: &Endpoint, identity: &Identity) {
    wait_until(identity.name(), || {
        let reply = broker.ask(VAULT);
        reply.status == 200 && reply.claims().is(identity)
    });
}

/// Runs an `exec` that must fail by itself, before it starts CMD.
#[track_caller]
pub fn failed_exec<const N: usize>(sandbox: &Sandbox, flags: [&str; N]) -> Output {
    let stage = Stage::open();
    let mut process = Process::spawn(&mut sandbox.exec_command(flags, &stage));
    wait_until("exec to end", || {
        assert!(stage.arrival().is_none(), "CMD was started");
        !process.is_running()
    });
    process.wait().exits(125)
}

pub fn numbered_resource(number: usize) -> String {
    format!("https://r{number}.mock.test")
}

/// The same text as people's editors save it.
pub fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    vec![
        text.into(),
        format!("{text}\n").into(),
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ]
}

/// A successful reply's `expires_in`.
#[track_caller]
pub fn seconds_left(reply: &Reply) -> i64 {
    reply.token();
    reply.value()["expires_in"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

/// Runs `exec` 200 times. A shell leaves a shorter gap between runs than a test could.
pub const EXEC_LOOP: &str = r#"
    runs=0
    while [ $runs -lt 200 ]; do
        "$0" exec -- /bin/sh -c 'echo "$ARM_MSI_ENDPOINT"' || exit
        runs=$((runs + 1))
    done"#;

#[track_caller]
pub fn assert_every_run_gets(url: &str, command: &mut std::process::Command) {
    let output = Process::spawn(command).wait_within(PATIENCE * 5).success();
    let same = output
        .stdout
        .lines()
        .filter(|line| *line == format!("{url}{TOKEN_PATH}"))
        .count();
    assert_eq!(same, 200, "{}", output.stdout);
    eprintln!("200 runs took {:?}", output.elapsed);
}
