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
        (
            "backend.azurerm",
            b"provider \"azurerm\" {}\nterraform {\n backend \"azurerm\" {\n CANARY",
        ),
        ("prod.conf", b"region = 1\naccess_key = \"CANARY"),
        ("prod.conf", b"<<<<<<< HEAD\naccess_key = \"CANARY\""),
        ("env.hcl", b"client_secret = CANARY\""),
        ("prod.tfstate", br#"{"data":"ENC[CANARY]","sops":{}}"#),
        ("prod.tfstate", br#"{"sealed":"CANARY"}"#),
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

#[test]
fn a_comment_does_not_change_the_verdict() {
    let long = "# prod\n".repeat(4000);
    for comment in ["# prod\r\n", "// prod\n\n", "/* a\n b */ ", &long] {
        for (name, text) in [
            (
                "prod.conf",
                "storage_account_name = \"a\"\naccess_key = \"CANARY",
            ),
            (
                "backend.azurerm",
                "terraform {\n backend \"azurerm\" {\n CANARY",
            ),
            ("env.hcl", "client_secret = \"CANARY"),
        ] {
            let folder = Folder::with(name, format!("{comment}{text}"));
            folder.run(&["check"]).ends(2, &[name, "not valid HCL"]);
        }
    }
}

#[test]
fn a_heredoc_that_takes_whole_blocks_or_arguments_from_an_expression_is_unread() {
    for (body, code, found) in [
        ("${file(\"p.txt\")}", 2, 0),
        ("# providers\n${local.p}", 2, 0),
        ("terraform {\n ${local.p}\n}", 2, 0),
        ("provider azurerm {\n ${local.p}\n use_msi = true\n}", 2, 1),
        ("provider aws {\n ${local.p}\n}", 0, 0),
        ("provider azurerm {\n tenant_id = ${local.p}\n}", 0, 0),
    ] {
        let text = format!("generate p {{\n path = \"p.tf\"\n contents = <<E\n{body}\nE\n}}");
        let run = Folder::with("root.hcl", text).run(&["check", "--json"]);
        assert_eq!(
            (run.code, run.fields(&["key"]).len()),
            (code, found),
            "{body}"
        );
    }
}

#[test]
fn a_plan_that_is_no_zip_and_a_state_under_sops_are_named_for_what_they_are() {
    let folder = Folder::with("prod.tfplan", b"\0\xFFCANARY");
    folder.put("prod.tfstate", r#"{"data":"ENC[CANARY]","sops":{}}"#);
    let run = folder.run(&["check"]);
    run.ends(
        2,
        &[
            "not a zip archive",
            "plan -out",
            "it is encrypted",
            "sops decrypt",
        ],
    );
    assert!(!run.stderr.contains("UTF-8"), "{}", run.stderr);
}
