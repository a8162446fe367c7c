//! The listening port: taken, and the same for run after run.

use crate::machines::*;
use crate::steps::*;
use crate::support::*;

#[test]
fn a_taken_port_names_its_holder_who_is_left_alone() {
    let (mut sandbox, az) = laptop();
    let (address, _) = fix_port(&mut sandbox);
    let first = ready(&sandbox);
    let output = sandbox
        .run(["serve"])
        .exits(1)
        .says(&[&address.to_string(), "listen"]);
    if cfg!(target_os = "linux") {
        output.says(&[&format!("azbroker (pid {}", first.process.pid())]);
    }
    assert_eq!(az.count(), 1);
    first.ask(VAULT).token();
}

#[cfg(unix)]
mod back_to_back {
    use super::*;

    /// A shell starts each run sooner after the last than a test could.
    const LOOP: &str = r#"
        runs=0
        while [ $runs -lt 200 ]; do
            "$0" exec -- /bin/sh -c 'echo "$AZBROKER_URL"' || exit
            runs=$((runs + 1))
        done"#;

    #[track_caller]
    fn assert_every_run_gets(url: &str, command: &mut std::process::Command) {
        let output = Process::spawn(command).wait_within(PATIENCE * 5).success();
        let same = output.stdout.lines().filter(|line| *line == url).count();
        assert_eq!(same, 200, "{}", output.stdout);
        eprintln!("200 runs took {:?}", output.elapsed);
    }

    #[test]
    fn two_hundred_runs_all_get_the_same_port() {
        let mut sandbox = emulated();
        let (_, broker) = fix_port(&mut sandbox);
        let mut shell = sandbox.program("/bin/sh");
        assert_every_run_gets(&broker.url, shell.args(["-c", LOOP, azbroker()]));
    }

    #[test]
    #[ignore = "needs unshare and ip: run tests/daemon/run"]
    fn two_hundred_runs_all_get_the_default_port() {
        let mut sandbox = emulated();
        sandbox.unset("AZBROKER_LISTEN");
        let script = format!("\"$1\" link set lo up || exit\n{LOOP}");
        let mut command = sandbox.program(installed("unshare"));
        command
            .args(["--net", "/bin/sh", "-c", &script, azbroker()])
            .arg(installed("ip"));
        assert_every_run_gets("http://127.0.0.1:16925", &mut command);
    }
}
