//! What is cached, for how long, and what is served when the source fails.

use std::time::Instant;

use kit::*;

#[test]
fn a_resource_is_never_normalised() {
    let (sandbox, entra) = runner();
    let serve = sandbox.serve();
    let resources = [
        "https://x.example/",
        "https://x.example",
        "https://X.example",
        "6dae42f8-4368-4678-94ff-3960e28e3630",
        "api://app/user_impersonation",
    ];
    for resource in resources.repeat(2) {
        let reply = serve.ask(resource);
        assert_eq!(reply.claims()["aud"], resource);
        assert_eq!(reply.value()["resource"], resource);
        assert_eq!(entra.count_for(resource), 1, "{resource}");
    }
}

#[test]
fn a_source_that_can_do_no_better_is_left_alone_while_the_token_counts_down() {
    let (sandbox, az) = laptop();
    az.set_lifetime(seconds(360));
    az.reuse_tokens();
    let serve = sandbox.serve();
    let first = seconds_left(&serve.ask(VAULT));
    assert!((300..=360).contains(&first), "{first}");
    wait_until("a second to pass", || {
        seconds_left(&serve.ask(VAULT)) < first
    });
    for _ in 0..100 {
        serve.ask(VAULT).token();
    }
    assert!(az.count_for(VAULT) <= 3, "{} runs", az.count_for(VAULT));
}

#[test]
fn a_valid_token_is_served_through_an_outage_without_hammering_the_source() {
    let (sandbox, entra) = runner();
    let serve = ready(&sandbox);
    // A token with so short a lifetime is renewed half-way through it.
    entra.set_lifetime(seconds(8));
    let expiry = Instant::now() + seconds(8);
    let outages = [
        (VAULT, Fault::status(500)),
        (STORAGE, Fault::status(401)),
        (DATABASE, Fault::Silent),
    ];
    let tokens = outages.map(|(resource, fault)| {
        let token = serve.ask(resource).token();
        entra.fail_for(resource, fault);
        (resource, token)
    });
    let surely_valid = || Instant::now() + seconds(2) < expiry;
    while surely_valid() {
        for (resource, token) in &tokens {
            let reply = serve.ask(resource);
            assert!(!surely_valid() || reply.token() == *token);
        }
        std::thread::sleep(millis(20));
    }
    for (resource, _) in tokens {
        wait_until("a renewal", || entra.count_for(resource) > 1);
        assert!(entra.count_for(resource) < 15, "{resource}");
    }
}

#[test]
fn a_short_lived_token_is_replaced_and_never_served_expired() {
    let (sandbox, imds) = virtual_machine();
    let serve = ready(&sandbox);
    imds.set_lifetime(seconds(4));
    let first = serve.ask(VAULT);
    imds.set_lifetime(seconds(3600));
    wait_until("a new token", || {
        let asked_at = now();
        let reply = serve.ask(VAULT);
        assert!(reply.claims()["exp"].as_i64().unwrap() > asked_at);
        assert!(seconds_left(&reply) > 0);
        reply.token() != first.token()
    });
}

#[test]
fn a_failure_is_shared_and_then_forgotten() {
    let (sandbox, entra) = runner();
    let serve = ready(&sandbox);
    entra.fail(Fault::status(400));
    for _ in 0..50 {
        serve.ask(VAULT).refusal("source_failed");
    }
    assert!(entra.count_for(VAULT) < 15, "{}", entra.count_for(VAULT));
    entra.heal();
    wait_to_be(&serve, &Identity::app());
}

#[test]
fn a_fetch_outlives_the_caller_who_hung_up() {
    let (sandbox, az) = laptop();
    let serve = ready(&sandbox);
    az.fail(Fault::Held);
    let caller = serve.call(VAULT).start();
    let run = az.wait_for_run();
    drop(caller);
    serve.get("/healthz");
    assert!(run.is_alive());
    az.heal();
    serve.ask(VAULT).token();
    assert_eq!(az.count_for(VAULT), 1);
}

#[test]
fn a_cached_reply_does_not_wait_for_a_source_that_hangs() {
    let (mut sandbox, az) = laptop();
    let serve = sandbox.set("AZBROKER_REQUEST_TIMEOUT", "5m").serve();
    let token = serve.ask(VAULT).token();
    az.fail(Fault::Silent);
    let _waiting = serve.call(STORAGE).start();
    az.wait_for_run();
    assert_eq!(serve.ask(VAULT).token(), token);
}
