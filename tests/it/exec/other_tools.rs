//! Tools with needs of their own, where a table in `src/plan/tests.rs` cannot show them.

use kit::*;

#[test]
fn kubelogin_is_sent_to_the_endpoint_only_when_its_credential_is_taken_away() {
    let (mut sandbox, _entra) = application();
    let method = |sandbox: &Sandbox| {
        sandbox
            .exec([])
            .cmd
            .var("AAD_LOGIN_METHOD")
            .map(str::to_owned)
    };
    assert_eq!(method(sandbox.set("ARM_OIDC_TOKEN", assertion(300))), None);
    let file = sandbox.write("token", assertion(300));
    assert_eq!(
        method(sandbox.set("AZURE_FEDERATED_TOKEN_FILE", file)).as_deref(),
        Some("msi")
    );
    assert_eq!(
        sandbox
            .exec([])
            .nest(&sandbox, [], &[])
            .cmd
            .var("AAD_LOGIN_METHOD"),
        Some("msi")
    );
    assert_eq!(
        method(sandbox.set("AAD_SERVICE_PRINCIPAL_CLIENT_SECRET", "PLANTED")),
        None
    );
}

/// Packer's plugin cannot be installed, so this does what its source does.
#[test]
fn packers_cli_mode_finds_the_runs_subscription_in_azs_profile_and_then_gets_its_token() {
    let ((person, _az), (application, _entra, _arm)) = (laptop_in_two_tenants(), runner_with_arm());
    for (sandbox, identity) in [(person, Identity::person()), (application, Identity::app())] {
        let exec = sandbox.exec(["--subscription-id", SECOND_SUBSCRIPTION]);
        let profile = std::fs::read_to_string(format!(
            "{}/azureProfile.json",
            exec.cmd.var("AZURE_CONFIG_DIR").unwrap()
        ))
        .unwrap();
        let profile: Value =
            serde_json::from_str(profile.strip_prefix('\u{feff}').unwrap()).unwrap();
        let [default] = &profile["subscriptions"].as_array().unwrap()[..] else {
            panic!("{profile}")
        };
        assert_eq!(
            [&default["id"], &default["tenantId"], &default["isDefault"]],
            [&json!(SECOND_SUBSCRIPTION), &json!(TENANT), &json!(true)]
        );
        az(&exec, "version -o=json").success();
        az_token(
            &exec,
            &format!("--scope {VAULT}/.default --subscription {SECOND_SUBSCRIPTION} -o=json"),
        )
        .assert_is(&identity);
    }
}

#[test]
fn packer_without_its_cli_mode_is_not_started() {
    let (mut sandbox, _entra) = runner();
    sandbox.write("a.pkr.hcl", "source \"azure-arm\" \"a\" {}");
    sandbox
        .refused_exec_as(&[], "packer build .")
        .says(&["a.pkr.hcl:1", "use_azure_cli_auth = true"]);
    sandbox.write(
        "a.pkr.hcl",
        "source \"azure-arm\" \"a\" { use_azure_cli_auth = true }",
    );
    sandbox.exec_as(&[], "packer build .").finish(0).success();
}

#[test]
fn the_sdks_own_subscription_stays_and_their_own_tenant_is_warned_of() {
    let (mut sandbox, _entra) = runner();
    sandbox
        .set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION)
        .set("AZURE_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION)
        .set("AZURE_TENANT_ID", OTHER_TENANT);
    let exec = sandbox.exec([]);
    assert_eq!(
        exec.cmd.var("AZURE_SUBSCRIPTION_ID"),
        Some(SECOND_SUBSCRIPTION)
    );
    exec.finish(0)
        .says(&["AZURE_TENANT_ID", "DefaultAzureCredential"]);
    let flagged = sandbox.exec(["--subscription-id", OTHER_TENANT_SUBSCRIPTION]);
    assert_eq!(
        flagged.cmd.var("AZURE_SUBSCRIPTION_ID"),
        Some(OTHER_TENANT_SUBSCRIPTION)
    );
    flagged.finish(0).says(&["overrules AZURE_SUBSCRIPTION_ID"]);
}
