//! `tests/real-azure/run`, against the mocks.

use super::routes::oidc_job;
use kit::rig::*;
use kit::*;

fn report(machine: &mut Machine, flags: &[&str]) -> Output {
    let path = format!("{}:/usr/bin:/bin", machine.sandbox.var("PATH"));
    let link = machine.sandbox.set("PATH", path).bin().join("azbroker");
    drop(std::os::unix::fs::symlink(azbroker(), link));
    let script = in_repository("tests/real-azure/run").display().to_string();
    let output = Process::spawn(&mut machine.command(words([&[&*script], flags].concat())))
        .wait_within(CLIENT_PATIENCE);

    let (identity, printed) = (&machine.identity, output.stdout.clone() + &output.stderr);
    assert_no_secrets(&printed);
    let home = machine.sandbox.root().display().to_string();
    for private in [
        TENANT,
        SUBSCRIPTION,
        &identity.object_id,
        &identity.client_id,
        "mock",
        "Mock",
        "eyJ",
        &home,
    ] {
        assert!(
            !output.stdout.contains(private),
            "{private} is in {printed}"
        );
    }
    output
}

/// The checks that ended so.
fn with_verdict<'a>(verdict: &str, report: &'a Output) -> Vec<&'a str> {
    let lines = report
        .stdout
        .lines()
        .filter(|line| line.starts_with(verdict));
    lines.map(|line| line[9..37].trim()).collect()
}

#[track_caller]
fn assert_passes(cloud: &Cloud, mut machine: Machine, checks: &[&str]) {
    let report = report(&mut machine, &[]).success();
    let everywhere = [
        "route cli",
        "route endpoint",
        "terraform, via cli",
        "terraform, via endpoint",
        "daemon and env",
        "job start",
        "kubectl's token",
    ];
    let passed = with_verdict("ok", &report);
    for check in everywhere.iter().chain(checks) {
        assert!(passed.contains(check), "{check}: {report:?}");
    }
    let calls = cloud.assert_arm_called_only_by(&machine.identity);
    assert!(calls.iter().all(|call| call.method == "GET"));
}

#[test]
fn on_a_laptop() {
    let cloud = Cloud::start();
    assert_passes(
        &cloud,
        Machine::laptop(&cloud),
        &["source azure-cli", "the real az"],
    );
}

#[test]
fn in_a_job_with_oidc() {
    let (cloud, issuer) = (Cloud::start(), Issuer::github());
    assert_passes(
        &cloud,
        oidc_job(&cloud, &issuer),
        &["source oidc", "terraform, via oidc"],
    );
}

#[test]
fn with_a_managed_identity() {
    let cloud = Cloud::start();
    assert_passes(
        &cloud,
        Machine::runner(&cloud),
        &["source managed-identity"],
    );
}

#[test]
fn the_helpers_are_tried_and_a_failure_shows_only_its_code() {
    let (cloud, registry) = (Cloud::start(), Registry::start());
    let mut pipeline = Machine::pipeline(&cloud);
    pipeline
        .run_without_broker(words(["/usr/bin/git", "init", "origin"]))
        .success();
    let devops = DevOps::serving(pipeline.sandbox.path("origin/.git"));
    let proxy = Proxy::for_hosts(&[(Registry::HOST, &registry), ("dev.azure.com", &devops)]);
    pipeline
        .sandbox
        .attach(&devops)
        .set("HTTPS_PROXY", proxy.url())
        .set("AZBROKER_PROBE_TIMEOUT", "50ms");
    let flags = ["--registry", Registry::HOST, "--repository", DevOps::URL];

    let passed = with_verdict("ok", &report(&mut pipeline, &flags).success()).join(",");
    assert_mentions(
        &passed,
        &["source client-secret", "docker's helper", "git's helper"],
    );
    assert!(devops.take_callers()[0].is(&pipeline.identity));

    pipeline.sandbox.set("ARM_CLIENT_SECRET", "PLANTED-wrong");
    let failed = report(&mut pipeline, &flags).exits(1);
    assert_eq!(with_verdict("ok", &failed), ["terraform init"]);
    assert_mentions(&failed.stdout, &["AADSTS7000215"]);
}
