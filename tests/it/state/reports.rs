//! The formats of the report. The real-client suite validates SARIF against its schema.

use serde_json::json;

use super::support::*;

const PINNED: &str = "provider azurerm { use_msi = true }\n";

#[test]
fn each_finding_takes_one_line_and_each_explanation_comes_once() {
    let folder = Folder::new();
    (0..74).for_each(|number| folder.put(&format!("{number}/main.tf"), PINNED));
    let run = folder.run(&["check"]);
    let text = run.ends(1, &[]).text();
    assert_eq!(
        text.lines()
            .filter(|line| line.contains("main.tf:1: pinned-identity: use_msi"))
            .count(),
        74
    );
    assert_eq!(
        (text.lines().count(), text.matches("It outranks").count()),
        (74 + 6, 1),
        "{text}"
    );
}

#[cfg(unix)]
#[test]
fn the_summary_says_what_was_read_and_what_was_not() {
    let plan = r#"{"format_version":"1.2","terraform_version":"1.15.5","configuration":{}}"#;
    let folder = Folder::of(&[
        ("app/Pulumi.yaml", "name: app\nruntime: nodejs"),
        ("app/Pulumi.dev.yaml", "environment: [team/azure]"),
        ("app/node_modules/a/main.tf", PINNED),
        ("sdk/Pulumi.yaml", "name: sdk\nlanguage: go"),
        ("tf/.terraform/modules/a/main.tf", PINNED),
        ("tf/main.tf", "locals {}"),
        ("tf/plan.json", plan),
        ("tf/prod.tfvars", "a = 1"),
    ]);

    std::os::unix::fs::symlink("tf", folder.path("link")).unwrap();
    insta::assert_snapshot!(folder.run(&["check"]).ends(0, &[]).text());
}

#[test]
fn the_suggested_pipe_names_the_exports_own_stack() {
    for (stack, shown) in [("dev", "dev"), ("a b", "'a b'"), ("a\\n::error", "STACK")] {
        let run = Folder::new().pipe(
            &["check", "-"],
            EXPORT.replace(":prod:", &format!(":{stack}:")).as_bytes(),
        );
        let pipe = format!(
            "`pulumi stack export --stack {shown} | azbroker state scrub - | pulumi stack import --stack {shown}`"
        );
        assert!(run.ends(1, &[]).text().contains(&pipe), "{}", run.text());
    }
}

#[test]
fn json_is_the_same_under_both_flags() {
    let folder = Folder::with("main.tf", MAIN_TF);
    assert_eq!(
        folder.run(&["check", "--json"]).json(),
        folder.run(&["check", "--format", "json"]).json()
    );
    folder
        .run(&["check", "--json", "--format", "sarif"])
        .ends(2, &["--json"]);
}

#[test]
fn github_gets_one_annotation_for_each_finding_at_the_gates_level() {
    let folder = Folder::of(&[
        ("in/main.tf", MAIN_TF),
        ("a.tfvars", "use_msi = true"),
        ("broken.tf", "{"),
    ]);
    let run = folder.run(&[
        "check",
        "--format",
        "github",
        "--fail-on",
        "clear-credential",
    ]);
    let commands = run
        .ends(2, &[])
        .text()
        .lines()
        .filter_map(|line| line.strip_prefix("::")?.split("::").next());
    assert_eq!(
        Vec::from_iter(commands),
        [
            "error file=broken.tf,title=azbroker unreadable",
            "error file=in/main.tf,line=4,title=azbroker clear-credential",
            "warning file=in/main.tf,line=13,title=azbroker external-credential",
            "warning file=in/main.tf,line=14,title=azbroker pinned-endpoint",
            "warning file=in/main.tf,line=18,title=azbroker pinned-identity",
            "notice file=a.tfvars,line=1,title=azbroker info",
        ]
    );
}

#[cfg(unix)]
#[test]
fn a_name_cannot_become_a_workflow_command_or_a_link() {
    let name = "::add-mask::a,line=9 %0A.tf";
    let folder = Folder::with(
        name,
        r#"provider azurerm {
        alias = "a\n::error::[b](c){0}%0A##[group]"
        use_msi = true
    }"#,
    );
    let report = |format| folder.run(&["check", "--format", format, name]);
    assert!(
        report("text")
            .text()
            .lines()
            .all(|line| !line.trim_start().starts_with("::") && !line.contains("##"))
    );

    let github = report("github");
    let commands = Vec::from_iter(github.text().lines().filter(|line| line.starts_with("::")));
    assert_eq!(commands.len(), 1);
    assert!(
        commands[0].starts_with("::error file=%3A%3Aadd-mask%3A%3Aa%2Cline=9 %250A.tf,line=3,"),
        "{commands:?}"
    );
    assert!(!commands[0].contains("%0A") && !commands[0].contains("##"));

    let result = &report("sarif").json()["runs"][0]["results"][0];
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "%3A%3Aadd-mask%3A%3Aa%2Cline%3D9%20%250A.tf"
    );
    assert!(
        result["message"]["text"]
            .as_str()
            .unwrap()
            .contains(r"\[b\](c){{0}}")
    );
}

#[test]
fn sarif_has_the_findings_the_accepted_ones_and_the_errors() {
    let accepted = "provider azapi { use_cli = true } # azbroker:accept use_cli";
    let folder = Folder::of(&[
        ("in/main.tf", &format!("{PINNED}{accepted}")),
        ("broken.tf", "{"),
    ]);
    let run = &folder
        .run(&["check", "--format", "sarif"])
        .ends(2, &[])
        .json()["runs"][0];
    let row = |result: &serde_json::Value| {
        let place = &result["locations"][0]["physicalLocation"];
        json!([
            result["ruleId"],
            result["level"],
            place["artifactLocation"]["uri"],
            place["region"]["startLine"],
            result["suppressions"]
        ])
    };
    assert_eq!(
        Vec::from_iter(run["results"].as_array().unwrap().iter().map(row)),
        [
            json!(["pinned-identity", "error", "in/main.tf", 1, []]),
            json!(["pinned-identity", "note", "in/main.tf", 2, [{"kind": "inSource"}]])
        ]
    );
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    assert!(
        run["invocations"][0]["toolExecutionNotifications"][0]
            .to_string()
            .contains("broken.tf")
    );
}
