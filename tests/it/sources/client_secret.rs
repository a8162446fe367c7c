//! A service principal with a secret, and the way to Entra.

use kit::*;

#[test]
fn the_azure_names_work_like_the_arm_ones() {
    let (mut sandbox, _entra) = runner();
    for name in ["TENANT_ID", "CLIENT_ID", "CLIENT_SECRET"] {
        let value = sandbox.var(&format!("ARM_{name}"));
        sandbox
            .unset(&format!("ARM_{name}"))
            .set(&format!("AZURE_{name}"), value);
    }
    let whoami = sandbox.run(["whoami", "--json"]).json();
    assert_eq!(whoami["source"], "client-secret");
    assert_eq!(whoami["object_id"], Identity::app().object_id);
}

#[test]
fn a_secret_file_reads_the_same_however_it_was_saved() {
    let (mut sandbox, _entra) = runner();
    let path = sandbox.path("secret");
    sandbox
        .unset("ARM_CLIENT_SECRET")
        .set("ARM_CLIENT_SECRET_FILE_PATH", path);
    for content in saved_forms(CLIENT_SECRET) {
        sandbox.write("secret", content);
        get_token(&sandbox).claims().assert_is(&Identity::app());
    }
}

#[test]
fn a_wrong_value_gives_entras_reason_and_no_other_identity() {
    let stranger = Identity::assigned(9).client_id;
    for (name, value, words) in [
        (
            "ARM_CLIENT_SECRET",
            "PLANTED-wrong",
            ["AADSTS7000215", "Invalid client secret"],
        ),
        (
            "ARM_CLIENT_ID",
            &stranger,
            ["AADSTS700016", "was not found"],
        ),
        (
            "ARM_TENANT_ID",
            "nobody.example",
            ["AADSTS90002", "not found"],
        ),
    ] {
        let (mut sandbox, entra) = runner();
        let az = sandbox.signed_in_az();
        sandbox.set(name, value);
        failed_exec(&sandbox, []).says(&words);
        assert_eq!(entra.count(), 1, "{name}: a refusal is not retried");
        assert_mentions(&sandbox.serve().ask(VAULT).refusal("source_failed"), &words);
        assert_eq!(az.count(), 0);
    }
}

#[test]
fn half_a_configuration_names_what_is_missing() {
    for missing in ["ARM_TENANT_ID", "ARM_CLIENT_ID"] {
        let (mut sandbox, _entra) = runner();
        let az = sandbox.signed_in_az();
        sandbox.unset(missing);
        get_token(&sandbox).exits(1).says(&[missing]);
        assert_eq!(az.count(), 0);
    }
}

#[test]
fn a_credential_file_that_is_missing_or_empty_never_leads_to_az() {
    for variable in [
        "ARM_CLIENT_SECRET_FILE_PATH",
        "ARM_CLIENT_CERTIFICATE_PATH",
        "AZURE_FEDERATED_TOKEN_FILE",
    ] {
        let (mut sandbox, az) = laptop();
        sandbox.name_client(&Identity::app()).write("empty", "\n");
        for file in ["missing", "empty"] {
            let path = sandbox.path(file);
            get_token(sandbox.set(variable, path))
                .exits(1)
                .says(&[variable]);
        }
        assert_eq!(az.count(), 0);
    }
}

#[test]
fn a_blank_secret_is_no_secret() {
    let (mut sandbox, _az) = laptop();
    sandbox.set("ARM_CLIENT_SECRET", "");
    get_token(&sandbox).claims().assert_is(&Identity::person());
}

#[test]
fn passing_faults_at_entra_are_retried() {
    let (sandbox, entra) = runner();
    entra.fail_next([Fault::Refused, Fault::body(503, "<html>Busy</html>")]);
    get_token(&sandbox).claims().assert_is(&Identity::app());
}

#[test]
fn a_secret_that_entra_echoes_is_not_passed_on() {
    let (sandbox, entra) = runner();
    let text = format!("The secret {CLIENT_SECRET} is not valid.");
    entra.fail(Fault::Reply(Entra::error(
        401,
        "invalid_client",
        7000215,
        &text,
    )));
    assert_no_secrets(&get_token(&sandbox).exits(1).says(&["AADSTS7000215"]).stderr);
}

#[test]
fn a_redirect_never_takes_the_secret_elsewhere() {
    let (sandbox, entra) = runner();
    let elsewhere = Entra::start();
    entra.fail(Fault::Reply(
        Reply::new(307, "").with_header("location", &elsewhere.url()),
    ));
    get_token(&sandbox).exits(1);
    assert_eq!(elsewhere.count(), 0);
}

#[test]
fn an_untrusted_certificate_is_named_and_no_other_identity_is_tried() {
    let (mut sandbox, entra) = runner();
    let az = sandbox.signed_in_az();
    sandbox.unset("SSL_CERT_FILE");
    get_token(&sandbox)
        .exits(1)
        .says(&["certificate", "SSL_CERT_FILE"]);
    assert_eq!((entra.count(), az.count()), (0, 0));
}

#[test]
fn entra_goes_through_the_proxy() {
    let (mut sandbox, entra) = runner();
    let proxy = Proxy::start();
    sandbox
        .attach(&proxy)
        .set("AZBROKER_AUTHORITY", entra.url_named(MOCK_HOST));
    get_token(&sandbox).claims().assert_is(&Identity::app());
    assert_eq!(proxy.targets(), [format!("{MOCK_HOST}:{}", entra.port())]);
}

#[test]
fn imds_and_loopback_never_go_through_the_proxy() {
    let proxy = Proxy::start();
    let (machine, _imds) = virtual_machine();
    let (runner, _entra) = runner();
    for mut sandbox in [machine, runner] {
        let serve = sandbox.attach(&proxy).serve();
        get_token(sandbox.set("AZBROKER_URL", &serve.url)).success();
    }
    assert_eq!(proxy.targets(), [""; 0]);
}

#[test]
fn a_clock_that_lags_entras_does_not_stretch_a_token() {
    let (sandbox, entra) = runner();
    entra.set_clock_ahead(3 * 3600);
    let left = seconds_left(&sandbox.serve().ask(VAULT));
    assert!((3000..=3600).contains(&left), "{left}");
}

#[test]
fn a_socks_proxy_is_used_and_an_unknown_kind_is_refused() {
    let ((mut sandbox, entra), proxy) = (runner(), Proxy::start());
    let with_scheme = |scheme| proxy.url().replace("http", scheme);
    // A name that the broker would have to resolve itself is given as an address.
    for (index, (scheme, host)) in [
        ("socks5h", MOCK_HOST),
        ("socks4a", MOCK_HOST),
        ("socks5", UNROUTED_ADDRESS),
    ]
    .into_iter()
    .enumerate()
    {
        let entra = Entra::start_on(Listen {
            names: vec![host.into()],
            ..Listen::tls()
        });
        sandbox
            .set("AZBROKER_AUTHORITY", entra.url_named(host))
            .set("ALL_PROXY", with_scheme(scheme));
        get_token(&sandbox).claims().assert_is(&Identity::app());
        assert_eq!(proxy.targets()[index], format!("{host}:{}", entra.port()));
    }
    sandbox.set("AZBROKER_AUTHORITY", entra.url_named(MOCK_HOST));
    no_token(
        sandbox.set("ALL_PROXY", with_scheme("ftp")),
        &["proxy", "socks5h"],
    );
}

/// It is not loopback, so it goes to the proxy. Without the proxy it would still reach only this machine.
const UNROUTED_ADDRESS: &str = "0.0.0.0";
