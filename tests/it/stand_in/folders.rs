//! The stand-in's folders, on machines that lack them, clean them or upgrade azbroker in mid-run.

use std::fs;
use std::path::{Path, PathBuf};

use kit::*;

const TOKEN: &str = "account get-access-token --query accessToken -o tsv";

fn folder_of(exec: &Exec) -> PathBuf {
    exec.cmd.var("AZBROKER_STAND_IN").unwrap().into()
}

#[track_caller]
fn assert_az_is_the_application(exec: &Exec) {
    az(exec, TOKEN).claims().assert_is(&Identity::app());
}

/// Another process makes the copy, since a child that we fork meanwhile would keep the file busy.
fn install_version(sandbox: &Sandbox, version: &str) -> PathBuf {
    let program = sandbox.path(&format!("{version}/azbroker"));
    fs::create_dir(sandbox.path(version)).unwrap();
    finish(sandbox.program("/bin/cp").arg(azbroker()).arg(&program)).success();
    program
}

#[test]
fn a_temporary_folder_that_will_not_do_is_passed_over() {
    let (mut sandbox, _entra) = runner();
    let real = sandbox.signed_in_az();
    let with_colon = sandbox.path("a:b");
    fs::create_dir(&with_colon).unwrap();
    for unusable in [
        sandbox.path("missing"),
        sandbox.write("file", ""),
        with_colon,
    ] {
        let exec = sandbox.set("TMPDIR", &unusable).exec([]);
        assert!(!folder_of(&exec).starts_with(&unusable));
        assert_az_is_the_application(&exec);
    }
    assert_eq!(real.count(), 0);
}

#[test]
fn with_no_home_a_folder_that_others_could_write_is_not_put_on_path() {
    let (mut sandbox, _entra) = runner();
    let own = sandbox.unset("HOME").exec([]);
    let backstop = std::env::split_paths(own.cmd.var("PATH").unwrap()).nth(1);
    let shared = backstop.unwrap().parent().unwrap().to_owned();
    assert_eq!(shared.parent(), Some(&*sandbox.path("tmp")));

    set_mode(&shared, 0o777);
    let exec = sandbox.exec([]);
    assert!(
        !exec
            .cmd
            .var("PATH")
            .unwrap()
            .contains(shared.to_str().unwrap())
    );
    assert_az_is_the_application(&exec);
}

#[test]
fn a_folder_that_was_cleaned_is_made_again() {
    let (sandbox, _entra) = runner();
    let exec = sandbox.exec([]);
    let folder = folder_of(&exec);
    for _ in 0..2 {
        fs::rename(&folder, sandbox.path("cleaned")).unwrap();
        fs::remove_dir_all(sandbox.path("cleaned")).unwrap();
        wait_until("the stand-in", || folder.join("az").exists());
        assert_az_is_the_application(&exec);
    }
    exec.finish(0).success();
    wait_until("the folder to go", || !folder.exists());
}

#[test]
fn a_choice_that_was_cleaned_away_is_never_replaced_by_the_runs_subscription() {
    let (sandbox, _az) = laptop_in_two_tenants();
    let exec = sandbox.exec([]);
    az(&exec, &format!("account set -s {SECOND_SUBSCRIPTION}")).success();
    fs::remove_dir_all(folder_of(&exec)).unwrap();
    // A folder with no choice would have been made again by now.
    std::thread::sleep(seconds(1));
    az(&exec, "account show").exits(1).says(&["was deleted"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_outlives_the_file_of_its_version() {
    let (sandbox, _entra) = runner();
    let (program, stage) = (install_version(&sandbox, "1.0"), Stage::open());
    let mut command = sandbox.program(&program);
    let process = Process::spawn(command.args(["exec", "--"]).args(stage.command()));
    let exec = Exec::meet(process, stage);
    fs::remove_dir_all(sandbox.path("1.0")).unwrap();
    wait_until("the stand-in", || folder_of(&exec).join("az").exists());
    assert_az_is_the_application(&exec);
}

#[test]
fn a_shells_stand_in_follows_an_upgrade_that_moves_the_binary() {
    let mut sandbox = emulated();
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    let entry = sandbox.bin().join("azbroker");
    let link = |program: &Path| std::os::unix::fs::symlink(program, &entry).unwrap();
    link(&install_version(&sandbox, "1.0"));
    let mut env = sandbox.program(&entry);
    let changes = finish(env.args(["env", "--stand-in", "--format", "json"])).json();
    for (name, value) in changes["set"].as_object().unwrap() {
        sandbox.set(name, value.as_str().unwrap());
    }

    fs::remove_dir_all(sandbox.path("1.0")).unwrap();
    fs::remove_file(&entry).unwrap();
    link(azbroker().as_ref());
    finish(sandbox.program("az").args(TOKEN.split(' '))).claims();
}

#[cfg(target_os = "linux")]
#[test]
fn a_later_run_removes_the_folder_of_a_killed_one_and_no_other() {
    let sandbox = emulated();
    let (killed, live) = (sandbox.exec([]), sandbox.exec([]));
    let kill = format!("kill -KILL {}", killed.broker_pid());
    finish(sandbox.program("/bin/sh").args(["-c", &kill])).success();
    wait_until("a later run to remove it", || {
        sandbox.exec([]).finish(0).success();
        !folder_of(&killed).exists()
    });
    az(&live, TOKEN).claims();
}
