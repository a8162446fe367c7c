//! `status`.

use kit::*;

fn status(sandbox: &Sandbox) -> Value {
    sandbox.run(["status", "--json"]).json()
}

#[test]
fn it_shows_the_shell_the_daemon_the_runs_and_each_profiles_last_result() {
    let (mut sandbox, az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let idle = status(&sandbox);
    assert_eq!(idle["shell"]["identity"]["name"], "dev@mock.example");
    assert_eq!(
        [&idle["daemon"], &idle["profiles"][0]["last_result"]],
        [&Value::Null; 2]
    );
    assert_eq!(az.count(), 0);

    let run = sandbox.exec_as(&["-p", "admin"], "deploy --password=PLANTED");
    sandbox.write("home/.config/azbroker/secret", "PLANTED-wrong");
    sandbox.run(["token", "-p", "deploy"]).exits(1);
    let busy = status(&sandbox);
    assert_eq!(busy["daemon"], Value::Null);
    assert_eq!(busy["runs"][0]["identity"]["profile"], "admin");
    assert_eq!(busy["runs"][0]["pid"], run.process.pid());
    let [of_admin, of_deploy] = [0, 1].map(|at| &busy["profiles"][at]["last_result"]);
    assert!(of_admin["time"].is_string() && of_admin["problem"].is_null());
    assert_mentions(
        of_deploy["problem"]["cause"].as_str().unwrap(),
        &["AADSTS7000215"],
    );
    let inside = run.cmd.run([azbroker(), "status", "--json"]).json();
    assert_eq!(inside["shell"]["identity"]["name"], "admin@mock.example");

    let daemon = ready(&sandbox);
    wait_until("the run to register", || {
        status(&sandbox)["runs"][0].is_object()
    });
    let screen = sandbox.run(["status"]).success().stdout;
    assert_mentions(
        &screen,
        &[
            &daemon.url,
            "admin, subscription Mock 2222: admin@mock.example",
            "got a token",
            "failed",
            "fix: ",
        ],
    );
    assert_no_secrets(&format!("{screen}{busy}"));
    run.finish(0).success();
    wait_until("the run to go", || status(&sandbox)["runs"] == json!([]));

    sandbox.write("home/.config/azbroker/secret", CLIENT_SECRET);
    sandbox.run(["token", "-p", "deploy"]).success();
    assert_eq!(
        status(&sandbox)["profiles"][1]["last_result"]["problem"],
        Value::Null
    );
}

#[test]
fn a_shell_with_no_identity_and_a_stranger_on_the_port_are_shown_with_the_rest() {
    let (mut sandbox, _az, _entra) = with_profiles();
    let stranger = Server::http(|_| Reply::new(404, ""));
    sandbox.set("AZBROKER_LISTEN", format!("127.0.0.1:{}", stranger.port()));
    let found = status(sandbox.set("AZBROKER_PROFILE", "gone"));
    assert_mentions(
        found["shell"]["problem"]["cause"].as_str().unwrap(),
        &["no such profile"],
    );
    assert_mentions(
        found["daemon"]["problem"]["cause"].as_str().unwrap(),
        &["did not answer as azbroker"],
    );
    assert_eq!(found["profiles"][0]["subscription_name"], "Mock 2222");
}
