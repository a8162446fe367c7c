//! The exceptions to our exports, for tools to which the usual ones mean something else.

use kit::*;

#[test]
fn databricks_sees_no_variable_that_it_would_take_for_a_second_sign_in() {
    type SetUp = fn(&mut Sandbox);
    let triggers: [SetUp; 4] = [
        |sandbox| _ = sandbox.set("DATABRICKS_TOKEN", "dummy"),
        |sandbox| _ = sandbox.write("home/.databrickscfg", "[DEFAULT]"),
        |sandbox| _ = sandbox.write("main.tf", "provider \"databricks\" {}"),
        |sandbox| _ = sandbox.write("jobs/run.py", "from databricks.sdk import WorkspaceClient"),
    ];
    for trigger in triggers {
        let (mut sandbox, _az) = laptop();
        trigger(&mut sandbox);
        let exec = sandbox.exec([]);
        assert_eq!(
            ["ARM_USE_MSI", "ARM_TENANT_ID", "DATABRICKS_AUTH_TYPE"].map(|name| exec.cmd.var(name)),
            [None; 3]
        );
        assert_eq!(az(&exec, "account show").json()["tenantId"], TENANT);
    }
}

#[test]
fn on_the_endpoint_databricks_keeps_its_token_or_is_warned_of() {
    let (mut sandbox, _az) = laptop();
    sandbox
        .set("DATABRICKS_HOST", "https://a.mock.test")
        .set("AZBROKER_VIA", "endpoint");
    sandbox
        .exec([])
        .finish(0)
        .says(&["Databricks", "--via cli"]);
    assert_eq!(
        sandbox
            .set("DATABRICKS_TOKEN", "dummy")
            .exec([])
            .cmd
            .var("DATABRICKS_AUTH_TYPE"),
        Some("pat")
    );
}

#[test]
fn a_script_that_excludes_managed_identity_is_sent_to_the_stand_in() {
    let (sandbox, _entra) = runner();
    for saved in saved_forms("DefaultAzureCredential(exclude_managed_identity_credential=True)") {
        sandbox.write("src/app.py", saved);
        let exec = sandbox.exec([]);
        assert_eq!(
            ["AZURE_TOKEN_CREDENTIALS", "ARM_USE_MSI"].map(|name| exec.cmd.var(name)),
            [Some("AzureCLICredential"), Some("true")]
        );
    }
}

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

#[test]
fn what_will_sign_in_by_itself_or_miss_its_secret_is_said_before_the_command_starts() {
    for (name, tool) in [
        ("AZURE_SECRET", "Ansible"),
        ("AZURE_PROFILE", "Ansible"),
        ("AAD_USER_PRINCIPAL_PASSWORD", "kubelogin"),
    ] {
        let (mut sandbox, _az) = laptop();
        let exec = sandbox.set(name, "PLANTED").exec([]);
        assert_mentions(&exec.process.wait_for_line(name), &[tool, "by itself"]);
        assert_eq!(
            exec.cmd.var("ANSIBLE_AZURE_AUTH_SOURCE").is_none(),
            tool == "Ansible"
        );
    }
    let (sandbox, _entra) = runner();
    sandbox.write("deploy.py", "credential = EnvironmentCredential()");
    sandbox
        .exec([])
        .finish(0)
        .says(&["ARM_CLIENT_SECRET", "DefaultAzureCredential"]);
}

/// Packer's plugin cannot be installed, so this does what its source does.
#[test]
fn packers_cli_mode_finds_the_runs_subscription_in_azs_profile_and_then_gets_its_token() {
    let ((person, _az), (application, _entra, _arm)) = (laptop_in_two_tenants(), runner_with_arm());
    for (sandbox, identity) in [(person, Identity::person()), (application, Identity::app())] {
        sandbox.write(
            "image.pkr.hcl",
            "source \"azure-arm\" \"a\" { use_azure_cli_auth = true }",
        );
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
fn packer_without_its_cli_mode_is_warned_of() {
    let (sandbox, _az) = laptop();
    for (name, template) in [
        (
            "a.pkr.hcl",
            "source \"azure-arm\" \"a\" { use_azure_cli_auth = false }",
        ),
        ("a.json", r#"{"builders": [{"type": "azure-arm"}]}"#),
    ] {
        let file = sandbox.write(name, template);
        sandbox
            .run(["exec", "--", "packer", "build", name])
            .exits(127)
            .says(&["metadata address", "use_azure_cli_auth"]);
        std::fs::remove_file(file).unwrap();
    }
}

#[test]
fn kubelogins_mode_is_changed_only_where_no_other_mode_is_in_use() {
    let user = |mode: &str| {
        format!(
            "- exec:\n    command: kubelogin\n    args:\n    - get-token\n    - --login\n    - {mode}\n"
        )
    };
    for (modes, method, is_warned) in [
        (&["spn"][..], Some("msi"), false),
        (&["azurecli"], None, false),
        (&["spn", "devicecode"], None, true),
    ] {
        let (sandbox, _entra) = runner();
        sandbox.write(
            "home/.kube/config",
            modes.iter().map(|mode| user(mode)).collect::<String>(),
        );
        let exec = sandbox.exec([]);
        assert_eq!(exec.cmd.var("AAD_LOGIN_METHOD"), method, "{modes:?}");
        assert_eq!(
            exec.finish(0).stderr.contains("--login msi"),
            is_warned,
            "{modes:?}"
        );
    }
    let (mut sandbox, _entra) = application();
    let file = sandbox.write("token", assertion(300));
    sandbox
        .set("AZURE_FEDERATED_TOKEN_FILE", file)
        .set("AAD_LOGIN_METHOD", "devicecode");
    assert_eq!(
        sandbox.exec([]).cmd.var("AAD_LOGIN_METHOD"),
        Some("devicecode")
    );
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

#[test]
fn a_script_that_reads_a_removed_credential_is_warned_of() {
    let (sandbox, _entra) = runner();
    sandbox.write(
        "deploy",
        "az login --service-principal -p \"${ARM_CLIENT_SECRET}\"",
    );
    sandbox
        .run(["exec", "--", "no-shell", "deploy"])
        .exits(127)
        .says(&["reads ARM_CLIENT_SECRET", "--identity"]);
}
