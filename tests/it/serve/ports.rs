//! What happens when the port is taken, and that consecutive runs get the same port.

use kit::*;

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

    #[test]
    fn two_hundred_runs_all_get_the_same_port() {
        let mut sandbox = emulated();
        let (_, broker) = fix_port(&mut sandbox);
        let mut shell = sandbox.program("/bin/sh");
        assert_every_run_gets(&broker.url, shell.args(["-c", EXEC_LOOP, azbroker()]));
    }
}
