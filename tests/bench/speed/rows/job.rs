//! Signing a CI job in, beside the real `az login` that azure/login runs.

use super::table::{Line, Target, Unit};
use super::{Effort, alternate, timed};
use kit::measure::azbroker;
use kit::rig::{Cloud, Machine, RealAz};
use kit::*;

/// Both start with nothing cached, and must exchange the same assertion at Entra.
pub fn start(effort: Effort) -> Vec<Line> {
    let (cloud, app, assertion) = (Cloud::start(), Identity::app(), assertion(3600));
    let exchanging = |(elapsed, output): (f64, Output)| {
        output.success();
        let asked = cloud.entra.take_requests();
        let has_assertion = |it: &Request| it.form("client_assertion") == Some(&assertion);
        assert!(asked.iter().any(has_assertion));
        elapsed
    };
    let ours = || {
        // The default port, as users have it.
        let mut job = Machine::bare(&cloud, app.clone()).on_the_standard_port();
        let sandbox = job
            .sandbox
            .name_client(&app)
            .set("ARM_OIDC_TOKEN", &assertion);
        let mut elapsed = 0.0;
        sandbox.github_step(|step| {
            let (time, output) = timed(&mut azbroker(step, &["job", "start", "--format=github"]));
            elapsed = exchanging((time, output.clone()));
            output
        });
        let token = timed(&mut azbroker(sandbox, &["token"])).1;
        token.claims().assert_is(&app);
        timed(&mut azbroker(sandbox, &["job", "stop"])).1.success();
        cloud.entra.take_requests();
        elapsed
    };
    // One folder serves every round, so az has its index of commands after the first.
    let runner = Machine::bare(&cloud, app.clone());
    let az = RealAz::install(&runner.sandbox, &cloud);
    let theirs = || {
        let mut login = runner.sandbox.program(&az.program);
        login.args(["login", "--service-principal", "--tenant", TENANT]);
        login.args(["-u", &app.client_id, "--federated-token", &assertion]);
        let elapsed = exchanging(timed(&mut login));
        az.run(&runner.sandbox, &["account", "clear"]).success();
        elapsed
    };
    theirs();
    let [ours, theirs] = alternate(effort.of(21), [&ours, &theirs]);
    let (work, target) = ("`job start`, by OIDC", Target::TimesFaster(10.0));
    vec![Line::new(work, Unit::Seconds, &ours, target).beside("az login", &theirs)]
}
