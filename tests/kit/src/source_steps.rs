//! Steps for tests of the sources and of the stand-in `az`.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::*;

pub const PFX_PASSWORD: &str = "pfx-password";

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(in_repository("tests/fixtures/certificates").join(name)).unwrap()
}

/// The first certificate in a PEM file, in DER.
pub fn certificate_der(pem: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(pem);
    let body = text.split("CERTIFICATE-----").nth(1).unwrap();
    let body: String = body.split('-').next().unwrap().split_whitespace().collect();
    STANDARD.decode(body).unwrap()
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

pub const ARC_KEY_FOLDER: &str = "/var/opt/azcmagent/tokens";

/// Checks that a challenge for `path` is refused and that nothing is sent in answer.
#[track_caller]
pub fn assert_arc_challenge_is_refused(path: &Path) {
    let challenge = format!("Basic realm={}", path.display());
    let agent =
        Server::http(move |_| Reply::new(401, "").with_header("www-authenticate", &challenge));
    let mut sandbox = Sandbox::new();
    let az = sandbox.signed_in_az();
    sandbox.set("IDENTITY_ENDPOINT", agent.url() + TOKEN_PATH);
    no_token(sandbox.set("IMDS_ENDPOINT", agent.url()), &["Arc"]);
    assert_eq!((agent.count(), az.count()), (1, 0));
}
