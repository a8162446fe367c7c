//! `service`, with scripts in place of systemctl and launchctl. The system tests check the files with each format's own tools.

use std::path::PathBuf;

use kit::*;

/// Like launchd, it holds a job for a while after `bootout`, and refuses `bootstrap` meanwhile.
const MANAGER: &str = r#"#!/bin/sh
echo "$*" >>"$TMPDIR/calls"
read -r state <"$TMPDIR/state" || state=gone
[ "$1" != --user ] || shift
case $1:$state in
is-active:loaded | print:loaded) ;;
print:leaving) state=gone ;;
is-active:* | print:* | bootstrap:loaded | bootstrap:leaving) exit 5 ;;
enable:* | bootstrap:*) state=loaded ;;
bootout:loaded) state=leaving ;;
stop:*) state=gone ;;
esac
echo $state >"$TMPDIR/state"
"#;

fn with_managers() -> Sandbox {
    let (mut sandbox, _az) = laptop();
    fix_port(&mut sandbox);
    for name in ["systemctl", "launchctl"] {
        sandbox.write_program(&format!("bin/{name}"), MANAGER);
    }
    sandbox
}

fn files_at_home(sandbox: &Sandbox) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(sandbox.home())
        .sort_by_file_name()
        .into_iter()
        .flatten();
    all.map(|entry| entry.into_path())
        .filter(|path| !path.is_dir())
        .collect()
}

#[test]
fn install_twice_and_then_uninstall_leaves_nothing_behind() {
    for (manager, count, calls) in [
        (
            "systemd",
            2,
            &[
                "--user enable --now azbroker.socket azbroker.service",
                "--user disable",
            ][..],
        ),
        ("launchd", 1, &["bootstrap gui/", "bootout gui/"]),
        ("windows", 1, &[]),
    ] {
        let mut sandbox = with_managers();
        sandbox
            .set("ARM_CLIENT_SECRET", CLIENT_SECRET)
            .set("AZBROKER_ALLOW_RESOURCES", VAULT);
        let linked = sandbox.bin().join("azbroker");
        std::os::unix::fs::symlink(azbroker(), &linked).unwrap();
        let (before, service) = (files_at_home(&sandbox), |action| {
            sandbox.run(["service", action, "--manager", manager])
        });
        let install = || {
            service("install")
                .success()
                .says(&["does not get this shell's variables"]);
            let new = files_at_home(&sandbox)
                .into_iter()
                .filter(|file| !before.contains(file));
            Vec::from_iter(new.map(|file| std::fs::read_to_string(file).unwrap()))
        };
        let written = install();
        assert_eq!((written.len(), install()), (count, written.clone()));
        assert_mentions(
            &written.concat(),
            &[
                linked.to_str().unwrap(),
                &format!("--allow-resources={VAULT}"),
                &sandbox.var("AZBROKER_LISTEN"),
            ],
        );
        assert_no_secrets(&written.concat());

        service("uninstall").success();
        service("uninstall").success().says(&["not installed"]);
        assert_eq!(files_at_home(&sandbox), before);
        assert_mentions(
            &std::fs::read_to_string(sandbox.path("tmp/calls")).unwrap_or_default(),
            calls,
        );
    }
}

#[test]
fn status_succeeds_once_it_is_installed_and_answers() {
    let sandbox = with_managers();
    assert_eq!(
        sandbox.run(["service", "status"]).exits(1).stdout,
        "installed  no\nrunning    no\n"
    );
    sandbox.run(["service", "install"]).success();
    sandbox.run(["service", "status"]).exits(1);
    let daemon = sandbox.serve();
    assert_mentions(
        &sandbox.run(["service", "status"]).success().stdout,
        &[&daemon.url],
    );
}

#[test]
fn the_users_own_unit_or_daemon_is_left_alone_and_a_managers_refusal_is_shown() {
    let sandbox = with_managers();
    let service = |action| {
        sandbox
            .run(["service", action, "--manager", "systemd"])
            .exits(1)
    };
    let daemon = sandbox.serve();
    service("install").says(&["azbroker stop"]);
    drop(daemon);
    let run = sandbox.exec(["--source", "emulator"]);
    service("install").says(&["is taken by"]);
    run.finish(0).success();
    wait_until("the port to be free", || {
        is_free(sandbox.var("AZBROKER_LISTEN").parse().unwrap())
    });

    let own = sandbox.write("home/.config/systemd/user/azbroker.service", "[Service]\n");
    for action in ["install", "uninstall"] {
        service(action).says(&["left alone"]);
    }
    assert_eq!(std::fs::read_to_string(&own).unwrap(), "[Service]\n");

    std::fs::remove_file(own).unwrap();
    sandbox.write_program(
        "bin/systemctl",
        "#!/bin/sh\necho Failed to connect to bus >&2; exit 1\n",
    );
    service("install").says(&["Failed to connect to bus", "azbroker serve"]);
}

#[test]
fn installing_again_beside_a_run_never_lets_go_of_the_port() {
    let sandbox = with_managers();
    let install = |flags: &[&str]| {
        sandbox.run([&["service", "install", "--manager", "systemd"], flags].concat())
    };
    install(&[]).success();
    let (_daemon, run) = (sandbox.serve(), sandbox.exec(["--source", "emulator"]));
    let calls = sandbox.write("tmp/calls", "");
    install(&["--request-timeout", "20s"]).success();

    let stranger = Server::http(|_| Reply::new(404, ""));
    let files = || {
        Vec::from_iter(
            files_at_home(&sandbox)
                .iter()
                .filter(|it| it.starts_with(sandbox.path("home/.config")))
                .map(|it| std::fs::read(it).unwrap()),
        )
    };
    let before = files();
    install(&["--listen", &format!("127.0.0.1:{}", stranger.port())])
        .exits(1)
        .says(&["is taken"]);
    assert_eq!(files(), before);
    let calls = std::fs::read_to_string(calls).unwrap();
    assert!(
        calls.contains("restart azbroker.service") && !calls.contains("stop"),
        "{calls}"
    );
    run.finish(0).success();
}

#[test]
fn a_daemon_that_cannot_sign_in_is_running() {
    let sandbox = with_managers();
    sandbox.run(["service", "install"]).success();
    sandbox.write("home/.azure/azureProfile.json", "[");
    let _daemon = sandbox.serve();
    sandbox.run(["service", "status"]).success();
}
