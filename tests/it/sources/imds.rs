//! A managed identity through IMDS.

use kit::*;

#[test]
fn passing_faults_on_azure_are_retried_and_never_lead_to_az() {
    let (mut sandbox, imds) = virtual_machine();
    let az = sandbox.signed_in_az();
    sandbox
        .set("ARM_USE_MSI", "true")
        .set("AZBROKER_REQUEST_TIMEOUT", "50s");
    imds.fail_next([410, 429].map(Fault::status));
    imds.fail_next([Fault::BadStatusLine]);
    let serve = sandbox.serve();
    serve.ask(VAULT).claims().assert_is(&Identity::system());
    imds.fail_next([Fault::status(500)]);
    serve.ask(STORAGE).claims().assert_is(&Identity::system());
    assert_eq!(az.count(), 0);
}

#[test]
fn a_slow_imds_gets_the_whole_deadline_on_azure_or_as_the_only_source() {
    for (platform, source) in [("azure", "auto"), ("other", "managed-identity")] {
        let (mut sandbox, imds) = virtual_machine();
        let _az = sandbox.signed_in_az();
        sandbox
            .set("ARM_USE_MSI", "true")
            .set("AZBROKER_PLATFORM", platform)
            .set("AZBROKER_SOURCE", source)
            .set("AZBROKER_PROBE_TIMEOUT", "10ms");
        imds.fail_next([Fault::Slow(millis(300))]);
        get_token(&sandbox).claims().assert_is(&Identity::system());
    }
}

#[test]
fn each_selector_goes_upstream_under_any_of_its_names() {
    let (sandbox, _imds) = virtual_machine();
    let serve = sandbox.serve();
    for identity in [Identity::assigned(1), Identity::assigned(2)] {
        for (name, value) in [
            ("client_id", identity.client_id.as_str()),
            ("client_id", &identity.client_id.to_uppercase()),
            ("object_id", &identity.object_id),
            ("principal_id", &identity.object_id),
            ("msi_res_id", identity.resource_id()),
            ("mi_res_id", identity.resource_id()),
        ] {
            let reply = serve.call(VAULT).query(name, value).send();
            assert!(reply.claims().is(&identity), "{name}");
        }
    }
    serve.ask(VAULT).claims().assert_is(&Identity::system());
}

#[test]
fn an_unknown_selector_is_an_error_and_never_another_identity() {
    let (sandbox, _imds) = virtual_machine();
    let serve = sandbox.serve();
    serve.ask(VAULT).token();
    let unknown = Identity::assigned(9).client_id;
    let text = serve.ask_as(&unknown, VAULT).refusal("wrong_identity");
    assert_mentions(&text, &[&unknown]);
}

#[test]
fn a_host_with_only_assigned_identities_serves_requests_that_name_one() {
    let (sandbox, imds) = virtual_machine();
    let second = Identity::assigned(2);
    imds.set_identities([Identity::assigned(1), second.clone()]);
    get_token(&sandbox).exits(1).says(&["client_id"]);
    // The program's own provider block may name the identity.
    let exec = sandbox.exec([]);
    exec.ask_as(&second.client_id, VAULT)
        .claims()
        .assert_is(&second);
}

#[test]
fn an_unknown_resource_fails_once_and_keeps_the_source() {
    let (sandbox, imds) = virtual_machine();
    let serve = ready(&sandbox);
    let text = serve.ask(UNKNOWN_RESOURCE).refusal("source_failed");
    assert_mentions(&text, &["AADSTS500011"]);
    assert_eq!(imds.count_for(UNKNOWN_RESOURCE), 1);
    serve.ask(VAULT).token();
}

#[test]
fn imds_never_gets_more_than_five_requests_at_once() {
    let (sandbox, imds) = virtual_machine();
    let serve = ready(&sandbox);
    imds.fail(Fault::Slow(millis(100)));
    let calls = (0..12).map(|number| serve.call(&numbered_resource(number)).start());
    for mut connection in calls.collect::<Vec<_>>() {
        connection.reply().unwrap().token();
    }
    assert!(imds.peak_concurrency() <= 5, "{}", imds.peak_concurrency());
}

#[test]
fn a_redirect_is_not_followed() {
    let (sandbox, imds) = virtual_machine();
    let elsewhere = ManagedIdentity::imds([Identity::assigned(7)]);
    let serve = ready(&sandbox);
    let redirect = Reply::new(307, "").with_header("location", &elsewhere.url());
    imds.fail(Fault::Reply(redirect));
    serve.ask(VAULT).refusal("source_failed");
    assert_eq!(elsewhere.count(), 0);
}

#[test]
fn every_form_of_expiry_gives_the_same_time() {
    let (sandbox, imds) = virtual_machine();
    let serve = ready(&sandbox);
    let expiry = now() + 3000;
    let time = jiff::Timestamp::from_second(expiry).unwrap();
    let forms = [
        json!(expiry),
        json!(expiry.to_string()),
        json!(time.to_string()),
        json!(time.strftime("%m/%d/%Y %H:%M:%S +00:00").to_string()),
        Value::Null,
    ];
    for (number, form) in forms.iter().enumerate() {
        let resource = numbered_resource(number);
        // The broker needs the token's claims only when the reply states no expiry.
        let token = match form {
            Value::Null => Identity::system().token(&resource, now(), expiry),
            _ => "opaque".into(),
        };
        let body = json!({"access_token": token, "expires_on": form, "token_type": "Bearer"});
        imds.fail_for(&resource, Fault::Reply(Reply::json(200, &body)));
        let served = serve.ask(&resource).value();
        assert_eq!(served["expires_on"], expiry.to_string(), "{form}: {served}");
    }
}

#[test]
fn an_expired_token_is_never_served() {
    let (mut sandbox, imds) = virtual_machine();
    sandbox.set("AZBROKER_REQUEST_TIMEOUT", "1s");
    let serve = ready(&sandbox);
    let token = Identity::system().token(VAULT, now() - 4000, now() - 400);
    let body = json!({"access_token": token, "expires_on": (now() - 400).to_string()});
    imds.fail(Fault::Reply(Reply::json(200, &body)));
    assert_eq!(serve.ask(VAULT).status, 403);
}

#[test]
fn exec_waits_out_an_update_of_imds_and_says_why() {
    for platform in ["azure", "other"] {
        let (mut sandbox, imds) = virtual_machine();
        sandbox
            .set("AZBROKER_PLATFORM", platform)
            .set("AZBROKER_REQUEST_TIMEOUT", "2s");
        imds.fail(Fault::status(410));
        no_token(&sandbox, &["being updated", "70 s"]);
        let stage = Stage::open();
        let process = Process::spawn(&mut sandbox.exec_command([], &stage));
        process.wait_for_line("being updated; waiting");
        imds.heal();
        Exec::meet(process, stage)
            .ask(VAULT)
            .claims()
            .assert_is(&Identity::system());
    }
}
