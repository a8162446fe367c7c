//! The machines and steps that several topics share.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

pub const PFX_PASSWORD: &str = "pfx-password";

pub fn fixture(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/certificates");
    std::fs::read(format!("{folder}/{name}")).unwrap()
}

/// The first certificate in a PEM file, in DER.
pub fn certificate_der(pem: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(pem);
    let body = text.split("CERTIFICATE-----").nth(1).unwrap();
    let body: String = body.split('-').next().unwrap().split_whitespace().collect();
    STANDARD.decode(body).unwrap()
}

/// A machine that knows the application's ids and holds no credential yet.
/// Entra has the certificate `client.crt`.
pub fn application() -> (Sandbox, Entra) {
    let (mut sandbox, entra) = (Sandbox::new(), Entra::start());
    entra.change_app(|app| app.certificates = vec![certificate_der(&fixture("client.crt"))]);
    sandbox.attach(&entra).name_client(&Identity::app());
    (sandbox, entra)
}

/// A CI runner with a client secret, and the ARM that lists its subscriptions.
pub fn runner() -> (Sandbox, Entra, Arm) {
    let ((mut sandbox, entra), arm) = (application(), Arm::start());
    sandbox.attach(&arm).use_secret(&Identity::app());
    (sandbox, entra, arm)
}

/// A virtual machine with a managed identity and no `az`.
pub fn virtual_machine() -> (Sandbox, ManagedIdentity, Arm) {
    let (imds, arm) = (ManagedIdentity::imds([Identity::system()]), Arm::start());
    let mut sandbox = Sandbox::new();
    sandbox.attach(&imds).attach(&arm);
    sandbox.set("AZBROKER_PLATFORM", "azure");
    (sandbox, imds, arm)
}

/// One person is signed in to `az`, with two subscriptions at home and one in the other tenant.
pub fn laptop() -> (Sandbox, FakeAz) {
    let mut sandbox = Sandbox::new();
    let (az, person) = (sandbox.az(), Identity::person());
    az.log_in_to([
        Account::new(SUBSCRIPTION, person.clone()),
        Account::new(SECOND_SUBSCRIPTION, person.clone()),
        Account::new(OTHER_TENANT_SUBSCRIPTION, person.in_tenant(OTHER_TENANT)),
    ]);
    (sandbox, az)
}

/// Runs `azbroker token` for [`VAULT`].
#[track_caller]
pub fn get_token(sandbox: &Sandbox) -> Output {
    sandbox.run(["token", "--resource", VAULT])
}

/// Checks that `azbroker token` fails with these words and a fix, and returns what it said.
#[track_caller]
pub fn no_token(sandbox: &Sandbox, words: &[&str]) -> String {
    let output = get_token(sandbox).exits(1).says(words).says(&["fix"]);
    assert_eq!(output.stdout, "");
    output.stderr
}

#[track_caller]
pub fn whoami(sandbox: &Sandbox) -> Value {
    sandbox.run(["whoami", "--json"]).json()
}

#[track_caller]
pub fn ready_daemon(sandbox: &Sandbox) -> Serve {
    let serve = sandbox.serve();
    serve.wait_until_ready();
    serve
}

/// Has CMD run whichever `az` its `PATH` gives. `line` is split at spaces.
#[track_caller]
pub fn az(exec: &Exec, line: &str) -> Output {
    exec.cmd.run(["az"].into_iter().chain(line.split(' ')))
}

/// The claims of the token that `az account get-access-token FLAGS` prints.
#[track_caller]
pub fn az_token(exec: &Exec, flags: &str) -> Claims {
    let answer = az(exec, &format!("account get-access-token {flags}")).json();
    Claims::of(answer["accessToken"].as_str().unwrap())
}

/// A request as azd sends it, to the broker that CMD's variables name.
pub fn azd_call(exec: &Exec, body: &Value) -> Call {
    let [url, key] = ["AZD_AUTH_ENDPOINT", "AZD_AUTH_KEY"].map(|name| exec.cmd.var(name).unwrap());
    let url = format!("{url}/token?api-version=2023-07-12-preview");
    Call::post(&url, "application/json", &body.to_string())
        .header("Authorization", &format!("Bearer {key}"))
}

/// An RFC 3339 time in seconds since 1970.
#[track_caller]
pub fn epoch(time: &Value) -> i64 {
    let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
    time.as_second()
}

/// Checks a stated expiry against the token's own. It may be early by the time that a reply took.
#[track_caller]
pub fn assert_expires_with(stated: i64, claims: &Claims) {
    let early = claims["exp"].as_i64().unwrap() - stated;
    assert!((-60..60).contains(&early), "{stated} for {claims:?}");
}
