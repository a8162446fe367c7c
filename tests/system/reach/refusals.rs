//! What cannot be served gets an error with a fix, and a far end gets no more than is lent.

use std::os::unix::net::UnixListener;

use super::compose::{project, service};
use super::desk::*;
use kit::*;

const LEND: &[&str] = &["--containers"];

#[test]
fn the_hosts_network_is_refused_however_it_is_reached() {
    let (desk, _mocks) = desk();
    let fix = ["every user", "a network of its own"];
    for engine in ENGINES {
        let run = container(engine, &["--rm", "--net", "host"], "true");
        complete(&mut desk.exec(LEND, run)).exits(125).says(&fix);
    }
    project(
        &desk,
        json!({
            "vpn": service("true", json!({"network_mode": "host"})),
            "api": service("true", json!({"build": ".", "network_mode": "service:vpn"})),
        }),
    );
    complete(&mut desk.exec(LEND, ["docker", "compose", "up"]))
        .exits(125)
        .says(&fix)
        .says(&["api"]);

    let on_host = desk.sleeper("docker", &["--network=host"]);
    desk.run(["azbroker", "attach", &on_host])
        .exits(1)
        .says(&fix);
    let beside = container(
        "docker",
        &["--rm", &format!("--network=container:{on_host}")],
        AZ_TOKEN,
    );
    complete(&mut desk.exec(LEND, beside)).exits(125).says(&fix);
}

#[test]
fn a_container_does_not_take_the_identity_of_the_one_whose_network_it_shares() {
    let (desk, _mocks) = desk();
    let first = desk.sleeper("docker", &[]);
    let _attach = desk.attach(&["-p", "admin", &first]);
    desk.inside("docker", &first, AZ_TOKEN).success();
    let second = container(
        "docker",
        &["--rm", &format!("--network=container:{first}")],
        AZ_TOKEN,
    );
    complete(&mut desk.exec(LEND, &second))
        .exits(125)
        .says(&["another identity", "end the other run"]);
    let same = complete(&mut desk.exec(&["--containers", "-p", "admin"], &second));
    same.claims().assert_is(&Identity::other_person());
    let third = desk.sleeper("docker", &[&format!("--network=container:{first}")]);
    desk.run(["azbroker", "attach", &third])
        .exits(1)
        .says(&["another identity", "end the other run"]);
}

#[test]
fn a_network_with_a_container_of_another_identity_is_not_served() {
    let (desk, _mocks) = desk();
    let owner = desk.sleeper("docker", &[]);
    let joining = ["-d", &format!("--network=container:{owner}")];
    complete(&mut desk.exec(LEND, container("docker", &joining, SLEEP))).success();
    desk.run(["azbroker", "attach", "-p", "admin", &owner])
        .exits(1)
        .says(&["created for another identity"]);

    let pod = unique("pod");
    desk.ok(["podman", "pod", "create", "--network=none", &pod]);
    let mut member = container("podman", &["-d", "--pod", &pod], SLEEP);
    member.retain(|word| word != "--network=none");
    complete(&mut desk.exec(LEND, &member)).success();
    complete(&mut desk.exec(&["--containers", "-p", "admin"], &member))
        .exits(125)
        .says(&["created for another identity"]);
    desk.ok(["podman", "pod", "rm", "--force", "--time=0", &pod]);
}

#[test]
fn a_credential_in_an_image_or_a_secret_does_not_outrank_the_run() {
    let (desk, _mocks) = desk();
    let script = format!("{AZ_TOKEN} >/dev/null; env");
    let (image, base) = (unique("localhost/baked"), scratch("base.tar"));
    let changes = ["ARM_CLIENT_SECRET", "AZURE_CLIENT_SECRET"]
        .map(|name| format!("--change=ENV {name}={CLIENT_SECRET}"));
    let of_image =
        |words: Vec<String>| Vec::from_iter(words.iter().map(|it| it.replace(BASE_IMAGE, &image)));
    for engine in ENGINES {
        let base = base.to_str().unwrap();
        desk.ok([engine, "import", &changes[0], &changes[1], base, &image]);
        let alone = desk.ok(of_image(container(engine, &["--rm"], "env")));
        assert_mentions(&alone, &[CLIENT_SECRET]);
        let run = of_image(container(engine, &["--rm"], &script));
        assert_no_secrets(&complete(&mut desk.exec(LEND, run)).success().stdout);
    }

    desk.0
        .write(".env", format!("ARM_CLIENT_SECRET={CLIENT_SECRET}"));
    let keys = json!({"image": image, "build": ".", "network_mode": "none"});
    project(&desk, json!({"api": service(&script, keys)}));
    let up = complete(&mut desk.exec(LEND, ["docker", "compose", "up"])).success();
    assert_mentions(&up.stdout, &["IDENTITY_ENDPOINT"]);
    assert_no_secrets(&up.stdout);
    desk.ok(["docker", "compose", "down"]);

    let shim = desk
        .0
        .write_program("shim/docker", "#!/bin/sh\nexec podman \"$@\"\n");
    let mut run = of_image(container("podman", &["--rm"], &script));
    run[0] = shim.display().to_string();
    assert_no_secrets(&complete(&mut desk.exec(LEND, run)).success().stdout);

    let refusal = ["AZURE_CLIENT_SECRET", "sign in by themselves"];
    let one_off = "docker compose run --no-deps -Te AZURE_CLIENT_SECRET=own api";
    complete(&mut desk.exec(LEND, one_off.split(' ')))
        .exits(125)
        .says(&refusal);
    let asks_imds = desk.sleeper("docker", &["--env=ARM_USE_MSI=true"]);
    desk.run(["azbroker", "attach", &asks_imds])
        .exits(1)
        .says(&["ARM_USE_MSI"]);
    let secret = ["--secret=app,type=env,target=AZURE_CLIENT_SECRET"];
    let run = container("podman", &secret, "true");
    complete(&mut desk.exec(LEND, run))
        .exits(125)
        .says(&refusal);
    let running = desk.sleeper("docker", &["--env=AZURE_CLIENT_SECRET=own"]);
    desk.run(["azbroker", "attach", &running])
        .exits(1)
        .says(&refusal);
}

#[test]
fn an_engine_that_hangs_is_down_or_is_absent_is_named() {
    let (mut desk, _mocks) = desk();
    let socket = desk.0.path("silent.sock");
    desk.0
        .set("DOCKER_HOST", format!("unix://{}", socket.display()));
    let run = |desk: &Desk, program| {
        let flags = [
            "--containers",
            "--source",
            "emulator",
            "--request-timeout",
            "4s",
        ];
        complete(&mut desk.exec(&flags, container(program, &[], "true"))).exits(125)
    };
    run(&desk, "docker").says(&["silent.sock", "docker info"]);
    let _silent = UnixListener::bind(socket).unwrap();
    run(&desk, "docker").says(&["did not answer", "docker info"]);
    run(&desk, "./docker").says(&["cannot run ./docker", "install it"]);
    run(&desk, "make").says(&["docker run", "azbroker attach"]);
}

#[test]
fn a_binary_that_cannot_run_in_a_container_needs_container_image() {
    let (desk, _mocks) = desk();
    desk.ok(["sh", "-ec", "podman save localhost/azbroker | docker load"]);
    for engine in ENGINES {
        // The binary of the other tests is linked dynamically.
        let run = |flags: &[&str]| {
            let mut exec = desk
                .0
                .command([&["exec", "--containers"], flags, &["--"]].concat());
            complete(exec.args(container(engine, &["--rm"], AZ_TOKEN)))
        };
        run(&[])
            .exits(125)
            .says(&["not static", "set container_image"]);
        run(&["--container-image", BASE_IMAGE])
            .exits(125)
            .says(&[BASE_IMAGE, "set container_image"]);
        run(&["--container-image", "localhost/azbroker"])
            .claims()
            .assert_is(&Identity::person());
    }
}

#[test]
fn a_far_end_that_asks_for_more_floods_and_sends_rubbish_is_refused_in_flat_memory() {
    let (desk, _mocks) = desk();
    let script = std::fs::read_to_string(in_repository("tests/system/reach/far_end.py")).unwrap();
    let relay = desk.0.write_program("relay/azbroker", &script);
    let mount = format!("--volume={}:/.azbroker", relay.parent().unwrap().display());
    let (hostile, honest) = (
        desk.sleeper("docker", &[&mount]),
        desk.sleeper("docker", &[]),
    );
    let mut attach = desk.attach(&[&honest, &hostile]);
    let (mut least, mut most) = (u64::MAX, 0);
    wait_until("the rubbish to be refused", || {
        let size = measure::status(attach.pid(), "RssAnon");
        least = least.min(size);
        most = most.max(size - least);
        attach.stderr().contains("is not served")
    });
    assert!(most < 8 * 1024, "it grew by {most} KiB");
    assert!(attach.stderr().len() < 2000 && !attach.stderr().contains('\x1b'));

    let mut answers = json_lines(&desk.inside("docker", &hostile, "cat /answers").stdout);
    let account = answers.pop().unwrap().to_string();
    assert!(
        account.contains(TENANT) && !account.contains(desk.0.root().to_str().unwrap()),
        "{account}"
    );
    let codes = Vec::from_iter(answers.iter().map(|answer| &answer["reply"]["Err"]["code"]));
    assert_eq!(codes, ["not_allowed"; 6]);
    assert!(attach.is_running());
    desk.inside("docker", &honest, AZ_TOKEN)
        .claims()
        .assert_is(&Identity::person());
    let from_a_page = format!(
        "curl -sS -H Metadata:true -H Origin:https://page.example 127.0.0.1:16925{TOKEN_PATH}?resource={VAULT}"
    );
    assert_mentions(
        &desk.inside("docker", &honest, &from_a_page).stdout,
        &["not_admitted"],
    );
}
