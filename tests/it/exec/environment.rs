//! What `exec` sets, keeps and removes for CMD.

use kit::*;

#[test]
fn both_endpoint_variables_lead_to_a_token_and_hold_no_key() {
    let (sandbox, _az) = laptop();
    let exec = sandbox.exec([]);
    let var = |name| exec.cmd.var(name).expect(name);
    let key = var("IDENTITY_HEADER");
    for (name, header, value) in [
        ("ARM_MSI_ENDPOINT", "Metadata", "true"),
        ("IDENTITY_ENDPOINT", "X-IDENTITY-HEADER", key),
    ] {
        assert_eq!(var(name), format!("{}{TOKEN_PATH}", exec.url));
        let call = Call::get(var(name))
            .query("resource", VAULT)
            .header(header, value);
        call.send().claims().assert_is(&Identity::person());
    }
    assert!(key.len() >= 32);
    assert_ne!(sandbox.exec([]).cmd.var("IDENTITY_HEADER"), Some(key));
}

#[test]
fn whatever_would_bypass_the_broker_is_removed_and_not_blanked() {
    let mut sandbox = emulated();
    let bypasses = "MSI_ENDPOINT MSI_SECRET IDENTITY_SERVER_THUMBPRINT IMDS_ENDPOINT \
        AZURE_POD_IDENTITY_AUTHORITY_HOST AZD_AUTH_CERT PULUMI_ENABLE_AZCORE_BACKEND \
        ARM_CLIENT_SECRET ARM_CLIENT_SECRET_FILE_PATH ARM_CLIENT_CERTIFICATE \
        ARM_CLIENT_CERTIFICATE_PATH ARM_CLIENT_CERTIFICATE_PASSWORD ARM_USE_OIDC ARM_OIDC_TOKEN \
        ARM_OIDC_TOKEN_FILE_PATH ARM_USE_AKS_WORKLOAD_IDENTITY AZURE_CLIENT_SECRET \
        AZURE_CLIENT_CERTIFICATE_PATH AZURE_CLIENT_CERTIFICATE_PASSWORD AZURE_USERNAME \
        AZURE_PASSWORD AZURE_FEDERATED_TOKEN_FILE AZURE_FEDERATED_TOKEN";
    for value in [PLANTED, ""] {
        for name in bypasses.split(' ') {
            sandbox.set(name, value);
        }
        let exec = sandbox.exec([]);
        for name in bypasses.split(' ') {
            assert_eq!(exec.cmd.var(name), None, "{name}");
        }
        assert_no_secrets(&format!("{:?}", exec.cmd.env));
    }
}

#[test]
fn all_else_is_kept_as_it_was() {
    let mut sandbox = emulated();
    let kept = [
        ("TF_VAR_text", " two\nlines, 'quotes' and ü "),
        ("ARM_ACCESS_KEY", "a storage key"),
        ("SYSTEM_ACCESSTOKEN", "for the pipeline"),
        ("ARM_CLIENT_ID", &Identity::app().client_id),
    ];
    for (name, value) in kept {
        sandbox.set(name, value);
    }
    let exec = sandbox.exec([]);
    for (name, value) in kept {
        assert_eq!(exec.cmd.var(name), Some(value));
    }
    let path: Vec<_> = std::env::split_paths(exec.cmd.var("PATH").unwrap()).collect();
    assert_eq!(path.last(), Some(&sandbox.bin()));
}

// Windows has one variable for both spellings.
#[cfg(unix)]
#[test]
fn loopback_is_added_to_both_spellings_of_no_proxy() {
    for given in ["NO_PROXY", "no_proxy"] {
        let exec = emulated().set(given, "corp.example").exec([]);
        for name in ["NO_PROXY", "no_proxy"] {
            let hosts: Vec<_> = exec.cmd.var(name).unwrap().split(',').collect();
            // Tools read only one of the spellings, so each must list the user's hosts.
            for host in ["corp.example", "127.0.0.1", "localhost"] {
                assert!(hosts.contains(&host), "{name}={hosts:?}");
            }
        }
    }
}

#[test]
fn tenant_and_subscription_are_the_configured_ones_or_else_the_sources() {
    let ids = |exec: Exec| {
        ["ARM_TENANT_ID", "ARM_SUBSCRIPTION_ID"].map(|name| exec.cmd.var(name).map(String::from))
    };
    let (mut sandbox, az) = laptop();
    sandbox.set("AZBROKER_VIA", "endpoint");
    let subscriptions = [SUBSCRIPTION, SECOND_SUBSCRIPTION];
    az.log_in_to(subscriptions.map(|id| Account::new(id, Identity::person())));
    let tenant = || Some(TENANT.to_owned());
    assert_eq!(ids(sandbox.exec([])), [tenant(), Some(SUBSCRIPTION.into())]);
    assert_eq!(
        ids(sandbox.exec(["--lazy"])),
        [tenant(), Some(SUBSCRIPTION.into())]
    );
    sandbox.set("AZURE_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION);
    assert_eq!(
        ids(sandbox.exec([])),
        [tenant(), Some(SECOND_SUBSCRIPTION.into())]
    );

    let (sandbox, _imds) = virtual_machine();
    assert_eq!(ids(sandbox.exec(["--via", "endpoint"])), [tenant(), None]);
}

#[test]
fn a_broker_started_under_exec_does_not_take_the_exports_for_input() {
    let (sandbox, _az) = laptop();
    let exec = sandbox.exec([]);
    let mut command = sandbox.command(["serve"]);
    let inner = Serve::start(command.env_clear().envs(&exec.cmd.env));
    exec.finish(0).success();
    inner.ask(VAULT).claims().assert_is(&Identity::person());
}

#[test]
fn a_source_whose_secret_exec_removed_is_broken_and_not_absent() {
    let (mut sandbox, _entra) = runner();
    let az = sandbox.signed_in_az();
    let exec = sandbox.exec([]);
    let mut command = sandbox.command(["token"]);
    command
        .env_clear()
        .envs(&exec.cmd.env)
        .env_remove("AZBROKER_URL");
    Process::spawn(&mut command)
        .wait()
        .exits(1)
        .says(&["ARM_CLIENT_SECRET"]);
    assert_eq!(az.count(), 0);
}

/// On Windows and macOS that would turn the system's proxy off for Python.
#[test]
fn only_on_linux_is_no_proxy_the_first_proxy_variable() {
    let mut sandbox = emulated();
    assert_eq!(
        sandbox.exec([]).cmd.var("NO_PROXY").is_some(),
        cfg!(target_os = "linux")
    );
    let exec = sandbox
        .set("HTTPS_PROXY", ClosedPort::reserve().url("http"))
        .exec([]);
    assert_eq!(exec.cmd.var("NO_PROXY"), Some("127.0.0.1,localhost"));
}
