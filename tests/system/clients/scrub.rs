//! A real backend whose cached settings bypass the broker, before and after `state scrub`.

use kit::rig::*;
use kit::*;

const CACHE: &str = ".terraform/terraform.tfstate";

/// Checks and scrubs the project's backend cache, where `key` must be the finding.
fn scrub(machine: &Machine, project: &Project, key: &str) {
    let cache = project.path().join(CACHE);
    let cache = cache.to_str().unwrap();
    let findings = machine.sandbox.run(["state", "check", cache]).exits(1);
    assert_mentions(&findings.stdout, &[key]);
    assert_no_secrets(&findings.stdout);
    let scrub = ["state", "scrub", "--write", cache];
    machine.sandbox.run(scrub).success();
    machine.sandbox.run(["state", "check", cache]).success();
}

/// With no new `init`, the backend must now act as the machine's identity.
fn assert_backend_uses_the_broker(cloud: &Cloud, machine: &Machine, flags: &[&str], apply: Words) {
    cloud.blob.server.take_requests();
    machine.exec(flags, apply).success();
    assert_called_only_by(&cloud.blob.server, &machine.identity);
    assert_eq!(cloud.blob.state()["outputs"]["greeting"]["value"], "hello");
}

#[test]
fn a_rotated_secret_in_the_cache_stops_mattering() {
    let cloud = Cloud::start();
    let (runner, project) = (Machine::runner(&cloud), Project::empty());
    project.use_blob_backend();
    let init = project.terraform([
        "init",
        &format!("-backend-config=tenant_id={TENANT}"),
        &format!("-backend-config=client_id={}", Identity::app().client_id),
        &format!("-backend-config=client_secret={CLIENT_SECRET}"),
    ]);
    runner.exec(&[], init).success();
    assert_called_only_by(&cloud.blob.server, &Identity::app());
    cloud.entra.change_app(|app| app.secret = "rotated".into());
    let apply = project.terraform(["apply", "-auto-approve"]);
    let failed = runner.exec(&[], apply.clone());
    failed.exits(1).says(&["AADSTS7000215"]);

    scrub(&runner, &project, "client_secret");

    assert_no_secrets(&std::fs::read_to_string(project.path().join(CACHE)).unwrap());
    assert_backend_uses_the_broker(&cloud, &runner, &[], apply);
}

fn a_pinned_mode_stops_mattering(engine: Engine) {
    let cloud = Cloud::start();
    let (runner, project) = (Machine::runner(&cloud), Project::empty());
    project.use_blob_backend();
    let init = project.command(engine, ["init", "-backend-config=use_msi=false"]);
    runner.exec(&[], init).success();
    // The stand-in `az` would rescue this one, so take it away and leave only the endpoint.
    let via_endpoint = ["--via", "endpoint"];
    let no_az = words(["/usr/bin/env", "PATH=/nonexistent"]);
    let apply = [no_az, project.command(engine, ["apply", "-auto-approve"])].concat();
    runner.exec(&via_endpoint, apply.clone()).exits(1);

    scrub(&runner, &project, "use_msi");

    assert_backend_uses_the_broker(&cloud, &runner, &via_endpoint, apply);
}

#[test]
fn use_msi_false_in_terraforms_cache_stops_mattering() {
    a_pinned_mode_stops_mattering(Engine::Terraform);
}

#[test]
fn use_msi_false_in_opentofus_cache_stops_mattering() {
    a_pinned_mode_stops_mattering(Engine::OpenTofu);
}
