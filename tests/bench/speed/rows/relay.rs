//! What a container waits for, on a real Docker Engine. Each time is taken by the shell that waits.

use super::table::{Line, Target, Unit};
use super::{Effort, alternate, measured_machine, timed};
use kit::measure::median;
use kit::rig::engines::{self, BASE_IMAGE, machines_folders, mounting};
use kit::rig::words;
use kit::*;

/// It prints, in microseconds, the wait for the endpoint and then the time of each `curl`.
const SCRIPT: &str = r#"
timed() { local start=${EPOCHREALTIME/./}; "$@" >/dev/null || exit; echo $((${EPOCHREALTIME/./} - start)); }
listens() { until (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; do sleep 0.005; done; }
address=${IDENTITY_ENDPOINT#http://*:}
timed listens "${address%%/*}"
for _ in {0..20}; do
    sleep 0.01
    timed curl -fsS -H "X-IDENTITY-HEADER: $IDENTITY_HEADER" "$IDENTITY_ENDPOINT?resource=https://vault.azure.net"
done"#;

struct Sample {
    ready: f64,
    cached_token: f64,
}

fn measure(sandbox: &Sandbox, args: &[String]) -> Sample {
    let mut exec = sandbox.program(engines::static_binary());
    let (_, output) = timed(exec.arg("exec").args(args).args(["bash", "-c", SCRIPT]));
    let stdout = output.success().stdout;
    let mut seconds = stdout
        .lines()
        .map(|line| line.parse::<f64>().unwrap() / 1e6);
    Sample {
        ready: seconds.next().unwrap(),
        // The first `curl` fetches the token.
        cached_token: median(seconds.skip(1)),
    }
}

pub fn in_a_container(effort: Effort) -> Vec<Line> {
    let (mut sandbox, _imds) = measured_machine();
    engines::install(&mut sandbox);
    let run = words([
        "--containers",
        "--",
        "docker",
        "run",
        "--rm",
        "--network=none",
    ]);
    let run = [run, mounting(machines_folders()), words([BASE_IMAGE])].concat();
    let in_container = || measure(&sandbox, &run);
    let on_host = || measure(&sandbox, &words(["--"]));
    let [lent, own] = alternate(effort.of(11), [&in_container, &on_host]);

    let ready = Vec::from_iter(lent.iter().map(|sample| sample.ready));
    let [lent, own] = [lent, own].map(|all| Vec::from_iter(all.iter().map(|it| it.cached_token)));
    vec![
        Line::new(
            "the relay, after the container's start",
            Unit::Seconds,
            &ready,
            Target::AtMost(0.5),
        ),
        Line::new(
            "a cached token by curl, in it",
            Unit::Seconds,
            &lent,
            Target::RatioAtMost(2.0),
        )
        .beside("on the host", &own),
    ]
}
