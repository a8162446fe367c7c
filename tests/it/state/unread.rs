//! A file that could hold a credential and was not read never passes, unless the user accepts it.

use super::support::*;

const LOADS_ITS_TEXT: &str = "generate \"p\" {\n path = \"p.tf\"\n contents = file(\"CANARY\")\n}";

#[test]
fn it_makes_the_exit_code_2_until_it_is_accepted_by_name() {
    let broken_contents =
        "generate \"p\" {\n path = \"p.tf\"\n contents = \"provider CANARY {\"\n}";
    for (name, bytes) in [
        ("prod.tfvars", &b"client_secret = \"CANARY"[..]),
        ("prod.tfbackend", b"\xFFCANARY"),
        ("prod.conf", b"access_key = \"CANARY"),
        (
            "backend.azurerm",
            b"terraform {\n backend \"azurerm\" {\n CANARY",
        ),
        ("a.tf.json", b"{\"CANARY\""),
        ("env.hcl", b"locals {CANARY"),
        ("terragrunt.hcl", b"inputs = {CANARY"),
        ("terragrunt.hcl", LOADS_ITS_TEXT.as_bytes()),
        ("terragrunt.hcl", broken_contents.as_bytes()),
        ("Pulumi.dev.json", b"{\"config\":{\"CANARY"),
        ("Main.yaml", b"resources: [CANARY"),
        ("terraform.tfstate", ENCRYPTED_STATE.as_bytes()),
        ("encrypted plan", ENCRYPTED_STATE.as_bytes()),
        (
            "terraform.tfstate.backup",
            br#"{"version":5,"lineage":"l","resources":[]}"#,
        ),
        ("damaged plan", &damaged_plan()),
        (".pulumi/history/a/b/b-1.history.json", b"{\"kind\""),
        (".pulumi/stacks/a/b.json.bak", &EXPORT.as_bytes()[..900]),
    ] {
        let folder = Folder::with(name, bytes);
        folder.put("ok.tf", "locals {}");
        let said = [name.rsplit('/').next().unwrap(), "--accept-unread "];
        for args in [
            &["check", "--fail-on", "clear-credential"][..],
            &["check", "--accept-unread", "ok.tf"],
            &["check", "--skip-unknown", name],
        ] {
            let run = folder.run(args);
            assert!(
                run.ends(2, &said)
                    .text()
                    .ends_with("; 1 could not be read\n"),
                "{name}"
            );
        }
        let accepted = folder.run(&["check", "--fail-on", "info", "--accept-unread", name]);
        assert!(
            accepted
                .ends(0, &[])
                .text()
                .ends_with("; 1 accepted unread\n"),
            "{name}"
        );
        let report = folder
            .run(&["check", "--json", "--accept-unread", name])
            .json();
        assert_eq!(report["accepted"][0]["key"], "unread");
    }
}

#[test]
fn accepting_a_file_that_can_be_read_hides_nothing() {
    let run =
        Folder::with("main.tf", MAIN_TF).run(&["check", "--json", "--accept-unread", "main.tf"]);
    assert_eq!(run.ends(1, &[]).fields(&["key"]).len(), 4);
}

#[test]
fn a_comment_accepts_the_text_of_one_generate_block() {
    let text = LOADS_ITS_TEXT.replace(" contents", " # azbroker:accept unread\n contents");
    Folder::with("root.hcl", &text).run(&["check"]).ends(0, &[]);
    let both = format!("{text}\n{}", LOADS_ITS_TEXT.replace("\"p\"", "\"q\""));
    Folder::with("root.hcl", both)
        .run(&["check"])
        .ends(2, &["generate q at line 8"]);
}

#[test]
fn scrub_fails_on_it_too_and_still_scrubs_the_rest() {
    for (name, text) in [
        ("terraform.tfstate", ENCRYPTED_STATE),
        ("root.hcl", LOADS_ITS_TEXT),
    ] {
        let folder = Folder::of(&[(name, text), ("s.json", EXPORT)]);
        folder.run(&["scrub", "--write", "."]).ends(2, &[name]);
        assert_eq!(folder.get("s.json"), SCRUBBED.as_bytes());
        folder
            .run(&["scrub", "--write", ".", "--accept-unread", name])
            .ends(0, &[]);
        folder
            .run(&["scrub", name, "--accept-unread", name])
            .ends(2, &[name]);
    }
}

#[test]
fn another_programs_file_that_only_resembles_ours_is_listed_and_passes() {
    for (name, text) in [
        (
            "create-backend.sh",
            "#!/bin/sh\ncontainer_name=state\naz storage container create -n \"$container_name\"",
        ),
        ("backend.md", "# State\n\nSet `container_name = \"state\"`."),
        (
            "backend.tf.tmpl",
            "terraform {\n backend \"azurerm\" {\n key = ${key}\n }\n}",
        ),
        ("s3.cfg", "[default]\naccess_key=\"CANARY\""),
        ("policy.hcl", "\"path\" \"a\" {}"),
    ] {
        let run = Folder::of(&[(name, text), ("ok.tf", "locals {}")]).run(&["check", "--json"]);
        let skipped = &run.ends(0, &[]).json()["skipped"][0];
        assert!(skipped["path"].as_str().unwrap().ends_with(name), "{name}");
    }
}
