//! Managed identities that variables announce: App Service, Container Apps and Cloud Shell.

use kit::*;

fn container_app(identities: &[Identity]) -> (Sandbox, ManagedIdentity) {
    let (mut sandbox, host) = (Sandbox::new(), ManagedIdentity::app_service(identities));
    sandbox.attach(&host);
    (sandbox, host)
}

#[test]
fn a_provider_that_speaks_only_imds_gets_a_container_apps_token() {
    let (mut sandbox, host) = container_app(&[Identity::system()]);
    let (az, proxy) = (sandbox.signed_in_az(), Proxy::start());
    let exec = sandbox.attach(&proxy).exec([]);
    let call = Call::get(exec.cmd.var("ARM_MSI_ENDPOINT").unwrap())
        .query("api-version", "2018-02-01")
        .query("resource", VAULT)
        .header("Metadata", "true");
    call.send().claims().assert_is(&Identity::system());
    assert_eq!((host.count_for(VAULT), az.count()), (1, 0));
    assert!(proxy.targets().is_empty());

    // Together these two turn managed identity off in older providers.
    assert_eq!(exec.cmd.var("MSI_ENDPOINT"), None);
    assert_eq!(exec.cmd.var("MSI_SECRET"), None);
    assert_no_secrets(&format!("{:?}", exec.cmd.env));
    exec.finish(0).success().says(&["managed-identity"]);
}

#[test]
fn each_selector_reaches_app_service_in_its_own_spelling() {
    let all = [1, 2, 3].map(Identity::assigned);
    let (sandbox, _host) = container_app(&[&all[..], &[Identity::system()]].concat());
    let serve = sandbox.serve();
    for (identity, name, value) in [
        (&all[0], "client_id", all[0].client_id.as_str()),
        (&all[1], "object_id", &all[1].object_id),
        (&all[2], "msi_res_id", all[2].resource_id()),
    ] {
        let reply = serve.call(VAULT).query(name, value).send();
        reply.claims().assert_is(identity);
    }
    let unknown = Identity::assigned(9).client_id;
    let text = serve.ask_as(&unknown, VAULT).refusal("wrong_identity");
    assert_mentions(&text, &[&unknown]);
}

#[test]
fn an_app_with_only_an_assigned_identity_needs_its_client_id() {
    let assigned = Identity::assigned(1);
    let (mut sandbox, _host) = container_app(std::slice::from_ref(&assigned));
    let az = sandbox.signed_in_az();
    no_token(&sandbox, &["client_id"]);
    sandbox.set("AZURE_CLIENT_ID", &assigned.client_id);
    get_token(&sandbox).claims().assert_is(&assigned);
    assert_eq!(az.count(), 0);
}

#[test]
fn throttling_is_retried_though_it_comes_with_one_of_entras_codes() {
    let (sandbox, host) = container_app(&[Identity::system()]);
    let throttled = json!({"statusCode": 429, "message": "AADSTS50196: Too many requests."});
    host.fail_next([Fault::Reply(Reply::json(429, &throttled))]);
    get_token(&sandbox).claims().assert_is(&Identity::system());
}

#[test]
fn the_2017_protocol_is_spoken_where_only_its_variables_are_set() {
    let assigned = Identity::assigned(1);
    let identity = assigned.clone();
    let host = Server::start(Listen::default(), move |request, script| {
        let proper = request.header("secret") == Some("PLANTED-msi-secret")
            && request.query("api-version") == Some("2017-09-01")
            && request.query("clientid") == Some(&identity.client_id);
        let issued = script.issue(&identity, request.resource().unwrap());
        let expiry = jiff::Timestamp::from_second(issued.expires_on).unwrap();
        let expiry = expiry.strftime("%m/%d/%Y %H:%M:%S +00:00").to_string();
        let body = json!({"access_token": issued.token, "expires_on": expiry});
        Reply::json(if proper { 200 } else { 400 }, &body)
    });
    let mut sandbox = Sandbox::new();
    sandbox
        .set("MSI_ENDPOINT", host.url())
        .set("MSI_SECRET", "PLANTED-msi-secret")
        .set("AZURE_CLIENT_ID", &assigned.client_id);
    get_token(&sandbox).claims().assert_is(&assigned);

    // Azure Machine Learning names its compute's identity so.
    sandbox
        .unset("AZURE_CLIENT_ID")
        .set("DEFAULT_IDENTITY_CLIENT_ID", &assigned.client_id);
    get_token(&sandbox).claims().assert_is(&assigned);
}

#[test]
fn a_host_that_is_announced_wrongly_never_leads_to_az() {
    for (name, value, words) in [
        ("IDENTITY_HEADER", "", "IDENTITY_HEADER"),
        ("IDENTITY_HEADER", "PLANTED-stale", "401"),
        ("IDENTITY_HEADER", "PLANTED\nHost: x", "IDENTITY_HEADER"),
        ("IDENTITY_ENDPOINT", "PLANTED", "IDENTITY_ENDPOINT"),
        ("IDENTITY_SERVER_THUMBPRINT", "AB12", "Service Fabric"),
        ("ARM_TENANT_ID", OTHER_TENANT, OTHER_TENANT),
    ] {
        let (mut sandbox, _host) = container_app(&[Identity::system()]);
        let az = sandbox.signed_in_az();
        no_token(sandbox.set(name, value), &[words]);
        assert_eq!(az.count(), 0);
    }
}

#[test]
fn cloud_shell_is_a_person_who_answers_for_any_client_id() {
    let (mut sandbox, shell) = (Sandbox::new(), ManagedIdentity::cloud_shell());
    let ci = Identity::app().client_id;
    let serve = sandbox.attach(&shell).set("ARM_CLIENT_ID", &ci).serve();
    let reply = serve.ask_as(&ci, VAULT);
    reply.claims().assert_is(&Identity::person());
    serve.process.wait_for_line(&ci);
    let selects = |request: &Request| request.form("client_id").is_some();
    assert!(!shell.requests().iter().any(selects));
}

#[test]
fn cloud_shells_nested_error_is_shown() {
    let (mut sandbox, shell) = (Sandbox::new(), ManagedIdentity::cloud_shell());
    let error = json!({"code": "AudienceNotSupported", "message": "Not a supported audience."});
    shell.fail(Fault::Reply(Reply::json(400, &json!({"error": error}))));
    let words = ["Cloud Shell", "Not a supported audience"];
    no_token(sandbox.attach(&shell), &words);
}
