//! How `exec` starts a command, and what it says when it cannot.

use kit::*;

use super::{run_typed, typed_puppet};

#[test]
fn cmd_gets_its_line_as_it_was_typed() {
    let (sandbox, stage) = (emulated(), Stage::open());
    let (cmd, puppet) = (sandbox.var("ComSpec"), typed_puppet(&stage));
    let process = run_typed(&sandbox, &format!(r#"exec -- {cmd} /c "{puppet} "a b" c""#));
    let exec = Exec::meet(process, stage);
    assert_eq!(exec.cmd.args, ["a b", "c"]);
    exec.finish(3).exits(3);
}

#[test]
fn a_command_that_cannot_run_gets_the_fix_that_fits() {
    let sandbox = emulated();
    sandbox.write("deploy.cmd", "@exit /b 7\r\n");
    sandbox.write("deploy.ps1", "exit 7");
    let exec = |words: &[&str]| sandbox.run([&["exec", "--"], words].concat());

    exec(&["deploy.cmd"]).exits(127).says(&[r".\deploy.cmd"]);
    exec(&[r".\deploy.cmd"]).exits(7);
    exec(&[r".\deploy.cmd", "two\nlines"])
        .exits(126)
        .says(&["line end"]);
    exec(&[r".\deploy.ps1"])
        .exits(126)
        .says(&[r"pwsh -File .\deploy.ps1"]);
}

#[test]
fn a_path_in_the_settings_may_start_with_a_tilde_and_a_backslash() {
    let mut sandbox = emulated();
    let serve = sandbox.set("AZBROKER_AUDIT_LOG", r"~\audit.log").serve();
    serve.ask(VAULT).token();
    stop(&sandbox, serve);
    let log = std::fs::read_to_string(sandbox.path("home/audit.log")).unwrap();
    assert_mentions(&log, &[VAULT]);
}

#[test]
fn an_az_that_is_no_program_is_reported_as_such() {
    let (sandbox, _az) = laptop();
    sandbox.write("bin/az.exe", "not a program");
    no_token(&sandbox, &["cannot start az"]);
}
