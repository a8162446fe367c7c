//! The machines that the tests run on, and the steps that they share.

use crate::support::*;

/// `az` is signed in as a person.
pub fn laptop() -> (Sandbox, FakeAz) {
    let mut sandbox = Sandbox::new();
    let az = sandbox.signed_in_az();
    (sandbox, az)
}

/// An Azure machine with a system-assigned identity and two user-assigned ones.
pub fn virtual_machine() -> (Sandbox, ManagedIdentity) {
    let mut sandbox = Sandbox::new();
    let identities = [
        Identity::system(),
        Identity::assigned(1),
        Identity::assigned(2),
    ];
    let imds = ManagedIdentity::imds(identities);
    sandbox.attach(&imds).set("AZBROKER_PLATFORM", "azure");
    (sandbox, imds)
}

/// A CI runner that holds a client secret.
pub fn runner() -> (Sandbox, Entra) {
    let mut sandbox = Sandbox::new();
    let entra = Entra::start();
    sandbox.attach(&entra).use_secret(&Identity::app());
    (sandbox, entra)
}

pub fn emulated() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("AZBROKER_SOURCE", "emulator");
    sandbox
}

/// A daemon that has fetched its first token.
#[track_caller]
pub fn ready(sandbox: &Sandbox) -> Serve {
    let serve = sandbox.serve();
    serve.wait_until_ready();
    serve
}

/// Runs `azbroker token` for [`VAULT`].
#[track_caller]
pub fn token(sandbox: &Sandbox) -> Output {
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
