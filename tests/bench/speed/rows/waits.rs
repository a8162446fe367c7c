//! How long a user waits: for a start, for a missing source, and for one that hangs. A command is timed from
//! its start to its exit. `az` is the tests' fake here, so its own time hides nothing.

use std::process::Command;
use std::time::Instant;

use super::table::{Line, Target, Unit};
use super::{Effort, PROBE_TIMEOUT, alternate, measured_machine, timed};
use kit::measure::azbroker;
use kit::*;

fn exec_true(sandbox: &Sandbox) -> Command {
    let mut command = azbroker(sandbox, &["exec", "--"]);
    command.arg(on_path("true"));
    command
}

fn silent_imds() -> ManagedIdentity {
    let imds = ManagedIdentity::imds([]);
    imds.fail(Fault::Silent);
    imds
}

pub fn exec(effort: Effort) -> Vec<Line> {
    let (mut sandbox, imds) = measured_machine();
    // The default port, as users have it.
    sandbox.unset("AZBROKER_LISTEN");
    let resource = sandbox.arm_resource();
    let fetching = |command: &mut Command| {
        let (elapsed, output) = timed(command);
        output.success();
        let asked = imds.take_requests();
        assert!(asked.iter().any(|it| it.resource() == Some(&resource)));
        elapsed
    };
    let query = format!("api-version=2018-02-01&resource={}", encode(&resource));
    let url = format!("{}{TOKEN_PATH}?{query}", imds.url());
    let curl = || {
        let mut curl = sandbox.program(on_path("curl"));
        fetching(curl.args(["--silent", "--fail", "--header", "Metadata: true", &url]))
    };
    let exec = || fetching(&mut exec_true(&sandbox));
    let [ours, theirs] = alternate(effort.of(101), [&exec, &curl]);
    let (work, target) = ("`exec -- true`, managed identity", Target::RatioAtMost(1.0));
    vec![Line::new(work, Unit::Seconds, &ours, target).beside("curl", &theirs)]
}

pub fn no_source(effort: Effort) -> Vec<Line> {
    let imds = silent_imds();
    let mut sandbox = Sandbox::new();
    sandbox.attach(&imds);
    let failing = |use_msi: &str| {
        let (elapsed, output) = timed(exec_true(&sandbox).env("ARM_USE_MSI", use_msi));
        output.exits(125).says(&["managed-identity", "azure-cli"]);
        elapsed
    };
    let [plain, told] = alternate(effort.of(3), [&|| failing("false"), &|| failing("true")]);
    let line = |work, times| Line::new(work, Unit::Seconds, times, Target::AtMost(3.0));
    vec![
        line("`exec` exits 125, IMDS silent", &plain),
        line("the same with `ARM_USE_MSI=true`", &told),
    ]
}

pub fn probe(effort: Effort) -> Vec<Line> {
    /// A difference below this many seconds counts as none.
    const NOISE: f64 = 0.01;
    let (mut sandbox, imds) = (Sandbox::new(), silent_imds());
    let _az = sandbox.signed_in_az();
    let through_az = |variables: &[(&str, &str)]| {
        let (elapsed, output) = timed(exec_true(&sandbox).envs(variables.iter().copied()));
        output.success().says(&["azure-cli"]);
        elapsed
    };
    let (told, silent) = (("ARM_USE_MSI", "true"), ("AZBROKER_IMDS_URL", &*imds.url()));
    let rounds = effort.of(9);
    let [waited, plain, refused] = alternate(
        rounds,
        [
            &|| through_az(&[told, silent]),
            &|| through_az(&[silent]),
            &|| through_az(&[told]),
        ],
    );
    assert_eq!(imds.count(), rounds, "IMDS is asked once, and only if told");
    let line = |work, times, bound| {
        Line::new(work, Unit::Seconds, times, Target::MoreByAtMost(bound)).beside("unset", &plain)
    };
    vec![
        line("`ARM_USE_MSI`, IMDS silent, az", &waited, PROBE_TIMEOUT),
        line("`ARM_USE_MSI`, IMDS refuses, az", &refused, NOISE),
    ]
}

pub fn deadline(effort: Effort) -> Vec<Line> {
    let timeout = effort.of(15);
    let refused = |name: &str, sandbox: &Sandbox, source: &Script| {
        let flag = format!("--request-timeout={timeout}s");
        let serve = Serve::start(&mut azbroker(sandbox, &["serve", &flag]));
        serve.wait_until_ready();
        source.fail(Fault::Silent);
        let start = Instant::now();
        serve.ask(VAULT).refusal("timeout");
        let (work, elapsed) = (format!("the 403 when {name} hangs"), start.elapsed());
        let target = Target::RatioAtMost(1.01);
        Line::new(&work, Unit::Seconds, &[elapsed.as_secs_f64()], target)
            .beside("`request_timeout`", &[timeout as f64])
    };
    let (mut laptop, mut pipeline, entra) = (Sandbox::new(), Sandbox::new(), Entra::start());
    let az = laptop.signed_in_az();
    pipeline.attach(&entra).use_secret(&Identity::app());
    let (machine, imds) = measured_machine();
    // These cases only wait, so they can run at the same time.
    std::thread::scope(|scope| {
        let runs = [
            scope.spawn(|| refused("az", &laptop, &az)),
            scope.spawn(|| refused("Entra", &pipeline, &entra)),
            scope.spawn(|| refused("IMDS", &machine, &imds)),
        ];
        runs.map(|run| run.join().unwrap()).into()
    })
}
