//! The `oidc` source: GitHub Actions, Azure Pipelines, a token file and a fixed token.

use kit::*;

const CONNECTION: &str = "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID";

fn job(issuer: &Issuer) -> (Sandbox, Entra) {
    let (mut sandbox, entra) = application();
    sandbox.attach(issuer);
    (sandbox, entra)
}

/// After `azure/login`, only `az`'s profile says who the job is.
fn job_after_azure_login(issuer: &Issuer) -> (Sandbox, Entra, FakeAz) {
    let (mut sandbox, entra) = job(issuer);
    let az = sandbox.unset("ARM_CLIENT_ID").unset("ARM_TENANT_ID").az();
    az.log_in(Identity::app());
    (sandbox, entra, az)
}

fn job_in_the_azure_cli_task(issuer: &Issuer) -> (Sandbox, Entra, FakeAz) {
    let (mut sandbox, entra, az) = job_after_azure_login(issuer);
    let connection = Issuer::SERVICE_CONNECTION;
    sandbox
        .set("AZURESUBSCRIPTION_CLIENT_ID", Identity::app().client_id)
        .set("AZURESUBSCRIPTION_TENANT_ID", TENANT)
        .set("AZURESUBSCRIPTION_SERVICE_CONNECTION_ID", connection);
    (sandbox, entra, az)
}

fn assert_outlives_its_assertions(sandbox: &Sandbox, issuer: &Issuer) {
    issuer.set_lifetime(seconds(2));
    let serve = ready(sandbox);
    let before = issuer.count();
    std::thread::sleep(seconds(3));
    // On a busy machine a new 2 s assertion could expire before it is used.
    issuer.set_lifetime(seconds(300));
    serve.ask(VAULT).claims().assert_is(&Identity::app());
    assert_eq!(issuer.count(), before + 1);
}

#[test]
fn a_github_job_outlives_its_assertions_though_az_is_signed_in() {
    let issuer = Issuer::github();
    let (sandbox, _entra, az) = job_after_azure_login(&issuer);
    az.fail(Fault::body(
        400,
        "ERROR: AADSTS700024: Not in its time range.",
    ));
    assert_outlives_its_assertions(&sandbox, &issuer);
    assert_eq!(az.count_for(VAULT), 0);
}

#[test]
fn a_pipelines_job_outlives_its_assertions() {
    let issuer = Issuer::pipelines();
    let (mut sandbox, _entra) = job(&issuer);
    sandbox.set(CONNECTION, Issuer::SERVICE_CONNECTION);
    assert_outlives_its_assertions(&sandbox, &issuer);
}

#[test]
fn ambient_oidc_counts_only_with_a_client_id_and_a_tenant() {
    let issuer = Issuer::github();
    let (mut sandbox, _entra) = job(&issuer);
    let _az = sandbox.signed_in_az();
    assert_eq!(whoami(&sandbox)["source"], "oidc");
    issuer.take_requests();
    assert_eq!(
        whoami(sandbox.unset("ARM_CLIENT_ID"))["source"],
        "azure-cli"
    );
    assert_eq!(issuer.count(), 0);
}

#[test]
fn use_msi_passes_over_ambient_oidc_unless_use_oidc_is_set_too() {
    let issuer = Issuer::github();
    let (mut sandbox, entra) = job(&issuer);
    let assigned = Identity::assigned(1);
    let imds = ManagedIdentity::imds([assigned.clone()]);
    entra.register(Application::new(assigned.clone()));
    sandbox.attach(&imds).name_client(&assigned);
    sandbox.set("AZBROKER_PLATFORM", "azure");
    sandbox.set("ARM_USE_MSI", "true");
    assert_eq!(whoami(&sandbox)["source"], "managed-identity");
    sandbox.set("ARM_USE_OIDC", "true");
    assert_eq!(whoami(&sandbox)["source"], "oidc");
}

#[test]
fn the_providers_own_request_variables_work_for_both_services() {
    for (issuer, url, token, connection) in [
        (
            Issuer::github(),
            "ACTIONS_ID_TOKEN_REQUEST_URL",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
            "",
        ),
        (
            Issuer::pipelines(),
            "SYSTEM_OIDCREQUESTURI",
            "SYSTEM_ACCESSTOKEN",
            Issuer::SERVICE_CONNECTION,
        ),
    ] {
        let (mut sandbox, _entra) = job(&issuer);
        for (old, new) in [
            (url, "ARM_OIDC_REQUEST_URL"),
            (token, "ARM_OIDC_REQUEST_TOKEN"),
        ] {
            let value = sandbox.var(old);
            sandbox.unset(old).set(new, value);
        }
        sandbox.set("ARM_OIDC_AZURE_SERVICE_CONNECTION_ID", connection);
        get_token(&sandbox).claims().assert_is(&Identity::app());
    }
}

#[test]
fn after_azure_login_the_ids_and_the_subscription_are_azs() {
    let issuer = Issuer::github();
    let (sandbox, _entra, az) = job_after_azure_login(&issuer);
    let account = whoami(&sandbox);
    assert_eq!(account["source"], "oidc");
    assert_eq!(account["client_id"], Identity::app().client_id);
    assert_eq!(account["subscription_id"], SUBSCRIPTION);
    assert_eq!(az.count(), 0);
}

#[test]
fn in_the_azure_cli_task_the_ids_are_the_tasks() {
    let issuer = Issuer::pipelines();
    let (sandbox, _entra, az) = job_in_the_azure_cli_task(&issuer);
    az.log_out();
    get_token(&sandbox).claims().assert_is(&Identity::app());
    assert_eq!(issuer.count(), 1);
}

#[test]
fn the_azure_cli_task_works_through_az_when_the_job_token_was_not_passed() {
    let issuer = Issuer::pipelines();
    let (mut sandbox, _entra, az) = job_in_the_azure_cli_task(&issuer);
    sandbox.unset("SYSTEM_ACCESSTOKEN");
    get_token(&sandbox).claims().assert_is(&Identity::app());
    assert_eq!(az.count(), 1);
}

#[test]
fn a_failed_exchange_falls_back_to_az_only_as_the_same_principal() {
    let issuer = Issuer::github();
    let (mut sandbox, entra, az) = job_after_azure_login(&issuer);
    entra.change_app(|app| app.federation_audience = "api://elsewhere".into());
    get_token(&sandbox).claims().assert_is(&Identity::app());
    assert_eq!(az.count(), 1);

    sandbox.name_client(&Identity::app());
    for other in [Identity::other_app(), Identity::person()] {
        az.log_in(other);
        no_token(&sandbox, &["AADSTS700212"]);
    }
    assert_eq!(az.count(), 1);
}

#[test]
fn a_later_az_login_as_another_principal_is_no_fall_back() {
    let issuer = Issuer::github();
    let (sandbox, _entra, az) = job_after_azure_login(&issuer);
    let serve = ready(&sandbox);
    az.log_in(Identity::other_app());
    issuer.fail(Fault::status(403));
    let text = serve.ask(VAULT).refusal("source_failed");
    assert_mentions(&text, &["GitHub", "id-token"]);
    assert_eq!(az.count(), 0);
}

#[test]
fn each_token_variable_works() {
    for (name, is_file) in [
        ("ARM_OIDC_TOKEN_FILE_PATH", true),
        ("AZURE_FEDERATED_TOKEN_FILE", true),
        ("ARM_OIDC_TOKEN", false),
        ("AZURE_FEDERATED_TOKEN", false),
    ] {
        let (mut sandbox, _entra) = application();
        let token = assertion(300) + "\r\n";
        let path = sandbox.write("token", format!("\u{feff}{token}"));
        sandbox.set(name, if is_file { path } else { token.into() });
        assert_eq!(whoami(&sandbox)["source"], "oidc", "{name}");
    }
}

#[test]
fn a_pod_uses_the_webhooks_variables_and_each_new_token_file() {
    let (mut sandbox, entra) = (Sandbox::new(), Entra::start());
    let node = ManagedIdentity::imds([Identity::system()]);
    let path = sandbox.write("token", assertion(300));
    sandbox
        .attach(&node)
        .trust_mocks()
        .set("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .set("AZURE_CLIENT_ID", Identity::app().client_id)
        .set("AZURE_TENANT_ID", TENANT)
        .set("AZURE_FEDERATED_TOKEN_FILE", path)
        .set("AZBROKER_AUTHORITY", entra.url() + "/");
    let serve = ready(&sandbox);

    let rotated = assertion(300);
    sandbox.write("token", &rotated);
    serve.ask(VAULT).claims().assert_is(&Identity::app());
    let request = entra.requests().pop().unwrap();
    assert_eq!(request.form("client_assertion"), Some(&*rotated));

    std::fs::remove_file(sandbox.path("token")).unwrap();
    let text = serve.ask(STORAGE).refusal("source_failed");
    assert_mentions(&text, &["AZURE_FEDERATED_TOKEN_FILE"]);
    assert_eq!(node.count(), 0);
}

#[test]
fn an_expired_fixed_token_says_so_and_is_sent_nowhere() {
    let (mut sandbox, entra) = application();
    let az = sandbox.signed_in_az();
    sandbox.set("ARM_OIDC_TOKEN", assertion(-10));
    no_token(&sandbox, &["ARM_OIDC_TOKEN", "expired"]);
    assert_eq!((entra.count(), az.count()), (0, 0));
}

#[test]
fn a_fixed_token_that_has_expired_gives_way_to_the_jobs_issuer() {
    let issuer = Issuer::github();
    let (mut sandbox, _entra) = job(&issuer);
    sandbox.set("ARM_OIDC_TOKEN", assertion(-10));
    get_token(&sandbox).claims().assert_is(&Identity::app());
}

#[test]
fn half_a_configuration_names_the_other_half_and_never_leads_to_az() {
    let (pipelines, token) = (Issuer::pipelines(), assertion(300));
    let url = pipelines.url();
    let (asked, no_client) = (("ARM_USE_OIDC", "true"), ("ARM_CLIENT_ID", ""));
    let request = ("SYSTEM_OIDCREQUESTURI", url.as_str());
    let job_token = ("SYSTEM_ACCESSTOKEN", "PLANTED-job-token");
    let connection = (CONNECTION, Issuer::SERVICE_CONNECTION);
    for (variables, words) in [
        (&[asked][..], "ARM_OIDC_TOKEN_FILE_PATH"),
        (&[asked, ("GITHUB_ACTIONS", "true")], "id-token: write"),
        (&[asked, ("GITLAB_CI", "true")], "`id_tokens:`"),
        (&[("ARM_USE_AKS_WORKLOAD_IDENTITY", "true")], "assertion"),
        (&[("ARM_OIDC_TOKEN", &token), no_client], "ARM_CLIENT_ID"),
        (&[("ARM_OIDC_REQUEST_URL", &url)], "ARM_OIDC_REQUEST_TOKEN"),
        (&[asked, request, connection], "SYSTEM_ACCESSTOKEN"),
        (
            &[asked, request, job_token, ("TF_BUILD", "True")],
            "service connection",
        ),
        (
            &[request, job_token, (CONNECTION, "5e41")],
            "connection's id",
        ),
    ] {
        let (mut sandbox, entra) = application();
        let az = sandbox.set("CI", "true").signed_in_az();
        for (name, value) in variables {
            sandbox.set(name, value);
        }
        no_token(&sandbox, &[words]);
        assert_eq!((entra.count(), az.count()), (0, 0));
    }
}

#[test]
fn a_redirect_never_takes_the_job_token_elsewhere() {
    let (issuer, elsewhere) = (Issuer::github(), Issuer::github());
    let (sandbox, _entra) = job(&issuer);
    let redirect = Reply::new(307, "").with_header("location", &elsewhere.url());
    issuer.fail(Fault::Reply(redirect));
    no_token(&sandbox, &["307"]);
    assert_eq!(elsewhere.count(), 0);
}

#[test]
fn the_fallback_to_az_has_azs_own_name_time_limit_and_error() {
    let issuer = Issuer::github();
    let (mut sandbox, entra, az) = job_after_azure_login(&issuer);
    entra.change_app(|app| app.federation_audience = "api://elsewhere".into());
    az.fail_for(&sandbox.arm_resource(), Fault::Slow(seconds(5)));
    let exec = sandbox.set("AZBROKER_REQUEST_TIMEOUT", "4s").exec([]);
    exec.finish(0)
        .success()
        .says(&["trying azure-cli", "through azure-cli"]);

    az.fail(Fault::body(400, "ERROR: the reason that az gave"));
    no_token(&sandbox, &["the reason that az gave"]);
}

#[test]
fn doctor_runs_one_az_at_a_time_when_oidc_falls_back_to_it() {
    let issuer = Issuer::github();
    let (sandbox, entra, az) = job_after_azure_login(&issuer);
    entra.change_app(|app| app.federation_audience = "api://elsewhere".into());
    az.fail(Fault::Slow(millis(300)));
    let report = sandbox.run(["doctor"]).stdout;
    assert_mentions(
        &report,
        &["through azure-cli", "azure-cli is used in its place"],
    );
    assert_eq!(az.overlaps(), 0);
}

#[test]
fn a_token_file_that_cannot_be_read_is_mentioned_when_the_ci_service_is_used_instead() {
    let issuer = Issuer::github();
    let (mut sandbox, _entra) = job(&issuer);
    let output = get_token(sandbox.set("ARM_OIDC_TOKEN_FILE_PATH", "misspelt"));
    output
        .says(&["ARM_OIDC_TOKEN_FILE_PATH"])
        .claims()
        .assert_is(&Identity::app());
}

#[test]
fn a_jobs_switch_on_a_laptop_leads_to_the_person_with_a_notice_but_never_in_a_job() {
    for switch in ["ARM_USE_OIDC", "ARM_USE_AKS_WORKLOAD_IDENTITY"] {
        let (mut sandbox, _entra) = application();
        no_token(sandbox.set(switch, "true"), &[switch]);
        let _az = sandbox.signed_in_az();
        let exec = sandbox.exec([]);
        exec.cmd
            .ask_as_provider()
            .claims()
            .assert_is(&Identity::person());
        exec.finish(0).says(&[switch, "passed over"]);
        failed_exec(&sandbox, ["--source", "oidc,azure-cli"]).says(&[switch]);
        failed_exec(sandbox.set("TF_BUILD", "True"), []).says(&[switch]);
    }
}

#[test]
fn an_audience_in_the_request_url_stays_unless_a_setting_names_another() {
    let issuer = Issuer::github();
    let (mut sandbox, entra) = job(&issuer);
    let url = sandbox.var("ACTIONS_ID_TOKEN_REQUEST_URL") + "&audience=api://in-url";
    sandbox.set("ARM_OIDC_REQUEST_URL", url);
    for (setting, sent) in [("", "api://in-url"), ("api://set", "api://set")] {
        entra.change_app(|app| app.federation_audience = sent.into());
        get_token(sandbox.set("ARM_OIDC_AUDIENCE", setting))
            .claims()
            .assert_is(&Identity::app());
    }
}
