//! `token --keep` and `--format pgpass`. The system tests have a real PostgreSQL read the file.

use std::fs;

use kit::*;

const KEEP: [&str; 3] = ["token", "--keep", "token"];

#[track_caller]
fn keeping(command: &mut std::process::Command) -> Process {
    let keeper = Process::spawn(command);
    keeper.wait_for_line("until Ctrl-C");
    keeper
}

fn kept(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.path("token")).unwrap()
}

#[track_caller]
fn assert_ends_and_removes(sandbox: &Sandbox, keeper: Process, words: &[&str]) {
    assert_eq!(keeper.wait().exits(1).says(words).stdout, "");
    assert!(!sandbox.path("token").exists());
}

#[test]
fn the_file_is_renewed_and_outlasts_an_outage() {
    let (sandbox, entra) = runner();
    entra.set_lifetime(seconds(6));
    let log = sandbox.path("audit");
    let mut keeper = keeping(sandbox.command(KEEP).arg("--audit-log").arg(&log));
    entra.fail(Fault::status(503));
    keeper.wait_for_line("the file stays");
    let first = kept(&sandbox);
    Claims::of(&first).assert_is(&Identity::app());
    wait_until("the token to expire", || Claims::of(&first).expired());
    assert!(keeper.is_running() && kept(&sandbox) == first);

    entra.set_lifetime(seconds(3600));
    entra.heal();
    wait_until("a new token", || !Claims::of(&kept(&sandbox)).expired());
    fs::remove_file(sandbox.path("token")).unwrap();
    wait_until("the file to come back", || sandbox.path("token").exists());
    let lines = json_lines(&fs::read_to_string(log).unwrap());
    assert!(lines.len() >= 2 && lines.len() <= entra.count());
}

#[cfg(unix)]
#[test]
fn it_is_private_replaced_by_a_rename_behind_a_link_and_removed_at_a_signal() {
    use std::os::unix::fs::{MetadataExt, symlink};
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let (sandbox, entra) = runner();
        entra.set_lifetime(seconds(6));
        let target = sandbox.write("private/file", "");
        set_mode(&target, 0o644);
        symlink(&target, sandbox.path("token")).unwrap();
        let keeper = keeping(&mut sandbox.command(KEEP));
        let (open, first) = (fs::File::open(&target).unwrap(), kept(&sandbox));
        wait_until("a new token", || kept(&sandbox) != first);
        let (old, new) = (open.metadata().unwrap(), target.metadata().unwrap());
        assert_ne!(old.ino(), new.ino());
        assert_eq!([old.mode(), new.mode()], [0o100600; 2]);
        keeper.signal(signal);
        keeper.wait().success();
        assert_eq!(sandbox.path("private").read_dir().unwrap().count(), 0);
        assert!(sandbox.path("token").is_symlink());
    }
}

#[test]
fn it_is_removed_when_az_is_signed_in_as_somebody_else_or_out() {
    let (sandbox, az) = laptop();
    let keeper = keeping(&mut sandbox.command(KEEP));
    az.log_in(Identity::other_person());
    assert_ends_and_removes(&sandbox, keeper, &["admin@mock.example"]);
    let keeper = keeping(&mut sandbox.command(KEEP));
    az.log_out();
    assert_ends_and_removes(&sandbox, keeper, &["not signed in"]);
}

#[test]
fn it_is_removed_when_its_profile_changes_or_its_run_ends() {
    let (sandbox, _az, _entra) = with_profiles();
    let keeper = keeping(sandbox.command(KEEP).args(["-p", "deploy"]));
    let other = Identity::other_app().client_id;
    sandbox
        .run(["profiles", "set", "deploy", "--client-id", &other])
        .success();
    assert_ends_and_removes(&sandbox, keeper, &["somebody else"]);

    let run = sandbox.exec(["-p", "admin"]);
    let keeper = keeping(sandbox.command(KEEP).env_clear().envs(&run.cmd.env));
    Claims::of(&kept(&sandbox)).assert_is(&Identity::other_person());
    run.finish(0).success();
    assert_ends_and_removes(&sandbox, keeper, &["has ended"]);
}

#[test]
fn it_outlasts_a_daemons_restart_but_not_its_change_of_identity() {
    let (mut sandbox, _az) = laptop();
    let (address, _) = fix_port(&mut sandbox);
    let (daemon, mut other) = (ready(&sandbox), emulated());
    let keeper = keeping(&mut aimed(&sandbox, &daemon, &KEEP));
    stop(&sandbox, daemon);
    keeper.wait_for_line("the file stays");
    Claims::of(&kept(&sandbox)).assert_is(&Identity::person());
    let _daemon = ready(other.set("AZBROKER_LISTEN", address.to_string()));
    assert_ends_and_removes(&sandbox, keeper, &["is now emulator"]);
}

#[test]
fn a_file_that_holds_anything_else_or_is_being_kept_is_left_alone() {
    let (sandbox, _az, _entra) = with_profiles();
    let own = "db.mock.test:*:*:me:monkeyJump\n";
    sandbox.write("token", own);
    sandbox.run(KEEP).exits(2).says(&["something else"]);
    assert_eq!(kept(&sandbox), own);
    fs::remove_file(sandbox.path("token")).unwrap();

    let mut keeper = keeping(&mut sandbox.command(KEEP));
    let as_admin = ["token", "-p", "admin", "--keep", "bin/../token"];
    sandbox.run(as_admin).exits(2).says(&["is keeping it"]);
    Claims::of(&kept(&sandbox)).assert_is(&Identity::person());
    keeper.kill();
    keeper.wait();
    let keeper = keeping(&mut sandbox.command(as_admin));
    Claims::of(&kept(&sandbox)).assert_is(&Identity::other_person());

    sandbox.write("token", own);
    keeper.wait_for_line("something else");
    sandbox.run(["profiles", "remove", "admin"]).success();
    keeper.wait().exits(1);
    assert_eq!(kept(&sandbox), own);
}

#[test]
fn pgpass_names_one_host_and_escapes_its_fields() {
    let sandbox = emulated();
    let pgpass = |args: &[&str]| sandbox.run([&["token", "--format", "pgpass"], args].concat());
    let line = pgpass(&["--host", "::1", "--user", r"a\b c"])
        .success()
        .stdout;
    let token = line.strip_prefix(r"\:\:1:*:*:a\\b c:").unwrap();
    assert_eq!(
        Claims::of(token)["aud"],
        "https://ossrdbms-aad.database.windows.net"
    );
    for wrong in [
        &["--user", "me"][..],
        &["--host", "db"],
        &["--user", "me", "--host", "*"],
        &["--user", "me", "--host", ""],
        &["--user", "me", "--host", "db\n*"],
    ] {
        assert_eq!(pgpass(wrong).exits(2).stdout, "");
    }
}
