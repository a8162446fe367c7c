//! `DefaultAzureCredential` in Java and in Go, with and without a named tenant, on each route.

use crate::clients::routes::oidc_job;
use kit::rig::*;
use kit::*;

const SCOPE: &str = "https://vault.azure.net/.default";

fn java(tenant: Option<&str>) -> Words {
    let folder = tools::installed("java");
    let path = format!("{folder}:{folder}/*");
    let start = [
        "/usr/bin/java",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        &path,
        "GetToken",
        SCOPE,
    ];
    words(start.into_iter().chain(tenant))
}

fn go(tenant: Option<&str>) -> Words {
    let program = tools::installed("azidentity/bin/get_token");
    words([&program, SCOPE].into_iter().chain(tenant))
}

type Client = fn(Option<&str>) -> Words;

#[track_caller]
fn assert_token_of(output: Output, identity: &Identity) {
    let stdout = output.success().stdout;
    let claims = Claims::of(stdout.lines().last().unwrap());
    assert_eq!(claims.assert_is(identity)["aud"], VAULT);
}

/// Java reads none of the variables that name an authority's certificate.
fn trusting_the_mocks(machine: &mut Machine) {
    let store = machine.sandbox.path("trusted.p12").display().to_string();
    let pem = machine.sandbox.var("SSL_CERT_FILE");
    let import = [
        "/usr/bin/keytool",
        "-importcert",
        "-noprompt",
        "-storepass",
        "public",
        "-keystore",
        &store,
        "-file",
        &pem,
    ];
    machine.run_without_broker(words(import)).success();
    let options =
        format!("-Djavax.net.ssl.trustStore={store} -Djavax.net.ssl.trustStorePassword=public");
    machine
        .sandbox
        .set("JAVA_TOOL_OPTIONS", options)
        .unset("HTTPS_PROXY");
}

fn keeps_a_named_tenant(client: Client) {
    let (cloud, issuer) = (Cloud::start(), Issuer::github());
    let mut pipeline = Machine::sdk_pipeline(&cloud);
    trusting_the_mocks(&mut pipeline);
    // With no broker, each is told its credential, so that it does not try the metadata address first.
    let machines = [
        (Machine::laptop(&cloud), Some("AzureCliCredential")),
        (pipeline, Some("EnvironmentCredential")),
        (oidc_job(&cloud, &issuer), None),
    ];
    for (machine, credential) in &machines {
        for tenant in [None, Some(OTHER_TENANT)] {
            let expected = machine.identity.in_tenant(tenant.unwrap_or(TENANT));
            if let Some(credential) = credential {
                let pin = format!("AZURE_TOKEN_CREDENTIALS={credential}");
                let pinned = [words(["/usr/bin/env", &pin]), client(tenant)].concat();
                assert_token_of(machine.run_without_broker(pinned), &expected);
            }
            assert_token_of(
                machine.exec(&[], never_asking_imds(client(tenant))),
                &expected,
            );
        }
        assert_eq!(machine.identity_host.count(), 0);
    }
}

/// A managed identity has one tenant, whichever is named. So has the endpoint.
fn is_served_as_a_managed_identity(client: Client) {
    let cloud = Cloud::start();
    let (app, laptop) = (Machine::container_app(&cloud), Machine::laptop(&cloud));
    for tenant in [None, Some(OTHER_TENANT)] {
        assert_token_of(app.run_without_broker(client(tenant)), &app.identity);
        assert_token_of(app.exec(&[], client(tenant)), &app.identity);
        let on_endpoint = laptop.exec(&["--via", "endpoint"], never_asking_imds(client(tenant)));
        assert_token_of(on_endpoint, &laptop.identity);
    }
}

#[test]
fn java_keeps_a_named_tenant() {
    keeps_a_named_tenant(java);
}

#[test]
fn go_keeps_a_named_tenant() {
    keeps_a_named_tenant(go);
}

#[test]
fn java_on_the_endpoint() {
    is_served_as_a_managed_identity(java);
}

#[test]
fn go_on_the_endpoint() {
    is_served_as_a_managed_identity(go);
}
