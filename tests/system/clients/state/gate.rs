use kit::rig::*;
use kit::*;

use super::{Recipe, blocks, shell};

const HEADING: &str = "Gate a repository";
const HARMLESS: &str = "provider azurerm { use_msi = true }\n";

fn with_secret() -> String {
    format!("client_secret = {CLIENT_SECRET:?}\n")
}

#[test]
fn the_gate_and_the_ci_recipe_fail_on_a_secret_and_not_on_a_mode() {
    let cloud = Cloud::start();
    let (runner, project) = (Machine::runner(&cloud), Project::empty());
    let workflow = std::fs::read_to_string(in_repository("docs/recipes/state-gate.yml")).unwrap();
    let (_, last_step) = workflow.rsplit_once("- run: ").unwrap();
    project.write("main.tf", HARMLESS);
    for (code, annotation) in [
        (0, "::warning file=main.tf,line=1,"),
        (1, "::error file=prod.tfvars,line=1,"),
    ] {
        let mut recipe = Recipe::new(HEADING, &runner, project.path());
        recipe.next("--fail-on").exits(code);
        recipe.end();
        let log = shell(&runner, project.path(), last_step).exits(code).stdout;
        assert!(log.starts_with(annotation), "{log}");
        assert_no_secrets(&log);
        project.write("prod.tfvars", &with_secret());
    }
}

#[test]
fn the_real_pre_commit_stops_a_staged_secret_and_ignores_one_that_is_not_staged() {
    let cloud = Cloud::start();
    let (runner, hooks, project) = (Machine::runner(&cloud), Project::empty(), Project::empty());
    let git = "git -c user.name=test -c user.email=test@mock.example";
    let definition = in_repository(".pre-commit-hooks.yaml");
    let publish = format!(
        "git init -q; cp {definition:?} .; git add .; {git} commit -qm hooks; git tag v{}",
        env!("CARGO_PKG_VERSION")
    );
    shell(&runner, hooks.path(), &publish).success();
    let config = blocks(HEADING, "yaml").concat().replace(
        "https://github.com/your-org/azbroker",
        hooks.path().to_str().unwrap(),
    );
    project.write(".pre-commit-config.yaml", &config);
    project.write("-main.tf", HARMLESS);
    project.write("outputs.tf", "");
    project.write("prod.tfvars", &with_secret());
    let pre_commit = tools::installed("gate/bin/pre-commit");

    let first =
        format!("git init -q; {pre_commit} install; git add -- .pre* *.tf; {git} commit -qm first");
    shell(&runner, project.path(), &first)
        .success()
        .says(&["azbroker state check", "Passed"]);
    let refused = shell(
        &runner,
        project.path(),
        &format!("git add .; {git} commit -qm second"),
    )
    .exits(1);

    assert_no_secrets(&refused.says(&["prod.tfvars:1: clear-credential"]).stderr);
}

#[test]
fn sarif_is_valid_by_its_schema() {
    let cloud = Cloud::start();
    let (runner, project) = (Machine::runner(&cloud), Project::empty());
    project.write("a b#[é].tfvars", &with_secret());
    project.write(
        "main.tf",
        &format!("{HARMLESS}provider azapi {{ use_cli = true }} # azbroker:accept use_cli"),
    );
    project.write("broken.tf", "{");
    project.write("broken.tfvars", "{");
    project.write("clean.tf", "locals {}");
    let (python, schema) = (
        tools::installed("gate/bin/python"),
        tools::installed("sarif/schema.json"),
    );
    let validate = |report: &str| {
        project.write("report.sarif", report);
        shell(
            &runner,
            project.path(),
            &format!("{python} -m jsonschema --instance report.sarif {schema}"),
        )
    };
    let export = in_repository("tests/fixtures/state/export.json");
    for (paths, code) in [
        (format!(". - {export:?} < {export:?}"), 2),
        ("clean.tf".into(), 0),
    ] {
        let report = shell(
            &runner,
            project.path(),
            &format!("azbroker state check --format sarif {paths}"),
        )
        .exits(code)
        .stdout;
        validate(&report).success();
        validate(&report.replace("\"driver\"", "\"pilot\"")).exits(1);
    }
}

#[test]
fn git_never_stages_a_backup_even_with_the_data_folder_in_the_checkout() {
    let cloud = Cloud::start();
    let (runner, project) = (Machine::runner(&cloud), Project::empty());
    let export = in_repository("tests/fixtures/state/export.json");
    let script = format!(
        "git init -q; echo export.json >.gitignore; cp {export:?} .
         XDG_DATA_HOME=$PWD/data azbroker state scrub --write export.json
         git add -A; git ls-files"
    );
    let staged = shell(&runner, project.path(), &script)
        .success()
        .says(&["backup: "])
        .stdout;
    assert!(!staged.contains("export"), "{staged}");
}
