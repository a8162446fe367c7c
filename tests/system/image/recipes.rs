//! The commands in docs/recipes, run by a shell with the variables that each service would set.

use std::process::Command;

use super::podman::*;
use super::site::*;
use super::yaml::{self, shipped, text_of, texts_of};
use kit::rig::CLIENT_PATIENCE;
use kit::*;

/// A CI machine with Terraform, and a release page from which to download the image's binary.
struct Runner {
    site: Site,
    _release: Server,
}

impl Runner {
    fn start() -> Self {
        let mut site = Site::start();
        let sandbox = &mut site.machine.sandbox;
        let dist = sandbox.path("dist");
        let script = r#""$0" "$(uname -m)-unknown-linux-gnu" "$1" "$2"
            cd "$2" && sha256sum azbroker-* >SHA256SUMS"#;
        let mut package = Command::new("sh");
        package
            .args(["-ec", script])
            .arg(shipped(".github/package"));
        package.arg(scratch("builder/out/azbroker")).arg(&dist);
        Process::spawn(&mut package).wait().success();
        let release = Server::http(move |request| {
            let file = std::fs::read(dist.join(request.path.trim_start_matches('/')));
            file.map_or_else(|_| Reply::new(404, ""), |bytes| Reply::new(200, bytes))
        });
        let path = sandbox.var("PATH") + ":/usr/bin:/bin";
        sandbox.set("RELEASE", release.url()).set("PATH", path);
        Self {
            site,
            _release: release,
        }
    }

    fn sandbox(&mut self) -> &mut Sandbox {
        &mut self.site.machine.sandbox
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        let mut shell = self.site.machine.sandbox.program("bash");
        shell
            .args(["-ec", script])
            .current_dir(self.site.project.path());
        let output = Process::spawn(&mut shell).wait_within(CLIENT_PATIENCE);
        output.success().stdout
    }

    fn prepend_path(&mut self, folder: &str) {
        let path = format!("{}:{}", folder.trim(), self.sandbox().var("PATH"));
        self.sandbox().set("PATH", path);
    }
}

#[test]
fn github_actions() {
    let workflow = yaml::documents("docs/recipes/github-actions.yml").remove(0);
    assert_eq!(workflow["permissions"]["id-token"], "write");
    let (mut runner, issuer) = (Runner::start(), Issuer::github());
    let added_to_path = runner.sandbox().write("github-path", "");
    runner
        .sandbox()
        .attach(&issuer)
        .name_client(&Identity::app())
        .set("GITHUB_PATH", &added_to_path);

    let steps = workflow["jobs"]["plan"]["steps"].as_array().unwrap();
    let mut scripts = steps.iter().filter_map(|step| step["run"].as_str());
    runner.run(scripts.next().unwrap());
    runner.prepend_path(&std::fs::read_to_string(added_to_path).unwrap());
    let stdout: String = scripts.map(|script| runner.run(script)).collect();
    runner.site.assert_planned(&stdout, &Identity::app());
}

#[test]
fn azure_pipelines() {
    let steps = yaml::documents("docs/recipes/azure-pipelines.yml")[0]["steps"].take();
    let (install, task) = (&steps[1], &steps[2]);
    assert_eq!(task["env"]["SYSTEM_ACCESSTOKEN"], "$(System.AccessToken)");
    let (mut runner, issuer) = (Runner::start(), Issuer::pipelines());

    let stdout = runner.run(text_of(&install["bash"]));
    runner.prepend_path(stdout.split_once("##vso[task.prependpath]").unwrap().1);
    runner
        .sandbox()
        .attach(&issuer)
        .set("AZURESUBSCRIPTION_TENANT_ID", TENANT)
        .set("AZURESUBSCRIPTION_CLIENT_ID", Identity::app().client_id)
        .set(
            "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
            Issuer::SERVICE_CONNECTION,
        );
    let stdout = runner.run(text_of(&task["inputs"]["inlineScript"]));
    runner.site.assert_planned(&stdout, &Identity::app());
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
    let stdout = runner.run(&lines.join("\n"));
    runner.site.assert_planned(&stdout, &Identity::app());
}

#[test]
fn a_dev_container_plans_as_the_person_on_the_host() {
    let read = |name| std::fs::read_to_string(shipped("docs/recipes").join(name)).unwrap();
    let recipe: Value = serde_json::from_str(&read("devcontainer.json")).unwrap();
    let settings = read("devcontainer-host.toml")
        .replace("172.17.0.1", BRIDGE_ADDRESS)
        .replace("00000000-0000-0000-0000-000000000000", SUBSCRIPTION);
    let mut host = Runner::start();
    host.prepend_path(scratch("builder/out").to_str().unwrap());
    let sandbox = host.sandbox();
    sandbox
        .unset("AZBROKER_LISTEN")
        .unset("ARM_SUBSCRIPTION_ID");
    sandbox.write("home/.config/azbroker/config.toml", settings);
    sandbox.write("home/.config/azbroker/key", [PLANTED; 5].concat());
    let for_linux = sandbox.path("home/.config/azbroker/azbroker-linux");
    std::fs::copy(scratch("builder/out/azbroker"), for_linux).unwrap();
    let _az = sandbox.signed_in_az();
    let _daemon = Serve::start(sandbox.program("azbroker").arg("serve"));
    let home = sandbox.var("HOME");

    host.run(text_of(&recipe["initializeCommand"]));
    let resolve = |flag: &str| {
        flag.replace("${localEnv:HOME}", &home)
            .replace("host-gateway", BRIDGE_ADDRESS)
            // The job's /usr is this machine's.
            .replace("/usr/local/bin", "/stand-in")
    };
    let flags: Vec<_> = texts_of(&recipe["runArgs"])
        .into_iter()
        .map(resolve)
        .collect();
    let flags: Vec<_> = flags
        .iter()
        .map(String::as_str)
        .chain(["--network=host"])
        .collect();
    let site = &host.site;
    site.create_job(
        &site.for_job(),
        &flags,
        "PATH=/stand-in:$PATH terraform plan",
    );

    site.assert_planned(&run_job().success().stdout, &Identity::person());
}
