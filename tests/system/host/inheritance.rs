//! What the broker's process gets from its caller: descriptors, locks, and a container's first process.

use kit::*;

fn shell(sandbox: &Sandbox, script: &str) -> Output {
    finish(
        sandbox
            .program("/bin/sh")
            .env("PATH", "/usr/bin:/bin")
            .args(["-c", script, azbroker()]),
    )
}

#[test]
fn a_lock_around_exec_is_free_as_soon_as_the_command_ends() {
    let script = r#"for round in $(seq 20); do flock lock "$0" exec -- true && flock -n lock true || exit; done"#;
    shell(&emulated(), script).success();
}

#[test]
fn a_descriptor_that_a_variable_or_a_setting_names_stays_usable() {
    let (mut sandbox, _entra) = application();
    sandbox
        .set("ARM_CLIENT_SECRET_FILE_PATH", "/dev/fd/7")
        .write("secret", CLIENT_SECRET);
    let script = r#""$0" exec --audit-log /dev/fd/8 -- "$0" token 7<secret 8>audit"#;
    shell(&sandbox, script).claims().assert_is(&Identity::app());
    wait_until("the audit line", || {
        !std::fs::read(sandbox.path("audit")).unwrap().is_empty()
    });
}

fn as_first_process(sandbox: &Sandbox, command: &[&str]) -> Process {
    let mut unshare = sandbox.program(on_path("unshare"));
    unshare.args([
        "--pid",
        "--mount-proc",
        "--kill-child",
        azbroker(),
        "exec",
        "--audit-log",
        "audit",
        "--",
    ]);
    Process::spawn(unshare.args(command))
}

#[test]
fn as_process_1_it_ends_with_a_command_that_waits_for_all_its_children_and_loses_nothing() {
    let (sandbox, perl) = (emulated(), on_path("perl"));
    let script = r#"system($ARGV[0], "token", "--resource", "https://a.mock.test"); 1 while wait != -1; exit 7"#;
    for round in 1..=10 {
        as_first_process(
            &sandbox,
            &[perl.to_str().unwrap(), "-e", script, azbroker()],
        )
        .wait()
        .exits(7);
        let audit = std::fs::read_to_string(sandbox.path("audit")).unwrap();
        assert_eq!(audit.matches("a.mock.test").count(), round);
        assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
    }
}

#[test]
fn as_process_1_it_passes_a_signal_on_and_reports_a_death_by_it() {
    let sandbox = emulated();
    let unshare = as_first_process(
        &sandbox,
        &["/bin/sh", "-c", "echo started >&2; exec /bin/sleep 600"],
    );
    unshare.wait_for_line("started");
    let first =
        std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", unshare.pid())).unwrap();
    shell(&sandbox, &format!("kill -TERM {first}")).success();
    unshare.wait().exits(128 + libc::SIGTERM);
}
