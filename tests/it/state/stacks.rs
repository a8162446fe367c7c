//! `--stacks`, with a script in the place of `pulumi`, for the faults that the real one cannot be made to have.

use std::os::unix::fs::MetadataExt;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::support::*;

/// It knows only the command lines that the real one was seen to accept. A file named `before-VERB`
/// or `after-VERB` is run at that point.
const PULUMI: &str = r#"#!/bin/sh
verb=$2
[ "$1 $3 $4" = "stack --non-interactive --color=never" ] || exit 64
shift 4
state=stacks/$(printf %s "${1#--stack=}" | tr / +)
[ ! -f "before-$verb" ] || . "./before-$verb"
case "$verb $# $*" in
"ls 3 --all --json --fully-qualify-stack-names") cat list ;;
"ls 2 --json --fully-qualify-stack-names") cat own-list ;;
"history 3 --stack="*" --json --page-size=10") cat history 2>/dev/null || echo [] ;;
"export 1 --stack="*) cat "$state" ;;
"import 2 --stack="*" --file="*) cp "${2#--file=}" "$state" ;;
*) exit 64 ;;
esac || exit 255
[ ! -f "after-$verb" ] || . "./after-$verb"
"#;

fn with_secret() -> String {
    export(&[provider("azure", "p", json!({"clientSecret": "CANARY"}))])
}

fn scrubbed() -> String {
    export(&[provider("azure", "p", json!({}))])
}

fn file_of(stack: &str) -> String {
    format!("stacks/{}", stack.replace('/', "+"))
}

fn backend(stacks: &[(&str, &str)]) -> Folder {
    let folder = Folder::with("pulumi.sh", PULUMI);
    // A script that this process wrote could still be open in another test's child, and fail to start.
    let install = folder
        .command("/bin/sh")
        .args([
            "-c",
            "mkdir bin && cp pulumi.sh bin/pulumi && chmod +x bin/pulumi",
        ])
        .spawn();
    Run::of(install.unwrap()).ends(0, &[]);
    folder.put(
        "list",
        Value::from_iter(stacks.iter().map(|(name, _)| json!({"name": name}))).to_string(),
    );
    stacks
        .iter()
        .for_each(|(name, state)| folder.put(&file_of(name), state));
    folder
}

fn start(folder: &Folder, args: &[&str]) -> Child {
    let path = format!("{}:/usr/bin:/bin", folder.path("bin").display());
    folder
        .state(args)
        .env("PATH", path)
        .env("PULUMI_CONFIG_PASSPHRASE", "CANARY-passphrase")
        .spawn()
        .unwrap()
}

fn run(folder: &Folder, args: &[&str]) -> Run {
    let run = Run::of(start(folder, args));
    assert!(!run.text().contains(CANARY), "{}", run.text());
    run
}

const SCRUB: &[&str] = &["scrub", "--stacks", "--write"];

#[test]
fn every_stack_is_checked_whatever_its_name_and_whatever_another_does() {
    let names = ["org/app/dev", "--help", "a b;$(x)", "main.tf"];
    let secret = with_secret();
    let folder = backend(&[&[("broken", "{")][..], &names.map(|name| (name, &*secret))].concat());
    let all = run(&folder, &["check", "--stacks", "--json"]);
    all.ends(
        2,
        &[
            "stack 1 of 5: broken",
            "stack 5 of 5: main.tf",
            "cannot read broken: ",
            "truncated",
        ],
    );
    assert_eq!(all.fields(&["path"]), names);
    assert_eq!(
        run(&folder, &["check", "--stack=--help", "--json"])
            .ends(1, &[])
            .fields(&["path"]),
        ["--help"]
    );
}

#[test]
fn a_scrub_imports_only_with_write_and_keeps_a_private_backup() {
    let folder = backend(&[
        ("org/../dev", &with_secret()),
        ("new", r#"{"version":3,"deployment":null}"#),
    ]);
    run(&folder, &SCRUB[..2]).ends(
        0,
        &["would remove clientSecret", "1 stack to scrub with --write"],
    );
    assert_eq!(folder.get(&file_of("org/../dev")), with_secret().as_bytes());

    run(&folder, SCRUB).ends(
        0,
        &[
            "removed clientSecret",
            "backup: ",
            "1 stack scrubbed, 1 with nothing to remove, 0 not",
        ],
    );
    assert_eq!(folder.get(&file_of("org/../dev")), scrubbed().as_bytes());
    assert_eq!(folder.only_backup(), with_secret().as_bytes());
    let backup = &folder.backups()[0];
    assert_eq!(
        [backup.parent().unwrap(), backup].map(|path| path.metadata().unwrap().mode() & 0o777),
        [0o700, 0o600]
    );
}

#[test]
fn a_stack_that_is_in_use_is_refused_and_left_with_no_backup() {
    let pending = with_secret().replace(
        r#""manifest":{}"#,
        r#""pending_operations":[{"resource":{"type":"a:b:C"}}]"#,
    );
    let conflict = "echo 'error: could not import deployment: [409] Conflict: Another update is currently in progress.' >&2; exit 255";
    for (state, (file, content), words) in [
        (pending, ("unused", ""), "pending operations"),
        (
            with_secret(),
            ("list", r#"[{"name":"dev","updateInProgress":true}]"#),
            "pulumi cancel --stack dev",
        ),
        (with_secret(), ("before-import", conflict), "it is locked"),
        (
            with_secret(),
            ("after-export", "echo >>$state"),
            "it changed",
        ),
    ] {
        let folder = backend(&[("dev", &state)]);
        folder.put(file, content);
        run(&folder, SCRUB).ends(1, &[words, "0 stacks scrubbed"]);
        assert!(folder.get("stacks/dev").starts_with(state.as_bytes()));
        assert!(folder.backups().is_empty());
    }
}

#[test]
fn an_import_that_fails_or_loses_something_keeps_the_backup_and_says_how_to_restore_it() {
    for (file, script, words) in [
        ("before-import", "exit 0", "does not hold what was imported"),
        (
            "after-import",
            "cp empty $state",
            "does not hold what was imported",
        ),
        (
            "before-import",
            "echo \"error: at azblob://a?sig=CANARY with $PULUMI_CONFIG_PASSPHRASE\nCANARY\" >&2; exit 255",
            "failed: at azblob://a with [secret]",
        ),
    ] {
        let folder = backend(&[("dev", &with_secret())]);
        folder.put("empty", export(&[]));
        folder.put(file, script);
        run(&folder, SCRUB).ends(1, &[words, "pulumi stack import --stack dev --file "]);
        assert_eq!(folder.only_backup(), with_secret().as_bytes());
    }
}

#[test]
fn an_update_just_before_the_import_fails_the_scrub_and_both_versions_are_named() {
    let update = |version, kind| json!({"version": version, "kind": kind, "startTime": "now"});
    let cloud =
        |newest: u32| Vec::from_iter((1..=newest).rev().map(|version| update(version, "update")));
    let imported = |newest| [vec![update(newest + 1, "import")], cloud(newest)].concat();
    let self_managed = |count| vec![update(0, "update"); count];
    for (before, after, way_back) in [
        (cloud(30), imported(30), None),
        (
            cloud(30),
            imported(31),
            Some("pulumi stack export --stack dev --version 31 |"),
        ),
        (cloud(0), imported(1), Some("--version 1 |")),
        (self_managed(2), self_managed(2), None),
        (self_managed(2), self_managed(3), Some(".checkpoint.json")),
    ] {
        let folder = backend(&[("dev", &with_secret())]);
        for (file, updates) in [("history", before), ("later", after)] {
            folder.put(
                file,
                Value::from_iter(updates.into_iter().take(10)).to_string(),
            );
        }
        folder.put("after-import", "cp later history");
        match way_back {
            Some(words) => run(&folder, SCRUB).ends(1, &["may have overwritten", words, ".bak"]),
            None => run(&folder, SCRUB).ends(0, &["1 stack scrubbed"]),
        };
        assert_eq!(folder.only_backup(), with_secret().as_bytes());
    }
}

#[test]
fn with_a_path_only_the_stacks_of_the_projects_there_are_taken() {
    let folder = backend(&[("elsewhere", &with_secret())]);
    for app in ["web", "api"] {
        folder.put(&format!("apps/{app}/Pulumi.yaml"), "runtime: go");
        folder.put(&format!("apps/{app}/src/main.tf"), "locals {}");
        folder.put(
            &format!("apps/{app}/own-list"),
            json!([{"name": app}]).to_string(),
        );
        folder.put(&format!("apps/{app}/stacks/{app}"), with_secret());
    }
    folder.put("apps/sdk/Pulumi.yaml", "language: go");
    let check = |path| run(&folder, &["check", "--json", "--stacks", path]);
    check("apps").ends(1, &["stack 1 of 2: api", "stack 2 of 2: web"]);
    assert_eq!(
        check("apps/web/src").ends(1, &[]).fields(&["path"]),
        ["web"]
    );
    check("bin").ends(2, &["there is none", "leave out the path"]);

    let command = check("apps/web").fields(&["command"]).pop().unwrap();
    assert_eq!(
        command,
        "azbroker state scrub --write --stack=web ./apps/web"
    );
    run(&folder, &Vec::from_iter(command.split(' ').skip(2))).ends(0, &["1 stack scrubbed"]);
    run(&folder, &[SCRUB, &["apps"]].concat()).ends(0, &["1 stack scrubbed, 1 with nothing"]);
    assert_eq!(folder.get("stacks/elsewhere"), with_secret().as_bytes());
}

#[test]
fn a_backend_that_cannot_be_listed_is_never_clean() {
    for args in [&["check", "--stacks"], SCRUB] {
        Folder::new().run(args).ends(2, &["not on PATH"]);
        for (file, content, flags, words) in [
            ("list", "[]", &[][..], "has no stack"),
            ("list", "CANARY", &[], "other than a list"),
            (
                "before-ls",
                "echo 'error: not logged in' >&2; exit 255",
                &[],
                "not logged in",
            ),
            (
                "before-ls",
                "sleep 600",
                &["--timeout", "200ms"],
                "did not end within 200ms",
            ),
        ] {
            let folder = backend(&[]);
            folder.put(file, content);
            assert!(
                !run(&folder, &[args, flags].concat())
                    .ends(2, &[words])
                    .text()
                    .contains("clean")
            );
        }
    }
}

#[test]
fn a_signal_lets_an_import_finish_and_starts_no_other() {
    let folder = backend(&[("a", &with_secret()), ("b", &with_secret())]);
    folder.put(
        "before-import",
        "touch importing; until [ -f go ]; do sleep 0.05; done",
    );
    let child = start(&folder, SCRUB);
    kit::wait_until("the import", || folder.path("importing").exists());
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    folder.put("go", "");
    Run::of(child).ends(2, &["1 stack scrubbed", "interrupted"]);
    assert_eq!(
        [folder.get("stacks/a"), folder.get("stacks/b")],
        [scrubbed().into_bytes(), with_secret().into_bytes()]
    );
    assert_eq!(folder.backups().len(), 1);
}

#[test]
fn a_path_that_does_not_choose_one_project_takes_no_stack() {
    let folder = backend(&[("dev", &with_secret())]);
    for file in ["apps/a/Pulumi.yaml", "apps/b/Pulumi.yaml"] {
        folder.put(file, "runtime: go");
    }
    for (path, words) in [
        ("apps/a/typo", "at apps/a/typo, and there is none"),
        ("bin", "at bin, and there is none"),
        ("azblob://a?sig=CANARY", "there is none"),
        ("apps", "there are 2"),
    ] {
        run(&folder, &["check", "--stack=dev", path]).ends(2, &[words]);
        run(&folder, &["scrub", "--write", "--stack=dev", path]).ends(2, &[words]);
    }
    run(&folder, &["scrub", "--write", "--stack=dev", "-"]).ends(2, &["there is none"]);
    run(&folder, &["check", "--stacks", "apps/a", "bin"]).ends(2, &["there is none"]);
    assert_eq!(folder.get("stacks/dev"), with_secret().as_bytes());
}

#[test]
fn a_stack_whose_providers_were_left_is_not_counted_as_clean() {
    let providers = ["a", "b"].map(|id| provider("azure", id, json!({"clientId": id})));
    let folder = backend(&[("dev", &export(&providers))]);
    run(&folder, SCRUB).ends(
        0,
        &[
            "left 2 settings",
            "0 with nothing to remove, 1 not scrubbed",
        ],
    );
}
