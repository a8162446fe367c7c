//! A CI machine, and the page from which it downloads a release.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use kit::rig::*;
use kit::*;

pub const AZ_TOKEN: &str = "az account get-access-token --query accessToken -o tsv";

/// What the Action's `main` has saved for its `post`.
pub type State = BTreeMap<String, String>;

/// Serves a release of `binary` at every path. Its files are in the sandbox's `dist`.
pub fn release_page(sandbox: &mut Sandbox, binary: &Path) -> Server {
    let dist = sandbox.path("dist");
    let ours = format!(
        "{}-unknown-linux-gnu={}",
        std::env::consts::ARCH,
        binary.display()
    );
    let mut build = Command::new(tools::installed("conda/bin/python"));
    build.arg(in_repository(".github/release/build.py"));
    finish(build.arg(&dist).arg(ours)).success();
    let page = Server::http(move |request| {
        let file = std::fs::read(dist.join(request.path.rsplit('/').next().unwrap()));
        file.map_or_else(|_| Reply::new(404, ""), |bytes| Reply::new(200, bytes))
    });
    let (path, temp) = (sandbox.var("PATH") + ":/usr/bin:/bin", sandbox.path("tmp"));
    sandbox
        .set("PATH", path)
        .set("RUNNER_TEMP", temp)
        .set("RELEASE", page.url())
        .set("GITHUB_SERVER_URL", page.url())
        .set("GITHUB_ACTION_REPOSITORY", "your-org/azbroker");
    page
}

/// Runs a step's script in the sandbox's folder.
pub fn bash(sandbox: &Sandbox, script: &str) -> Output {
    let mut shell = sandbox.program("/bin/bash");
    Process::spawn(shell.args(["-eo", "pipefail", "-c", script])).wait_within(CLIENT_PATIENCE)
}

pub fn quoted(command: Words) -> String {
    Vec::from_iter(command.iter().map(|word| format!("'{word}'"))).join(" ")
}

/// Runs the Action's `main`, with the defaults that action.yml gives.
pub fn use_action(sandbox: &mut Sandbox, inputs: &[(&str, &str)]) -> (Output, State) {
    let declared = manifest()["inputs"].take();
    assert!(inputs.iter().all(|(name, _)| declared[name].is_object()));
    let variable = |(name, input): (&String, &Value)| {
        let given = inputs.iter().find(|(given, _)| given == name);
        let value = given.map(|(_, value)| *value).or(input["default"].as_str());
        (
            format!("INPUT_{}", name.to_uppercase()),
            value.unwrap_or("").into(),
        )
    };
    let variables = declared.as_object().unwrap().iter().map(variable);
    run_entry(sandbox, "main", variables.collect())
}

pub fn run_post(sandbox: &mut Sandbox, state: State) -> Output {
    let variable = |(name, value)| (format!("STATE_{name}"), value);
    run_entry(sandbox, "post", state.into_iter().map(variable).collect()).0
}

fn manifest() -> Value {
    crate::image::yaml::documents("action.yml").remove(0)
}

fn run_entry(sandbox: &mut Sandbox, entry: &str, variables: State) -> (Output, State) {
    let script = in_repository(manifest()["runs"][entry].as_str().unwrap());
    sandbox.github_step(|step| {
        let mut node = step.program(tools::installed("conda/bin/node"));
        finish(node.arg(script).envs(variables))
    })
}
