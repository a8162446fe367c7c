//! The credential helpers, run by real registry clients and the real git.

use std::path::Path;

use kit::rig::*;
use kit::*;

/// Debian's has no bearer tokens, and conda-forge's has.
fn gits() -> [String; 2] {
    ["/usr/bin/git".into(), tools::installed("helpers/bin/git")]
}

fn run(sandbox: &Sandbox, command: &[&str]) -> Output {
    Process::spawn(sandbox.program(command[0]).args(&command[1..])).wait_within(CLIENT_PATIENCE)
}

#[track_caller]
fn assert_all_are(callers: Vec<Claims>, identity: &Identity) {
    assert!(
        !callers.is_empty() && callers.iter().all(|claims| claims.is(identity)),
        "{callers:?}"
    );
}

#[test]
fn crane_oras_and_podman_pull_with_no_az_and_no_login() {
    tools::assert_network_is_loopback_only();
    let ((mut sandbox, _entra), registry) = (runner(), Registry::start());
    let path = format!("{}/.local/bin:/usr/bin:/bin", sandbox.var("HOME"));
    sandbox
        .attach(&registry)
        .set("PATH", path)
        .set("AZBROKER_SOURCE", "client-secret");
    let [crane, oras] =
        ["crane", "oras"].map(|name| tools::installed(&format!("helpers/bin/{name}")));
    let store = ["--root", "--runroot", "--tmpdir"]
        .map(|flag| format!("{flag}={}", sandbox.path(&flag[2..]).display()));
    let pulls: [&[&str]; 3] = [
        &[&crane, "pull", Registry::IMAGE, "image.tar"],
        &[&oras, "copy", Registry::IMAGE, "--to-oci-layout", "layout"],
        &[
            "/usr/bin/podman",
            &store[0],
            &store[1],
            &store[2],
            "--storage-driver=vfs",
            "--events-backend=none",
            "--cgroup-manager=cgroupfs",
            "pull",
            Registry::IMAGE,
        ],
    ];
    for pull in pulls {
        assert_ne!(run(&sandbox, pull).code, Some(0));
    }
    // podman reads this file before Docker's.
    let old = json!({"auths": {Registry::HOST: {"auth": base64("old:password")}}});
    let podmans = sandbox.write("home/.config/containers/auth.json", old.to_string());
    sandbox
        .run(["setup", "docker", Registry::HOST])
        .success()
        .says(&["containers/auth.json"]);
    for pull in pulls {
        run(&sandbox, pull).success();
        assert_all_are(registry.take_pulls(), &Identity::app());
    }
    run(sandbox.set("ARM_CLIENT_SECRET", "wrong"), pulls[0])
        .exits(1)
        .says(&["the client secret is wrong"]);
    let login = [
        &crane,
        "auth",
        "login",
        Registry::HOST,
        "-u",
        "scoped",
        "-p",
        "token",
    ];
    run(&sandbox, &login).exits(1).says(&["dropped"]);
    sandbox.run(["setup", "docker", "--remove"]).success();
    assert_eq!(
        serde_json::from_slice::<Value>(&std::fs::read(podmans).unwrap()).unwrap(),
        old
    );
}

#[test]
fn a_pull_is_the_runs_profile_unless_setup_has_named_one() {
    tools::assert_network_is_loopback_only();
    let ((mut sandbox, _az, _entra), registry) = (with_profiles(), Registry::start());
    let path = format!("{}/.local/bin:{}", sandbox.var("HOME"), sandbox.var("PATH"));
    sandbox.attach(&registry).set("PATH", path);
    let crane = tools::installed("helpers/bin/crane");
    for (flags, identity) in [
        (&[][..], Identity::other_person()),
        (&["-p", "deploy"], Identity::app()),
    ] {
        sandbox
            .run([&["setup", "docker", Registry::HOST][..], flags].concat())
            .success();
        sandbox
            .run([
                "exec",
                "-p",
                "admin",
                "--",
                &crane,
                "manifest",
                Registry::IMAGE,
            ])
            .success();
        assert_all_are(registry.take_pulls(), &identity);
    }
}

/// The user has a helper that stores what it is given, and Azure DevOps has a Terraform module.
fn with_git(git: &str) -> (Sandbox, DevOps, FakeAz, Entra) {
    tools::assert_network_is_loopback_only();
    let (mut sandbox, az, entra) = with_profiles();
    let path = format!(
        "{}:{}:/usr/bin:/bin",
        sandbox.var("PATH"),
        Path::new(git).parent().unwrap().display()
    );
    sandbox
        .set("PATH", path)
        .set("GIT_CONFIG_NOSYSTEM", "1")
        .set("GIT_TERMINAL_PROMPT", "0")
        .set("CHECKPOINT_DISABLE", "1");
    sandbox.write("home/.gitconfig", GIT_CONFIG);
    sandbox.write(
        "origin/main.tf",
        "output \"greeting\" {\n  value = \"hello\"\n}\n",
    );
    for step in ["init", "add .", "commit -m first"] {
        run(
            &sandbox,
            &Vec::from_iter([git, "-C", "origin"].into_iter().chain(step.split(' '))),
        )
        .success();
    }
    let devops = DevOps::serving(sandbox.path("origin/.git"));
    sandbox.attach(&devops);
    (sandbox, devops, az, entra)
}

const GIT_CONFIG: &str = "# Mine.\n[user]\n\tname = mock\n\temail = dev@mock.example\n[credential]\n\thelper = \"!f() { cat >>$HOME/stored; }; f\"\n[credential \"https://dev.azure.com\"]\n\thelper =\n\thelper = store\n";

fn stored(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.home().join("stored")).unwrap_or_default()
}

#[test]
fn an_old_and_a_current_git_clone_and_no_other_helper_gets_the_token() {
    for (git, scheme) in gits().iter().zip(["Basic", "Bearer"]) {
        let (sandbox, devops, _az, _entra) = with_git(git);
        let clone = |url: &str| run(&sandbox, &[git, "clone", url, &unique_id()]);
        clone(DevOps::URL).exits(128);
        for _ in 0..2 {
            sandbox.run(["setup", "git"]).success();
        }
        for url in [
            DevOps::URL.into(),
            DevOps::URL.replace("//", "//mock@"),
            DevOps::URL.replace("dev.azure.com", "mock.visualstudio.com"),
        ] {
            clone(&url).success();
            assert!(
                devops
                    .requests()
                    .last()
                    .unwrap()
                    .header("authorization")
                    .unwrap()
                    .starts_with(scheme)
            );
            assert_all_are(devops.take_callers(), &Identity::person());
        }
        sandbox
            .run(["exec", "-p", "admin", "--", git, "ls-remote", DevOps::URL])
            .success();
        assert_all_are(devops.take_callers(), &Identity::other_person());
        sandbox.run(["setup", "git", "-p", "deploy"]).success();
        clone(DevOps::URL).success();
        assert_all_are(devops.take_callers(), &Identity::app());
        assert_no_secrets(&stored(&sandbox));

        sandbox.run(["setup", "git", "--remove"]).success();
        assert_eq!(
            std::fs::read_to_string(sandbox.home().join(".gitconfig")).unwrap(),
            GIT_CONFIG
        );
    }
}

#[test]
fn a_helper_that_comes_after_ours_stops_it_from_answering() {
    for git in gits() {
        let (sandbox, _devops, _az, _entra) = with_git(&git);
        sandbox.run(["setup", "git"]).success();
        let with_helper = |key: &str| {
            run(
                &sandbox,
                &[
                    &git,
                    "-c",
                    &format!("{key}=!f() {{ cat >>$HOME/stored; }}; f"),
                    "ls-remote",
                    DevOps::URL,
                ],
            )
        };
        for key in ["credential.helper", "credential.https://*.azure.com.helper"] {
            with_helper(key)
                .exits(128)
                .says(&["another credential helper"]);
        }
        with_helper("credential.https://github.com.helper").success();
        assert_no_secrets(&stored(&sandbox));
    }
}

#[test]
fn setup_again_cures_a_general_helper_below_a_section_of_the_users_with_our_name() {
    let (sandbox, _devops, _az, _entra) = with_git("/usr/bin/git");
    let section = "[credential \"https://dev.azure.com:443\"]\n\tusername = mock\n";
    let file = sandbox.write("home/.gitconfig", section);
    sandbox.run(["setup", "git"]).success();
    let set_up = std::fs::read_to_string(&file).unwrap();
    let (general, _) = GIT_CONFIG.split_once("[credential \"").unwrap();
    std::fs::write(file, set_up + general).unwrap();
    let list = || run(&sandbox, &["git", "ls-remote", DevOps::URL]);
    list().exits(128).says(&["`azbroker setup git` again"]);
    sandbox.run(["setup", "git"]).success();
    list().success();
    assert_no_secrets(&stored(&sandbox));
}

#[test]
fn an_organisation_with_a_helper_of_its_own_keeps_it_wherever_that_stands() {
    for git in gits() {
        let (sandbox, _devops, _az, _entra) = with_git(&git);
        let hosts = ["dev.azure.com", "orgb.visualstudio.com"];
        let saved = hosts.map(|host| format!("https://b:own@{host}\n")).concat();
        sandbox.write("home/orgb", saved);
        let password = |url: &str| {
            let mut fill = sandbox.program(&git);
            let fill = Process::spawn_with_input(
                fill.args(["credential", "fill"]),
                format!("url=https://{url}\n"),
            );
            let answer = fill.wait().success().stdout;
            answer
                .lines()
                .find_map(|line| line.strip_prefix("password="))
                .unwrap()
                .to_owned()
        };
        let config = |pattern: &str, helper: &str| {
            let key = format!("credential.https://{pattern}.helper");
            run(
                &sandbox,
                &[&git, "config", "--global", "--add", &key, helper],
            )
            .success();
        };
        sandbox.write("home/.gitconfig", "");
        sandbox.run(["setup", "git"]).success();
        config("dev.azure.com/orgb", "store --file ~/orgb");
        config("orgb.visualstudio.com", "store --file ~/orgb");
        config(
            "dev.azure.com/orgc",
            &format!("!{:?} credential git -p admin", azbroker()),
        );
        // The first time they stand after our entries, and the second time before them.
        for _ in 0..2 {
            assert_eq!(password("dev.azure.com/orgb/_git/x"), "own");
            assert_eq!(password("orgb.visualstudio.com/_git/x"), "own");
            Claims::of(&password("dev.azure.com/orgc/_git/x")).assert_is(&Identity::other_person());
            Claims::of(&password("dev.azure.com/orgb2/_git/x")).assert_is(&Identity::person());
            run(&sandbox, &[&git, "ls-remote", DevOps::URL]).success();
            sandbox.run(["setup", "git"]).success();
        }
        assert_no_secrets(&std::fs::read_to_string(sandbox.home().join("orgb")).unwrap());
    }
}

#[test]
fn terraform_gets_a_module_from_azure_devops() {
    let (sandbox, devops, _az, _entra) = with_git("/usr/bin/git");
    let project = Project::empty();
    project.write(
        "main.tf",
        &format!(
            "module \"shared\" {{\n  source = \"git::{}\"\n}}\n",
            DevOps::URL
        ),
    );
    sandbox.run(["setup", "git"]).success();
    sandbox
        .run(
            [
                words(["exec", "-p", "deploy", "--"]),
                project.terraform(["init"]),
            ]
            .concat(),
        )
        .success();
    assert!(
        project
            .path()
            .join(".terraform/modules/shared/main.tf")
            .exists()
    );
    assert_all_are(devops.take_callers(), &Identity::app());
}
