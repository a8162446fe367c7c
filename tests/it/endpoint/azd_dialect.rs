//! azd as a client. It discards the body of any reply but a 200.

use kit::*;

fn for_scope(resource: &str) -> Value {
    json!({"scopes": [format!("{resource}/.default")]})
}

#[track_caller]
fn assert_error(call: Call, code: &str) -> String {
    let reply = call.send();
    let body = reply.value();
    assert_eq!(reply.status, 200);
    assert_eq!([&body["status"], &body["code"]], ["error", code], "{body}");
    assert_no_secrets(&reply.text());
    assert_mentions(&reply.text(), &["azbroker"]);
    body["message"].as_str().unwrap().into()
}

#[test]
fn a_success_has_the_token_for_the_exact_scope_and_its_expiry() {
    let (sandbox, _imds, _arm) = virtual_machine_with_arm();
    let exec = sandbox.exec([]);
    let mut body = for_scope(DATABASE);
    // azd leaves the tenant blank for the account's own.
    body["tenantId"] = json!("");
    let reply = azd_call(&exec, &body).send().value();
    assert_eq!(reply["status"], "success");
    let token = reply["token"].as_str().unwrap();
    assert_eq!(token, exec.ask(DATABASE).token());
    assert_eq!(Claims::of(token)["aud"], DATABASE);
    assert_expires_with(epoch(&reply["expiresOn"]), &Claims::of(token));
}

#[test]
fn every_failure_is_a_200_in_azds_shape() {
    let (sandbox, imds, _arm) = virtual_machine_with_arm();
    let exec = sandbox.exec(["--lazy"]);
    let proper = azd_call(&exec, &for_scope(VAULT));
    let wrong_key = proper.clone().header("Authorization", "Bearer wrong");
    assert_error(wrong_key, "not_admitted");
    assert_error(proper.header("Origin", "null"), "not_admitted");
    let scope = format!("{VAULT}/.default");
    for body in [
        json!("text"),
        json!({"scopes": []}),
        json!({"scopes": [scope, format!("{STORAGE}/.default")]}),
        json!({"scopes": [scope], "tenantId": "--debug"}),
        for_scope("@file"),
    ] {
        assert_error(azd_call(&exec, &body), "invalid_request");
    }
    assert_eq!(imds.count_for(VAULT), 0);

    let unknown = azd_call(&exec, &for_scope(UNKNOWN_RESOURCE));
    assert_mentions(&assert_error(unknown, "source_failed"), &["AADSTS500011"]);
}

#[test]
fn a_named_tenant_is_served_within_allow_tenants() {
    let (sandbox, _entra, _arm) = runner_with_arm();
    let mut body = for_scope(VAULT);
    body["tenantId"] = json!(OTHER_TENANT);
    let exec = sandbox.exec([]);
    let reply = azd_call(&exec, &body).send().value();
    let claims = Claims::of(reply["token"].as_str().unwrap());
    claims.assert_is(&Identity::app().in_tenant(OTHER_TENANT));

    let exec = sandbox.exec(["--allow-tenants", TENANT]);
    let text = assert_error(azd_call(&exec, &body), "not_allowed");
    assert_mentions(&text, &[OTHER_TENANT, "allow_tenants"]);
}
