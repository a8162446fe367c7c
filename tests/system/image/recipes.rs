//! The commands in docs/recipes, run by a shell with the variables that each service would set.

use super::podman::*;
use super::site::*;
use super::yaml::{self, text_of, texts_of};
use crate::clients::job::runner::{bash, release_page, run_post, use_action};
use kit::*;

/// A CI machine with Terraform, and a release page from which to download the image's binary.
struct Runner {
    site: Site,
    _release: Server,
}

impl Runner {
    fn start() -> Self {
        let mut site = Site::start();
        let release = release_page(&mut site.machine.sandbox, &scratch("builder/out/azbroker"));
        Self {
            site,
            _release: release,
        }
    }

    fn sandbox(&mut self) -> &mut Sandbox {
        &mut self.site.machine.sandbox
    }

    #[track_caller]
    fn run(&self, script: &str) -> Output {
        let in_project = format!("cd {:?}\n{script}", self.site.project.path());
        bash(&self.site.machine.sandbox, &in_project).success()
    }
}

#[test]
fn github_actions() {
    let workflow = yaml::documents("docs/recipes/github-actions.yml").remove(0);
    assert_eq!(workflow["permissions"]["id-token"], "write");
    let (mut runner, issuer, app) = (Runner::start(), Issuer::github(), Identity::app());
    let steps = workflow["jobs"]["plan"]["steps"].as_array().unwrap();
    let action = concat!("your-org/azbroker@v", env!("CARGO_PKG_VERSION"));
    let at = steps
        .iter()
        .position(|step| step["uses"] == action)
        .unwrap();
    let inputs = steps[at]["with"].as_object().unwrap().iter();
    let inputs = Vec::from_iter(inputs.map(|(name, value)| match text_of(value) {
        "${{ vars.AZURE_CLIENT_ID }}" => (name.as_str(), app.client_id.as_str()),
        "${{ vars.AZURE_TENANT_ID }}" => (name.as_str(), TENANT),
        "${{ vars.AZURE_SUBSCRIPTION_ID }}" => (name.as_str(), SUBSCRIPTION),
        other => (name.as_str(), other),
    }));

    let (signed_in, state) = use_action(runner.sandbox().attach(&issuer), &inputs);
    signed_in.success();
    let scripts = steps[at + 1..].iter().map(|step| text_of(&step["run"]));
    let stdout: String = scripts.map(|script| runner.run(script).stdout).collect();
    runner.site.assert_planned(&stdout, &app);
    run_post(runner.sandbox(), state).success();
    runner.sandbox().assert_nothing_is_left();
}

#[test]
fn azure_pipelines() {
    let steps = yaml::documents("docs/recipes/azure-pipelines.yml")[0]["steps"].take();
    let [_, install, task, plan, stop] = &steps.as_array().unwrap()[..] else {
        panic!("{steps}")
    };
    assert_eq!(task["env"]["SYSTEM_ACCESSTOKEN"], "$(System.AccessToken)");
    let (mut runner, issuer) = (Runner::start(), Issuer::pipelines());

    let installed = runner.run(text_of(&install["bash"]));
    runner.sandbox().attach(&issuer).obey_pipelines(&installed);
    let signed_in = runner.run(&format!(
        "export AZURESUBSCRIPTION_TENANT_ID={TENANT} AZURESUBSCRIPTION_CLIENT_ID={} \
         AZURESUBSCRIPTION_SERVICE_CONNECTION_ID={}\n{}",
        Identity::app().client_id,
        Issuer::SERVICE_CONNECTION,
        text_of(&task["inputs"]["inlineScript"])
    ));
    let later_steps = runner.sandbox().unset("SYSTEM_ACCESSTOKEN");
    later_steps.obey_pipelines(&signed_in);
    let stdout = runner.run(text_of(&plan["bash"])).stdout;
    runner.site.assert_planned(&stdout, &Identity::app());
    runner.run(text_of(&stop["bash"]));
    runner.sandbox().assert_nothing_is_left();
}

#[test]
fn gitlab_ci() {
    let job = yaml::documents("docs/recipes/gitlab-ci.yml")[0]["plan"].take();
    let audience = &job["id_tokens"]["ARM_OIDC_TOKEN"]["aud"];
    let id_token = assertion(3600);
    assert_eq!(*audience, Claims::of(&id_token)["aud"]);
    let mut runner = Runner::start();
    let folder = runner.site.project.path().to_owned();
    runner
        .sandbox()
        .name_client(&Identity::app())
        .set("ARM_OIDC_TOKEN", id_token)
        .set("CI_PROJECT_DIR", folder);

    let lines = [texts_of(&job["before_script"]), texts_of(&job["script"])].concat();
    let stdout = runner.run(&lines.join("\n")).stdout;
    runner.site.assert_planned(&stdout, &Identity::app());
    runner.sandbox().assert_nothing_is_left();
}
