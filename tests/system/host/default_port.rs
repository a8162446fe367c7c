//! The default port. Each test has a network of its own, so that the port is free.

use std::net::TcpListener;

use kit::*;

#[test]
fn two_hundred_runs_all_get_the_default_port() {
    let mut sandbox = emulated();
    sandbox.unset("AZBROKER_LISTEN");
    let script = format!("\"$1\" link set lo up || exit\n{EXEC_LOOP}");
    let mut command = sandbox.program(on_path("unshare"));
    command
        .args(["--net", "/bin/sh", "-c", &script, azbroker()])
        .arg(on_path("ip"));
    assert_every_run_gets("http://127.0.0.1:16925", &mut command);
}

#[test]
fn the_default_port_is_taken_when_free_and_never_borrowed() {
    kit::rig::own_network();
    let address = "127.0.0.1:16925";
    drop(TcpListener::bind(address).expect("a free default port"));
    let (mut sandbox, _az) = laptop();
    sandbox.unset("AZBROKER_LISTEN");
    let standard = format!("http://{address}{TOKEN_PATH}");
    for _ in 0..5 {
        let exec = sandbox.exec(["--lazy"]);
        assert_eq!(exec.cmd.var("ARM_MSI_ENDPOINT").unwrap(), standard);
        exec.finish(0).success();
    }

    let holder = sandbox.exec([]);
    let (mut other, _entra) = runner();
    let second = other.unset("AZBROKER_LISTEN").exec([]);
    assert_eq!(second.cmd.var("ARM_MSI_ENDPOINT").unwrap(), standard);
    second
        .cmd
        .ask_as_provider()
        .claims()
        .assert_is(&Identity::app());
    holder
        .cmd
        .ask_as_provider()
        .claims()
        .assert_is(&Identity::person());
}
