//! CMD gets each signal exactly once, and the broker serves until CMD has ended.

use std::os::unix::process::CommandExt;

use libc::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM};

use kit::*;

/// Starts an `exec` as the leader of a process group, as a shell starts a job.
fn job(sandbox: &Sandbox) -> Exec {
    let stage = Stage::open();
    let process = Process::spawn(sandbox.exec_command([], &stage).process_group(0));
    Exec::meet(process, stage)
}

/// Checks that CMD has had `signal` once, and can still get a new token.
pub fn assert_received_once(exec: &Exec, signal: i32) {
    wait_until("the signal", || exec.cmd.signals(signal) > 0);
    // This request runs `az`, which leaves time for a duplicate signal to arrive.
    exec.ask(&numbered_resource(signal as usize)).token();
    assert_eq!(exec.cmd.signals(signal), 1, "signal {signal}");
}

#[test]
fn a_signal_to_the_pid_or_the_group_reaches_cmd_once() {
    for send in [Process::signal, Process::signal_group] {
        let (sandbox, _az) = laptop();
        let exec = job(&sandbox);
        exec.cmd.count_signals();
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
            send(&exec.process, signal);
            assert_received_once(&exec, signal);
        }
        exec.finish(1).exits(1);
    }
}

#[test]
fn a_signal_to_the_group_spares_the_az_that_cmd_waits_for() {
    let (sandbox, az) = laptop();
    let exec = job(&sandbox);
    exec.cmd.count_signals();
    az.fail_for(VAULT, Fault::Held);
    let mut waiting = exec.call(VAULT).start();
    wait_until("az", || az.count_for(VAULT) == 1);
    exec.process.signal_group(SIGTERM);
    wait_until("the signal", || exec.cmd.signals(SIGTERM) == 1);
    az.heal();
    waiting.reply().unwrap().token();
    assert_eq!(az.count_for(VAULT), 1);
}

#[test]
fn a_cmd_that_dies_of_a_signal_ends_exec_the_same_way_and_the_broker_too() {
    for signal in [SIGTERM, SIGKILL, libc::SIGUSR1] {
        let exec = job(&emulated());
        let mut connection = exec.call(VAULT).start();
        connection.reply().unwrap().token();
        exec.process.signal(signal);
        assert_eq!(exec.process.wait().signal, Some(signal));
        assert!(!is_timeout(&connection.reply().unwrap_err()));
    }
}

#[test]
fn cmd_does_not_inherit_an_ignored_sigpipe() {
    let output = emulated().run(["exec", "--", "/bin/sh", "-c", "kill -PIPE $$"]);
    assert_eq!(output.signal, Some(libc::SIGPIPE));
}

#[test]
fn a_signal_during_the_first_fetch_ends_exec_and_az_and_starts_no_cmd() {
    let (sandbox, az) = laptop();
    az.fail(Fault::Held);
    let stage = Stage::open();
    let process = Process::spawn(&mut sandbox.exec_command([], &stage));
    let run = az.wait_for_run();
    process.signal(SIGTERM);
    assert_ne!(process.wait_within(seconds(30)).code, Some(0));
    run.wait_until_gone();
    assert!(stage.arrival().is_none());
}

#[test]
fn serve_ends_cleanly_on_a_signal_though_a_connection_is_open() {
    for signal in [SIGTERM, SIGINT] {
        let serve = emulated().serve();
        let mut kept_alive = serve.call(VAULT).start();
        kept_alive.reply().unwrap().token();
        serve.process.signal(signal);
        serve.process.wait_within(seconds(20)).success();
    }
}
