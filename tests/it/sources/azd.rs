//! The Azure Developer CLI as a source.

use kit::*;

fn signed_in() -> (Sandbox, FakeAzd) {
    let mut sandbox = Sandbox::new();
    let azd = sandbox.azd();
    azd.log_in(Identity::person());
    (sandbox, azd)
}

#[test]
fn azd_comes_after_az_and_before_a_found_imds() {
    let (mut sandbox, azd) = signed_in();
    let (az, imds) = (sandbox.az(), ManagedIdentity::imds([Identity::system()]));
    sandbox.attach(&imds).set("AZBROKER_PLATFORM", "azure");
    let account = whoami(&sandbox);
    assert_eq!(account["source"], "azd");
    assert_eq!(account["name"], Identity::person().name());
    assert_eq!(imds.count(), 0);

    az.log_in(Identity::other_person());
    assert_eq!(whoami(&sandbox)["source"], "azure-cli");

    az.log_out();
    azd.log_out();
    assert_eq!(whoami(&sandbox)["source"], "managed-identity");
    assert_eq!(azd.count(), 1);
}

#[test]
fn azd_gets_the_exact_scope_and_nothing_that_points_at_a_broker() {
    let (mut sandbox, azd) = signed_in();
    let serve = sandbox.set("AZD_AUTH_KEY", "PLANTED-outer").serve();
    assert_eq!(serve.ask(DATABASE).claims()["aud"], DATABASE);
    assert_eq!(azd.count_for(DATABASE), 1);
    for call in azd.calls() {
        assert!(call.args.contains(&"--no-prompt".into()));
        assert!(!call.env.keys().any(|name| name.starts_with("AZD_AUTH_")));
    }
}

#[test]
fn a_configured_tenant_is_passed_on() {
    let (mut sandbox, _azd) = signed_in();
    let claims = get_token(sandbox.set("AZURE_TENANT_ID", OTHER_TENANT)).claims();
    claims.assert_is(&Identity::person().in_tenant(OTHER_TENANT));
}

#[test]
fn the_sign_in_is_found_through_azd_config_dir() {
    let (mut sandbox, _azd) = signed_in();
    std::fs::rename(sandbox.path("home/.azd"), sandbox.path("moved")).unwrap();
    no_token(&sandbox, &["no credential"]);
    assert_eq!(
        whoami(sandbox.set("AZD_CONFIG_DIR", "moved"))["source"],
        "azd"
    );
}

#[test]
fn a_broken_sign_in_gives_its_cause_and_no_other_identity() {
    let (mut sandbox, azd) = signed_in();
    let imds = ManagedIdentity::imds([Identity::system()]);
    sandbox.attach(&imds);
    let message = "AADSTS700082: The refresh token has expired due to inactivity.";
    let line = json!({"type": "consoleMessage", "data": {"message": message}});
    azd.before_token(move |run| run.eprint(format!("{line}\n")).unwrap());
    azd.fail(Fault::body(400, "ERROR: fetching token\n"));
    no_token(&sandbox, &["AADSTS700082", "azd auth login"]);

    let nothing = sandbox.path("tmp");
    no_token(sandbox.set("PATH", nothing), &["azd", "PATH"]);

    sandbox.write("home/.azd/auth.json", "{\"auth\":");
    no_token(&sandbox, &["auth.json", "azd auth login"]);
    assert_eq!(imds.count(), 0);
}

#[test]
fn serve_follows_a_new_sign_in_and_exec_refuses_it() {
    let (sandbox, azd) = signed_in();
    let (serve, exec) = (ready(&sandbox), sandbox.exec(["--lazy"]));
    serve.ask(VAULT).claims().assert_is(&Identity::person());
    exec.ask(VAULT).claims().assert_is(&Identity::person());

    let other = Identity::other_person();
    azd.log_in(other.clone());
    wait_until("the new sign-in", || {
        let reply = serve.ask(VAULT);
        reply.status == 200 && reply.claims().is(&other)
    });
    wait_until("the daemon's own run", || {
        serve.get("/readyz").status == 200
    });
    exec.ask(STORAGE).refusal("wrong_identity");

    azd.log_out();
    let text = serve.ask(VAULT).refusal("no_credential");
    assert_mentions(&text, &["azd auth login"]);
}
