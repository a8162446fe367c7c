//! Real clients, each as the first thing that its container does.

use super::desk::*;
use kit::rig::*;
use kit::*;

const SCOPE: &str = "https://vault.azure.net/.default";

/// The options that give a container the clients, the desk's files and `variables`.
pub fn with_clients(desk: &Desk, variables: Words) -> Words {
    let shared = [
        tools::installed(""),
        tools::program(""),
        desk.0.root().display().to_string(),
    ];
    let shared = shared.map(|folder| folder.trim_end_matches('/').to_owned());
    let modules = format!("NODE_PATH={}", tools::installed("node/node_modules"));
    let variables = (variables.iter().chain([&modules])).map(|pair| format!("--env={pair}"));
    mounting(shared.into())
        .into_iter()
        .chain(variables)
        .collect()
}

pub fn writable(folder: &std::path::Path) -> String {
    format!("--volume={0}:{0}", folder.display())
}

#[track_caller]
fn run_client(
    desk: &Desk,
    flags: &[&str],
    engine: &str,
    options: &Words,
    client: &Words,
) -> Output {
    let options = Vec::from_iter(options.iter().map(String::as_str).chain(["--rm"]));
    let run = [
        container(engine, &options, r#"exec "$0" "$@""#),
        never_asking_imds(client.clone()),
    ];
    complete(&mut desk.exec(&[&["--containers"], flags].concat(), run.concat())).success()
}

/// Python's SDK and JavaScript's, each of which prints a token.
pub fn sdk_clients() -> [Words; 2] {
    let (python, node) = (
        tools::installed("python/bin/python"),
        tools::installed("conda/bin/node"),
    );
    [
        words([
            &*python,
            &tools::program("get_token.py"),
            "default",
            "sync",
            SCOPE,
        ]),
        words([&*node, &tools::program("get_token.cjs"), "default", SCOPE]),
    ]
}

/// A module that reads ARM at home, and Graph in the other tenant.
pub fn with_a_second_tenant() -> Project {
    let project = Project::reading_a_group("");
    project.read_domains();
    project.write(
        "other.tf",
        &format!("provider \"azuread\" {{\n  tenant_id = {OTHER_TENANT:?}\n}}\n"),
    );
    project
}

#[test]
fn the_sdks_get_the_runs_identity_by_either_route() {
    let (desk, _mocks) = desk();
    let (options, clients) = (with_clients(&desk, Vec::new()), sdk_clients());
    for (engine, via) in [
        ("docker", "auto"),
        ("podman", "auto"),
        ("docker", "endpoint"),
    ] {
        for client in &clients {
            let output = run_client(
                &desk,
                &["-p", "admin", "--via", via],
                engine,
                &options,
                client,
            );
            output.claims().assert_is(&Identity::other_person());
        }
    }
}

#[test]
fn terraform_keeps_a_second_tenant() {
    let cloud = Cloud::start();
    let Machine {
        sandbox, identity, ..
    } = Machine::laptop(&cloud);
    let (desk, project) = (Desk::new(sandbox), with_a_second_tenant());
    for engine in ENGINES {
        let mut options = with_clients(&desk, desk.terraforms_variables());
        let gateway = desk.gateway(engine, &cloud);
        options.extend([
            writable(project.path()),
            format!("--network=container:{gateway}"),
        ]);
        run_client(&desk, &[], engine, &options, &project.terraform(["plan"]));
        cloud.assert_arm_called_only_by(&identity);
        assert_called_only_by(&cloud.graph, &identity.in_tenant(OTHER_TENANT));
        desk.ok([engine, "stop", &gateway]);
    }
}

#[test]
fn pulumis_state_needs_no_broker_afterwards() {
    let cloud = Cloud::start();
    let pipeline = Machine::pipeline(&cloud);
    let stack = Stack::with_an_entra_group(&pipeline, "");
    let Machine {
        sandbox,
        identity,
        identity_host: _imds,
    } = pipeline;
    let desk = Desk::new(sandbox);
    let of_desk = desk.command(["env"]);
    let of_desk = of_desk
        .get_envs()
        .map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
    let is_needed = |pair: &String| {
        [
            "PULUMI_",
            "TF_",
            "CHECKPOINT_",
            "MOCK_",
            "SSL_",
            "REQUESTS_",
            "ARM_METADATA",
            "AZURE_AUTHORITY",
        ]
        .iter()
        .any(|it| pair.starts_with(it))
    };
    let mut variables = Vec::from_iter(of_desk.filter(is_needed));
    variables.extend([
        format!("PATH=/usr/local/sbin:{}", desk.0.var("PATH")),
        "PULUMI_HOME=/tmp".into(),
        "USER=root".into(),
    ]);
    let mut options = with_clients(&desk, variables);
    let gateway = desk.gateway("docker", &cloud);
    options.extend([
        writable(stack.path().parent().unwrap()),
        format!("--network=container:{gateway}"),
    ]);

    run_client(&desk, &[], "docker", &options, &stack.pulumi(["up", "-yf"]));
    assert_called_only_by(&cloud.graph, &identity);
    assert_eq!(stack.stored_inputs("azuread")["useMsi"], "false");
    let colleague = Machine::laptop(&cloud);
    colleague
        .run_without_broker(stack.pulumi(["refresh", "-yf"]))
        .success();
    assert_called_only_by(&cloud.graph, &colleague.identity);
}

#[test]
fn a_real_az_in_the_container_acts_as_the_person_on_the_host() {
    let cloud = Cloud::start();
    let Machine {
        sandbox, identity, ..
    } = Machine::laptop(&cloud);
    let desk = Desk::new(sandbox);
    let variables = vec![
        format!(
            "PATH=/usr/local/sbin:/usr/bin:{}",
            tools::installed("az/path")
        ),
        format!("REQUESTS_CA_BUNDLE={}", desk.0.var("SSL_CERT_FILE")),
        "AZURE_CORE_COLLECT_TELEMETRY=no".into(),
    ];
    let mut options = with_clients(&desk, variables);
    options.push(format!(
        "--network=container:{}",
        desk.gateway("docker", &cloud)
    ));
    let arm = cloud.arm.url();
    let url = format!("{arm}/subscriptions/{SUBSCRIPTION}/resourcegroups?api-version=2024-11-01");
    let call = words(["az", "rest", "--url", &url, "--resource", &arm]);
    assert_mentions(
        &run_client(&desk, &[], "docker", &options, &call).stdout,
        &[EXISTING_GROUP],
    );
    cloud.assert_arm_called_only_by(&identity);
}
