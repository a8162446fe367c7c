//! The Python, JavaScript and Rust SDKs, and Go's ADAL.

use std::sync::Arc;

use azure_core::credentials::TokenCredential;
use azure_core::http::headers::Headers;
use azure_core::http::{self, AsyncRawResponse, ClientOptions, HttpClient, Transport};
use azure_identity::{
    AzureCliCredential, ManagedIdentityCredential, ManagedIdentityCredentialOptions,
};

use super::failure::assert_shows_failure;
use kit::rig::*;
use kit::*;

const SCOPE: &str = "https://vault.azure.net/.default";

/// The client prints a token on its last line, or else the broker's error.
#[track_caller]
fn gets_a_token_or_shows_the_failure(client: Words) {
    let cloud = Cloud::start();
    let mut machine = Machine::pipeline(&cloud);
    // Some SDKs send even loopback requests to a proxy, unless `exec` tells them not to.
    let proxy = Proxy::start();
    machine.sandbox.attach(&proxy).unset("NO_PROXY");

    let stdout = machine.exec(&[], client.clone()).success().stdout;

    let claims = Claims::of(stdout.lines().last().unwrap());
    assert_eq!(claims.assert_is(&machine.identity)["aud"], VAULT);
    assert_eq!(proxy.targets(), [""; 0]);
    assert_shows_failure(|_, _| client);
}

fn python(credential: &str) {
    let python = tools::installed("python/bin/python");
    let script = tools::program("get_token.py");
    for style in ["sync", "async"] {
        gets_a_token_or_shows_the_failure(words([&python, &script, credential, style, SCOPE]));
    }
}

#[test]
fn python_default_credential() {
    python("default");
}

#[test]
fn python_managed_identity_credential() {
    python("managed-identity");
}

#[test]
fn python_cli_credential() {
    python("cli");
}

fn javascript(credential: &str) {
    let node = tools::installed("conda/bin/node");
    let script = tools::program("get_token.cjs");
    gets_a_token_or_shows_the_failure(words([&node, &script, credential, SCOPE]));
}

#[test]
fn javascript_default_credential() {
    javascript("default");
}

#[test]
fn javascript_managed_identity_credential() {
    javascript("managed-identity");
}

#[test]
fn javascript_cli_credential() {
    javascript("cli");
}

pub fn adal(args: &[&str]) -> Words {
    let program = tools::installed("adal/adal");
    words([&[program.as_str()], args].concat())
}

#[test]
fn adal_over_get() {
    gets_a_token_or_shows_the_failure(adal(&["msi", VAULT]));
}

#[test]
fn adal_over_post() {
    // ADAL posts a form when `MSI_ENDPOINT` is set.
    let script = r#"MSI_ENDPOINT=$ARM_MSI_ENDPOINT exec "$@""#;
    let client = [
        words(["/bin/sh", "-c", script, "sh"]),
        adal(&["msi", VAULT]),
    ]
    .concat();
    gets_a_token_or_shows_the_failure(client.clone());

    // Only a mock endpoint can show that ADAL really sent a POST.
    let server = Server::http(|_| Reply::new(403, ""));
    let mut machine = Machine::bare(&Cloud::start(), Identity::app());
    machine.sandbox.set("ARM_MSI_ENDPOINT", server.url());
    machine.run_without_broker(client).exits(1);
    assert_eq!(server.requests()[0].method, "POST");
}

#[test]
fn rust_managed_identity_credential() {
    rust(|| {
        let client_options = ClientOptions {
            transport: Some(Transport::new(Arc::new(LoopbackOnly))),
            ..ClientOptions::default()
        };
        let options = ManagedIdentityCredentialOptions {
            client_options,
            user_assigned_id: None,
        };
        ManagedIdentityCredential::new(Some(options)).unwrap()
    });
}

#[test]
fn rust_cli_credential() {
    rust(|| AzureCliCredential::new(None).unwrap());
}

/// The SDK reads its own process's environment. So the calling test starts itself again under `exec`,
/// and that second process acts as the client.
fn rust(credential: fn() -> Arc<dyn TokenCredential>) {
    const AS_CLIENT: &str = "RUN_AS_SDK_CLIENT";
    if std::env::var_os(AS_CLIENT).is_none() {
        let (binary, thread) = (std::env::current_exe().unwrap(), std::thread::current());
        let (binary, test) = (binary.to_str().unwrap(), thread.name().unwrap());
        let marker = format!("{AS_CLIENT}=1");
        let client = [
            "/usr/bin/env",
            &marker,
            binary,
            "--exact",
            "--nocapture",
            test,
        ];
        return gets_a_token_or_shows_the_failure(words(client));
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    match runtime.block_on(credential().get_token(&[SCOPE], None)) {
        Ok(access) => println!("\n{}", access.token.secret()),
        Err(error) => panic!("{error}"),
    }
    std::process::exit(0);
}

/// Sends with [`Call`], which refuses any host but loopback.
#[derive(Debug)]
struct LoopbackOnly;

#[async_trait::async_trait]
impl HttpClient for LoopbackOnly {
    async fn execute_request(
        &self,
        request: &http::Request,
    ) -> azure_core::Result<AsyncRawResponse> {
        let mut call = Call::new(request.method().as_str(), request.url().as_str());
        for (name, value) in request.headers().iter() {
            call = call.header(name.as_str(), value.as_str());
        }
        let reply = call.send();
        let mut headers = Headers::new();
        for (name, value) in reply.headers {
            headers.insert(name, value);
        }
        let status = reply.status.into();
        Ok(AsyncRawResponse::from_bytes(status, headers, reply.body))
    }
}
