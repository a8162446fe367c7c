//! `exec --containers` around Compose.

use std::process::Command;

use super::desk::*;
use super::tools::{sdk_clients, with_a_second_tenant, with_clients, writable};
use kit::rig::*;
use kit::*;

/// A service that runs `script`, with further keys. Its image is there already, so `build` builds nothing.
pub fn service(script: &str, keys: Value) -> Value {
    let volumes = Vec::from_iter(machines_folders().iter().map(|it| format!("{it}:{it}:ro")));
    let command = ["sh", "-ec", &script.replace('$', "$$")];
    let mut service = json!({"image": BASE_IMAGE, "command": command, "volumes": volumes});
    service
        .as_object_mut()
        .unwrap()
        .extend(keys.as_object().unwrap().clone());
    service
}

/// Writes a project into the desk's folder, and returns its name.
pub fn project(desk: &Desk, services: Value) -> String {
    let name = unique("shop");
    desk.0.write(
        "compose.yaml",
        json!({"name": name, "services": services}).to_string(),
    );
    name
}

fn up(desk: &Desk, flags: &[&str]) -> Command {
    desk.exec(flags, ["docker", "compose", "up", "--no-log-prefix"])
}

fn started(command: &mut Command, count: usize) -> Process {
    let mut up = Process::spawn(command);
    wait_for_client(&mut up, "the services", |up| {
        up.stdout().matches("is up").count() >= count
    });
    up
}

#[track_caller]
fn assert_down_is_clean(desk: &Desk, name: &str) {
    let down = desk.run(["docker", "compose", "down"]).success();
    assert!(!down.stderr.to_lowercase().contains("warn"), "{down:?}");
    for list in ["container ls --all", "network ls", "volume ls"] {
        let filter = format!("--filter=label=com.docker.compose.project={name}");
        let words = ["docker"]
            .into_iter()
            .chain(list.split(' '))
            .chain(["--quiet", &filter]);
        assert_eq!(desk.ok(words), "");
    }
}

#[test]
fn two_projects_have_their_own_identities_and_other_containers_none() {
    let served = format!("{AZ_TOKEN} >/token; echo is up; {SLEEP}");
    let runs = [
        ("admin", Identity::other_person()),
        ("deploy", Identity::app()),
    ]
    .map(|(profile, identity)| {
        let (desk, mocks) = desk();
        let name = project(
            &desk,
            json!({
                "api": service(&served, json!({"build": "."})),
                "db": service(&format!("echo is up; {SLEEP}"), json!({})),
            }),
        );
        let up = Process::spawn(&mut up(&desk, &["--containers", "-p", profile]));
        (desk, mocks, name, up, identity)
    });
    let runs = runs.map(|mut run| {
        wait_for_client(&mut run.3, "the services", |up| {
            up.stdout().matches("is up").count() == 2
        });
        run
    });
    for (desk, _mocks, name, mut up, identity) in runs {
        let (api, db) = (format!("{name}-api-1"), format!("{name}-db-1"));
        for script in ["cat /token", AZ_TOKEN] {
            desk.inside("docker", &api, script)
                .claims()
                .assert_is(&identity);
        }
        desk.assert_is_left_alone("docker", &db);
        let format = "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        let address = desk.ok(["docker", "inspect", format, &api]);
        let knock =
            format!("curl -v -H Metadata:true http://{address}:16925{TOKEN_PATH}?resource={VAULT}");
        desk.inside("docker", &db, &knock)
            .exits(7)
            .says(&["refused"]);

        up.kill();
        desk.assert_is_left_alone("docker", &api);
        assert_down_is_clean(&desk, &name);
    }
}

#[test]
fn a_named_service_keeps_its_files_and_loses_its_secret_and_is_not_recreated() {
    let (desk, _mocks) = desk();
    let script = format!(
        r#"{AZ_TOKEN}; echo "$GREETING ${{AZURE_CLIENT_SECRET:-unset}} $ARM_SUBSCRIPTION_ID""#
    );
    let dotenv =
        format!("AZURE_CLIENT_SECRET={CLIENT_SECRET}\nARM_SUBSCRIPTION_ID={SECOND_SUBSCRIPTION}");
    desk.0.write(".env", dotenv);
    let own = json!({"ARM_SUBSCRIPTION_ID": "${ARM_SUBSCRIPTION_ID}"});
    let name = project(
        &desk,
        json!({
            "job": service(&script, json!({"environment": own, "env_file": ".env", "network_mode": "none"})),
            "built": service("env | grep -c IDENTITY_ || true", json!({"build": ".", "environment": ["IDENTITY_HEADER", "IDENTITY_ENDPOINT"], "network_mode": "none"})),
        }),
    );
    let added = json!({"services": {"job": {"environment": {"GREETING": "hello"}}}});
    desk.0.write("compose.override.yaml", added.to_string());
    let below = desk.0.write("src/file", "");
    let ids = [(); 2].map(|()| {
        let mut up = up(&desk, &["--containers=job"]);
        let output = complete(up.current_dir(below.parent().unwrap()))
            .success()
            .says(&["AZURE_CLIENT_SECRET"]);
        assert_mentions(
            &output.stdout,
            &[&format!("hello unset {SECOND_SUBSCRIPTION}"), "\n0\n"],
        );
        assert!(
            output
                .stdout
                .lines()
                .filter_map(Claims::parse)
                .any(|it| it.is(&Identity::person()))
        );
        desk.ok(["docker", "compose", "ps", "--all", "--quiet"])
    });
    assert_eq!(ids[0], ids[1]);
    assert_down_is_clean(&desk, &name);
}

#[test]
fn a_service_that_restarts_itself_is_served_each_time() {
    let (desk, _mocks) = desk();
    let script = format!("{AZ_TOKEN} >>/tokens; [ $(wc -l </tokens) = 2 ]; echo is up; {SLEEP}");
    let keys = json!({"build": ".", "restart": "on-failure:1", "network_mode": "none"});
    let name = project(&desk, json!({"api": service(&script, keys)}));
    let _up = started(&mut up(&desk, &["--containers"]), 1);
    let tokens = desk
        .inside("docker", &format!("{name}-api-1"), "cat /tokens")
        .stdout;
    assert_eq!(
        tokens
            .lines()
            .filter(|it| Claims::of(it).is(&Identity::person()))
            .count(),
        2
    );
    assert_down_is_clean(&desk, &name);
}

/// Points Compose at podman, for as long as the result lives.
fn use_podman(desk: &mut Desk) -> Process {
    let socket = desk.0.path("podman.sock");
    let host = format!("unix://{}", socket.display());
    let service =
        Process::spawn(&mut desk.command(["podman", "system", "service", "--time=0", &host]));
    wait_until("podman's service", || socket.exists());
    desk.0.set("DOCKER_HOST", host);
    service
}

#[test]
fn the_sdks_and_terraform_get_the_runs_identity_on_both_engines() {
    let cloud = Cloud::start();
    let Machine {
        sandbox, identity, ..
    } = Machine::laptop(&cloud);
    let (mut desk, module) = (Desk::new(sandbox), with_a_second_tenant());
    for engine in ENGINES {
        let _podman = (engine == "podman").then(|| use_podman(&mut desk));
        let gateway = desk.gateway(engine, &cloud);
        let client = |command: Words| {
            let mut options = [
                with_clients(&desk, desk.terraforms_variables()),
                vec![writable(module.path())],
            ]
            .concat();
            options.extend(mounting(machines_folders()));
            let all = |flag| Vec::from_iter(options.iter().filter_map(|it| it.strip_prefix(flag)));
            json!({
                "image": BASE_IMAGE,
                "build": ".",
                "command": Vec::from_iter(never_asking_imds(command).iter().map(|it| it.replace('$', "$$"))),
                "volumes": all("--volume="),
                "environment": all("--env="),
                "network_mode": "none",
            })
        };
        let [python, node] = sdk_clients().map(client);
        let mut terraform = client(module.terraform(["plan"]));
        terraform["network_mode"] = format!("container:{gateway}").into();
        project(
            &desk,
            json!({"python": python, "node": node, "terraform": terraform}),
        );

        let output = complete(&mut up(&desk, &["--containers"])).success();
        let tokens = output.stdout.lines().filter_map(Claims::parse);
        assert_eq!(
            tokens.filter(|it| it.is(&identity)).count(),
            2,
            "{output:?}"
        );
        cloud.assert_arm_called_only_by(&identity);
        assert_called_only_by(&cloud.graph, &identity.in_tenant(OTHER_TENANT));
        desk.ok(["docker", "compose", "down"]);
        desk.ok([engine, "stop", &gateway]);
    }
}
