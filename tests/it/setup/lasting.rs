//! `setup` and `service install` record a path that outlasts an upgrade, and `doctor` finds one that has not.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use kit::*;

const RECORDING: [&str; 3] = [
    "setup git",
    "setup docker mock.azurecr.io",
    "service install",
];

fn machine() -> (Sandbox, FakeAz, Entra) {
    let (mut sandbox, az, entra) = with_profiles();
    fix_port(&mut sandbox);
    symlink(on_path("git"), sandbox.bin().join("git")).unwrap();
    for name in ["systemctl", "launchctl"] {
        let script = "#!/bin/sh\ncase \"$*\" in *is-active* | print*) exit 1 ;; esac\n";
        sandbox.write_program(&format!("bin/{name}"), script);
    }
    (sandbox, az, entra)
}

/// Another process copies it, since a child that we fork meanwhile would keep the file busy.
fn copy_to(sandbox: &Sandbox, folder: &str) -> PathBuf {
    let copy = sandbox.path(folder).join("azbroker");
    fs::create_dir_all(sandbox.path(folder)).unwrap();
    finish(sandbox.program("/bin/cp").arg(azbroker()).arg(&copy)).success();
    copy
}

fn problems(sandbox: &Sandbox) -> Vec<String> {
    let report: Value = serde_json::from_str(&sandbox.run(["doctor", "--json"]).stdout).unwrap();
    let checks = report["checks"].as_array().unwrap().iter();
    let of_setup = checks.filter(|check| check["check"] == "setup");
    of_setup
        .map(|check| check["fix"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_path_in_a_cache_or_in_one_versions_folder_is_refused() {
    let (sandbox, _az, _entra) = machine();
    sandbox.write(
        "home/tagged/CACHEDIR.TAG",
        "Signature: 8a477f597d28d172789f06886806bc55",
    );
    let mut copy = copy_to(&sandbox, "home");
    for folder in [
        "home/.cache/uv/archive/bin",
        "home/tagged/x/bin",
        "home/.asdf/installs/azbroker/0.2.0",
    ] {
        let moved = sandbox.write(&format!("{folder}/azbroker"), "");
        fs::rename(&copy, &moved).unwrap();
        copy = moved;
        for line in RECORDING {
            let mut command = sandbox.program(&copy);
            let path = format!("{}:{}", sandbox.path(folder).display(), sandbox.var("PATH"));
            finish(command.args(line.split(' ')).env("PATH", path))
                .exits(1)
                .says(&["would not last"]);
        }
    }
    for file in [".gitconfig", ".docker", ".config/systemd", ".local/bin"] {
        assert!(!sandbox.home().join(file).exists(), "{file}");
    }
}

#[test]
fn a_version_managers_shim_is_recorded_and_outlasts_an_upgrade() {
    let (sandbox, _az, _entra) = machine();
    let copy = copy_to(&sandbox, "home/installs/0.2.0");
    let shim = "#!/bin/sh\nexec \"$HOME\"/installs/*/azbroker \"$@\"\n";
    let shim = sandbox.write_program("bin/azbroker", shim);
    for line in RECORDING {
        finish(sandbox.program(&shim).args(line.split(' '))).success();
    }
    fs::rename(copy.parent().unwrap(), sandbox.path("home/installs/0.3.0")).unwrap();
    assert_eq!(problems(&sandbox), [""; 0]);
    let mut git = sandbox.program("git");
    let asked = Process::spawn_with_input(
        git.args(["credential", "fill"]),
        "url=https://dev.azure.com/mock\n",
    );
    let answer = asked.wait().success().stdout;
    let token = answer
        .lines()
        .find_map(|line| line.strip_prefix("password="));
    Claims::of(token.unwrap()).assert_is(&Identity::person());
}

#[test]
fn doctor_finds_a_program_or_a_profile_that_has_gone_and_its_fixes_cure_that() {
    let (sandbox, _az, _entra) = machine();
    let copy = copy_to(&sandbox, "home/it's 100% \\ mine");
    for line in [
        "setup git -p admin",
        "setup docker mock.azurecr.io -p admin",
        "service install -p admin --allow-resources vault",
    ] {
        finish(sandbox.program(&copy).args(line.split(' '))).success();
    }
    assert_eq!(problems(&sandbox), [""; 0]);
    let follow_fixes = |count| {
        let fixes = problems(&sandbox);
        assert_eq!(fixes.len(), count, "{fixes:?}");
        for fix in fixes {
            let command = fix.split('`').nth(1).unwrap().replace("NAME", "boss");
            sandbox.run(command.split(' ').skip(1)).success();
        }
        assert_eq!(problems(&sandbox), [""; 0]);
    };
    fs::remove_file(copy).unwrap();
    follow_fixes(3);
    let renamed = sandbox
        .run(["profiles", "rename", "admin", "boss"])
        .success();
    renamed.says(&["git still asks", "Docker still asks", "service still asks"]);
    follow_fixes(3);
    let standing = sandbox.run(["service", "status"]).stdout;
    let file = standing
        .lines()
        .next()
        .unwrap()
        .trim_start_matches("installed  ");
    assert_mentions(
        &fs::read_to_string(file).unwrap(),
        &["--profile=boss", "--allow-resources=vault"],
    );
}
