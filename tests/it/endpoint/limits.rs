//! Past each stated limit the refusal is quick, and cached tokens are still served.

use std::time::Instant;

use kit::*;

const KIB: usize = 1024;

#[test]
fn an_oversized_request_is_refused_before_any_source_is_asked() {
    let (sandbox, az) = laptop();
    let serve = ready(&sandbox);
    let sized = |target: usize, header: usize, body: usize| {
        let url = format!("{}{TOKEN_PATH}", serve.url);
        let form = format!("resource={VAULT}&pad={}", "x".repeat(body));
        Call::post(&url, "application/x-www-form-urlencoded", &form)
            .query("pad", &"x".repeat(target))
            .header("X-Pad", &"x".repeat(header))
            .header("Metadata", "true")
    };
    for call in [
        sized(5 * KIB, 1, 1),
        sized(1, 17 * KIB, 1),
        sized(1, 1, 17 * KIB),
    ] {
        call.send().refusal("invalid_request");
    }
    let promised = sized(1, 1, 1).header("Content-Length", "1000000000");
    promised.send().refusal("invalid_request");
    for call in [sized(KIB * KIB, 1, 1), sized(1, KIB * KIB, 1)] {
        match call.start().reply() {
            Ok(reply) => assert!([403, 414, 431].contains(&reply.status), "{reply:?}"),
            Err(error) => assert!(!is_timeout(&error)),
        }
    }
    assert_eq!(az.count_for(VAULT), 0);
    sized(3 * KIB, 15 * KIB, 15 * KIB).send().token();
}

#[test]
fn a_caller_that_never_finishes_its_request_is_cut_off() {
    let serve = emulated().set("AZBROKER_REQUEST_TIMEOUT", "2s").serve();
    let url = format!("{}{TOKEN_PATH}", serve.url);
    let silent = Connection::open(&serve.url);
    let mut half_a_head = Connection::open(&serve.url);
    half_a_head.send("GET / HTTP/1.1\r\nHost: 127.0");
    let mut half_a_body = Call::post(&url, "application/x-www-form-urlencoded", "resource=")
        .header("Content-Length", "100")
        .header("Metadata", "true")
        .start();
    serve.ask(VAULT).token();
    assert_eq!(half_a_body.reply().unwrap().status, 403);
    for mut connection in [silent, half_a_head] {
        assert!(!is_timeout(&connection.reply().unwrap_err()));
    }
}

#[cfg(unix)]
#[test]
fn idle_connections_make_room_for_a_caller() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.map(|current| current.max(4096));
    setrlimit(Resource::Nofile, limit).expect("a hard limit of at least 4096 open files");
    let serve = emulated().serve();
    let token = serve.ask(VAULT).token();
    let open = |_| {
        let mut connection = Call::get(&format!("{}/healthz", serve.url)).start();
        connection.reply().unwrap();
        connection
    };
    let mut idle: Vec<_> = (0..1100).map(open).collect();
    assert_eq!(serve.ask(VAULT).token(), token);
    let request = serve.call(VAULT).text();
    assert!(
        idle[0].send(&request).reply().is_err(),
        "the longest idle is closed"
    );
    assert_eq!(idle[1099].send(&request).reply().unwrap().token(), token);
}

#[test]
fn only_so_many_runs_of_az_may_wait() {
    let (mut sandbox, az) = laptop();
    let serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "5m"));
    let token = serve.ask(VAULT).token();
    az.fail(Fault::Silent);
    let (sender, replies) = std::sync::mpsc::channel();
    for number in 0..70 {
        let (mut connection, sender) = (
            serve.call(&numbered_resource(number)).start(),
            sender.clone(),
        );
        std::thread::spawn(move || sender.send(connection.reply()).ok());
    }
    for _ in 64..70 {
        let reply = replies.recv_timeout(PATIENCE).unwrap().unwrap();
        assert_mentions(&reply.refusal("source_failed"), &["64"]);
    }
    assert_eq!(serve.ask(VAULT).token(), token);
    assert_eq!(az.overlaps(), 0);
}

#[test]
fn a_full_cache_stops_growing_and_still_serves_every_resource() {
    let serve = emulated().serve();
    let mut connection = Connection::open(&serve.url);
    for resource in (0..1200).map(numbered_resource) {
        let reply = connection.send(serve.call(&resource).text()).reply();
        assert_eq!(reply.unwrap().claims()["aud"], resource);
    }
    let metrics = serve.get("/metrics").text();
    let gauge = |line: &str| line.strip_prefix("azbroker_cached_tokens ")?.parse().ok();
    let cached: u32 = metrics.lines().find_map(gauge).unwrap();
    assert!((512..=1024).contains(&cached), "{cached}");
}

#[test]
fn an_oversized_reply_from_a_source_is_refused_well_before_the_deadline() {
    let (machine, imds) = virtual_machine();
    let (runner, entra) = runner();
    for (mut sandbox, source) in [(machine, &*imds), (runner, &*entra)] {
        let serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "50s"));
        source.fail(Fault::Oversized);
        let start = Instant::now();
        serve.ask(VAULT).refusal("source_failed");
        assert!(start.elapsed() < seconds(25));
        serve.ask(&sandbox.arm_resource()).token();
    }
}
