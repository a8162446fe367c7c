//! `attach`, for containers that are running already.

use super::compose::{project, service};
use super::desk::*;
use super::tools::with_clients;
use kit::rig::*;
use kit::*;

#[test]
fn after_up_d_a_service_is_served_while_attach_runs_and_only_as_its_own_identity() {
    let (desk, _mocks) = desk();
    let keys = json!({"build": ".", "read_only": true, "network_mode": "none"});
    let api = project(&desk, json!({"api": service(SLEEP, keys)})) + "-api-1";
    let up = ["docker", "compose", "up", "-d"];
    complete(&mut desk.exec(&["--containers", "-p", "admin"], up))
        .success()
        .says(&["azbroker attach"]);
    desk.assert_is_left_alone("docker", &api);
    desk.inside("docker", &api, AZ_TOKEN)
        .exits(1)
        .says(&["azbroker attach"]);
    desk.run(["azbroker", "attach", &api])
        .exits(1)
        .says(&["another identity"]);

    let limited = [
        "azbroker",
        "attach",
        "-p",
        "admin",
        "--allow-resources",
        VAULT,
        &api,
    ];
    desk.run(limited).exits(1).says(&["limits"]);

    let attach = desk.attach(&["-p", "admin", &api]);
    desk.inside("docker", &api, AZ_TOKEN)
        .claims()
        .assert_is(&Identity::other_person());
    attach.signal(libc::SIGINT);
    attach.wait().success();
    desk.assert_is_left_alone("docker", &api);
    desk.ok(["docker", "compose", "down"]);
}

#[test]
fn a_container_that_knows_nothing_of_us_gets_az() {
    let (desk, _mocks) = desk();
    for engine in ENGINES {
        let name = desk.sleeper(engine, &["--user=4321"]);
        let attach = desk.attach(&["--engine", engine, "-p", "admin", &name]);
        assert_mentions(&attach.stderr(), &["only `az`"]);
        desk.inside(engine, &name, AZ_TOKEN)
            .claims()
            .assert_is(&Identity::other_person());
        desk.ok([engine, "stop", &name]);
    }
    let read_only = desk.sleeper("docker", &["--read-only"]);
    desk.run(["azbroker", "attach", &read_only])
        .exits(1)
        .says(&["read-only", "--containers"]);
    desk.run(["azbroker", "attach", "no-such"])
        .exits(1)
        .says(&["no-such", "docker ps"]);
}

#[test]
fn the_recipes_dev_container_plans_as_the_person_on_the_host() {
    let cloud = Cloud::start();
    let Machine {
        sandbox, identity, ..
    } = Machine::laptop(&cloud);
    let desk = Desk::new(sandbox);
    let (folder, project) = (unique("app"), Project::reading_a_group(""));
    let recipe = std::fs::read(in_repository("docs/recipes/devcontainer.json")).unwrap();
    let mut recipe: Value = serde_json::from_slice(&recipe).unwrap();
    // The image and the features would come from a registry.
    recipe["image"] = BASE_IMAGE.into();
    recipe["userEnvProbe"] = "none".into();
    recipe.as_object_mut().unwrap().remove("features");
    let mut options = [
        mounting(machines_folders()),
        with_clients(&desk, desk.terraforms_variables()),
    ]
    .concat();
    options.push(format!("--volume={0}:{0}", project.path().display()));
    options.push(format!(
        "--network=container:{}",
        desk.gateway("docker", &cloud)
    ));
    recipe["runArgs"]
        .as_array_mut()
        .unwrap()
        .extend(options.into_iter().map(Value::from));
    desk.0
        .write(&format!("{folder}/.devcontainer.json"), recipe.to_string());
    // With a fresh manifest in its cache, the CLI fetches none.
    let manifest = r#"{"disallowedFeatures": [], "featureAdvisories": []}"#;
    desk.0
        .write("tmp/devcontainercli-root/control-manifest.json", manifest);
    let cli = tools::installed("../reach/devcontainer/node_modules/.bin/devcontainer");
    let dev = |subcommand| words([&*cli, subcommand, "--workspace-folder", &folder]);

    desk.ok(dev("up"));
    let _attach = desk.attach(&[&format!("{folder}-dev")]);
    assert_mentions(
        &desk.ok([dev("exec"), project.terraform(["plan"])].concat()),
        &[EXISTING_GROUP],
    );
    cloud.assert_arm_called_only_by(&identity);
    let (python, program) = (
        tools::installed("python/bin/python"),
        tools::program("get_token.py"),
    );
    let sdk = words([
        &*python,
        &program,
        "default",
        "sync",
        "https://vault.azure.net/.default",
    ]);
    desk.run([dev("exec"), never_asking_imds(sdk)].concat())
        .claims()
        .assert_is(&identity);
}
