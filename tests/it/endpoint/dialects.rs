//! The requests that clients send, and the replies that they can read.

use kit::*;

const FORM: &str = "application/x-www-form-urlencoded";

#[test]
fn every_dialect_gets_the_same_token() {
    let (sandbox, az) = laptop();
    let serve = sandbox.serve();
    let token = serve.ask(DATABASE).token();
    for path in [TOKEN_PATH, &format!("{TOKEN_PATH}/")] {
        let url = format!("{}{path}", serve.url);
        let unescaped = Call::get(&format!("{url}?resource={DATABASE}"));
        let form = format!("resource={}", encode(DATABASE));
        for call in [
            unescaped.clone().header("Metadata", "true"),
            unescaped
                .clone()
                .header("metadata", "true")
                .query("api-version", "2099-01-01"),
            unescaped
                .clone()
                .header("Metadata", "true")
                .query("xms_cc", "cp1"),
            unescaped
                .clone()
                .header("Metadata", "true")
                .header("Content-Type", FORM),
            unescaped
                .clone()
                .header("Metadata", "true")
                .query("client_id", ""),
            unescaped.header("X-IDENTITY-HEADER", "any, with no key set"),
            Call::post(&url, FORM, &form).header("Metadata", "true"),
            Call::post(&url, &format!("{FORM}; charset=utf-8"), &form).header("Metadata", "true"),
        ] {
            assert_eq!(call.send().token(), token, "{call:?}");
        }
    }
    assert_eq!(az.count_for(DATABASE), 1);
}

#[test]
fn a_success_is_five_strings() {
    let (sandbox, _az) = laptop();
    let reply = sandbox.serve().ask(VAULT);
    let expected = json!({
        "access_token": reply.token(),
        "token_type": "Bearer",
        "resource": VAULT,
        "expires_in": seconds_left(&reply).to_string(),
        "expires_on": reply.claims()["exp"].to_string(),
    });
    assert_eq!(reply.value(), expected);
    assert!((3500..=3600).contains(&seconds_left(&reply)));
    assert_mentions(reply.header("content-type").unwrap(), &["application/json"]);
}

#[test]
fn a_form_can_be_chunked_and_can_name_an_identity() {
    let (sandbox, _imds) = virtual_machine();
    let serve = sandbox.serve();
    let identity = Identity::assigned(1);
    let form = format!(
        "resource={}&client_id={}",
        encode(VAULT),
        identity.client_id
    );
    let chunks = format!("{:x}\r\n{form}\r\n0\r\n\r\n", form.len());
    let call = Call::post(&format!("{}{TOKEN_PATH}", serve.url), FORM, &chunks)
        .without("Content-Length")
        .header("Transfer-Encoding", "chunked")
        .header("Metadata", "true");
    call.send().claims().assert_is(&identity);
}

#[test]
fn one_connection_serves_many_requests_and_survives_a_refusal() {
    let serve = emulated().serve();
    let mut connection = Connection::open(&serve.url);
    for (resource, status) in [(VAULT, 200), ("@file", 403), (STORAGE, 200)] {
        let reply = connection.send(serve.call(resource).text()).reply();
        assert_eq!(reply.unwrap().status, status);
    }
}

#[test]
fn a_client_that_half_closes_gets_its_token() {
    let (sandbox, _az) = laptop();
    let serve = sandbox.serve();
    let mut connection = serve.call(VAULT).start();
    connection
        .stream()
        .shutdown(std::net::Shutdown::Write)
        .unwrap();
    connection.reply().unwrap().token();
}

#[test]
fn every_wrong_request_is_a_403() {
    let serve = emulated().serve();
    let url = |path: &str| format!("{}{path}", serve.url);
    let (one, two) = (Identity::assigned(1), Identity::assigned(2));
    for call in [
        Call::get(&url("/")),
        Call::get(&url("/metadata/instance")),
        Call::get(&url(&format!("{TOKEN_PATH}/more?resource={VAULT}"))),
        Call::get(&url(TOKEN_PATH)),
        Call::new("DELETE", &url(&format!("{TOKEN_PATH}?resource={VAULT}"))),
        Call::post(&url(TOKEN_PATH), FORM, ""),
        Call::post(&url(TOKEN_PATH), FORM, "resource=%ff%00"),
        serve.call(VAULT).query("resource", STORAGE),
        serve
            .call(VAULT)
            .query("client_id", &one.client_id)
            .query("object_id", &two.object_id),
    ] {
        let reply = call.clone().header("Metadata", "true").send();
        assert_eq!(reply.status, 403, "{call:?}");
        reply.refusal("invalid_request");
    }
}

#[test]
fn bytes_that_are_not_http_do_no_harm() {
    let serve = emulated().serve();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20 {
        let mut bytes = serve.call(VAULT).text().into_bytes();
        bytes
            .iter_mut()
            .take(random.usize(1..60))
            .for_each(|byte| *byte = random.u8(128..));
        let reply = Connection::open(&serve.url).send(bytes).reply();
        assert!(reply.is_err() || reply.unwrap().status >= 400);
    }
    serve.ask(VAULT).token();
}

#[test]
fn health_routes_need_no_header_name_nobody_and_start_no_work() {
    let (sandbox, az) = laptop();
    let serve = ready(&sandbox);
    let person = Identity::person();
    for path in ["/healthz", "/readyz", "/metrics"] {
        let reply = serve.get(path);
        assert_eq!(reply.status, 200, "{path}");
        for private in [person.name(), &person.object_id, TENANT, PLANTED] {
            assert!(!reply.text().contains(private), "{reply:?}");
        }
    }
    assert_eq!(az.count(), 1);
}
