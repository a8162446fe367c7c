//! The image beside a job, from start to end.

use std::net::TcpStream;

use super::podman::*;
use super::site::*;
use kit::*;

const BESIDE_BROKER: &[&str] = &["--network=container:broker"];

fn broker() -> Endpoint {
    Endpoint {
        url: BROKER_URL.into(),
    }
}

#[test]
fn it_serves_with_no_privileges_and_on_loopback_only() {
    let site = Site::start();
    site.start_broker(&site.for_broker_with_secret());
    assert_healthy("broker");
    broker().ask(VAULT).claims().assert_is(&Identity::app());

    let process = format!("/proc/{}", inspect("broker")["State"]["Pid"]);
    let read = |name| std::fs::read_to_string(format!("{process}/{name}")).unwrap();
    let facts = [
        "Uid:\t65532\t",
        "CapBnd:\t0000000000000000",
        "NoNewPrivs:\t1",
    ];
    assert_mentions(&read("status"), &facts);
    assert_mentions(&read("mountinfo"), &[" / ro,"]);
    assert!(TcpStream::connect((BRIDGE_ADDRESS, 16925)).is_err());
}

#[test]
fn it_is_unhealthy_until_a_token_can_be_had() {
    let site = Site::start();
    let entra = &site.cloud.entra;
    entra.change_app(|app| app.secret = "another".into());
    site.start_broker(&site.for_broker_with_secret());

    podman(["healthcheck", "run", "broker"]).exits(1);
    let health = inspect("broker")["State"]["Health"].to_string();
    assert_mentions(&health, &["AADSTS7000215"]);
    assert_no_secrets(&health);

    entra.change_app(|app| app.secret = CLIENT_SECRET.into());
    assert_healthy("broker");
}

/// The two containers are created once. Each round restarts both, so the cache is empty.
#[test]
fn a_job_gets_a_token_as_its_first_act_100_times_of_100() {
    let site = Site::start();
    site.start_broker(&site.for_broker_with_secret());
    let arm = site.machine.sandbox.arm_resource();
    let first_act = format!(
        "exec curl -sS -H Metadata:true '{BROKER_URL}{TOKEN_PATH}?resource={}'",
        encode(&arm)
    );
    site.create_job(&site.for_job(), BESIDE_BROKER, &first_act);

    for round in 1..=100 {
        if round > 1 {
            podman(["restart", "broker"]).success();
        }
        assert_healthy("broker");
        let reply = run_job().json();
        let token = reply["access_token"].as_str();
        let token = token.unwrap_or_else(|| panic!("round {round}: {reply}"));
        Claims::of(token).assert_is(&Identity::app());
        assert_eq!(site.cloud.entra.count_for(&arm), round);
    }
}

#[test]
fn sigterm_to_pid_1_finishes_the_request_in_flight_and_exits_0() {
    let site = Site::start();
    let patient = site.for_broker_with_secret();
    site.start_broker(&patient.set("AZBROKER_REQUEST_TIMEOUT", "60s"));
    assert_healthy("broker");
    let top = podman(["top", "broker", "pid", "args"]).success().stdout;
    let processes: Vec<_> = top.split_whitespace().skip(2).collect();
    assert_eq!(processes, ["1", "/azbroker", "serve"]);

    let entra = &site.cloud.entra;
    entra.fail(Fault::Held);
    let mut in_flight = broker().call(VAULT).start();
    wait_until("the call to Entra", || entra.count_for(VAULT) > 0);
    podman(["kill", "--signal=TERM", "broker"]).success();
    wait_until("the drain", || log("broker").contains("stopping"));
    entra.heal();

    let reply = in_flight.reply().unwrap();
    reply.claims().assert_is(&Identity::app());
    assert_ends_with("broker", 0);
}

#[test]
fn exec_in_the_job_gives_the_stand_in_az_the_sidecars_token() {
    let site = Site::start();
    site.project.read_a_group("main", "use_msi = false");
    site.start_broker(&site.for_broker_with_secret());
    let mut job = site.for_job();
    job.env.extend(site.for_broker().env);
    let job = job
        .mount(
            scratch("builder/out/azbroker").to_str().unwrap(),
            "/azbroker",
        )
        .set("AZBROKER_URL", BROKER_URL)
        .set("AZBROKER_CALLERS", "loopback")
        .set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    let script = "trap '/azbroker stop' EXIT; /azbroker wait; /azbroker exec -- terraform plan";
    site.create_job(&job, BESIDE_BROKER, script);

    site.assert_planned(&run_job().success().stdout, &Identity::app());
    assert_ends_with("broker", 0);
}
