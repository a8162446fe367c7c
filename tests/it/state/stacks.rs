//! `--stacks`, with a script in the place of `pulumi`, for the faults that the real one cannot be made to have.

use std::os::unix::fs::MetadataExt;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::support::*;

const BACKUPS: &str = ".local/share/azbroker/backups";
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
    let [backup] = &folder.list(BACKUPS, "")[..] else {
        panic!("not one backup")
    };
    let backup = format!("{BACKUPS}/{backup}");
    assert_eq!(folder.get(&backup), with_secret().as_bytes());
    assert_eq!(
        [BACKUPS, &backup].map(|path| folder.path(path).metadata().unwrap().mode() & 0o777),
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
        assert!(!folder.path(BACKUPS).exists() || folder.list(BACKUPS, "").is_empty());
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
        assert_eq!(
            (
                folder.list(BACKUPS, "").len(),
                folder.list(BACKUPS, ".bak").len()
            ),
            (1, 1)
        );
    }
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
    assert_eq!(folder.list(BACKUPS, "").len(), 1);
}
