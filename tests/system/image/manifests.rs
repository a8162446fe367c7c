//! docker/job.yaml and docker/compose.yaml, as far as podman can run them.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::podman::*;
use super::site::*;
use super::yaml::{self, shipped, text_of, texts_of};
use kit::rig::*;
use kit::*;

const FEDERATED_TOKEN: &str = "/var/run/secrets/azure/tokens/azure-identity-token";
const PULUMI_VARIABLES: &str = "HOME MOCK_IMDS_URL PULUMI_CONFIG_PASSPHRASE PULUMI_HOME PULUMI_PYTHON_CMD
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION PULUMI_SKIP_UPDATE_CHECK REQUESTS_CA_BUNDLE SSL_CERT_FILE";

fn push(list: &mut Value, item: Value) {
    if list.is_null() {
        *list = json!([]);
    }
    list.as_array_mut().unwrap().push(item);
}

/// Gives a container of a pod its image, variables and files.
fn adapt(mut container: Value, image: &str, given: Given, volumes: &mut Value) -> Value {
    container["image"] = json!(image);
    let env = container["env"].as_array_mut().unwrap();
    env.retain(|variable| !given.env.contains_key(text_of(&variable["name"])));
    for (name, value) in given.env {
        env.push(json!({"name": name, "value": value}));
    }
    for (target, source) in given.mounts {
        let name = format!("mount-{}", volumes.as_array().unwrap().len());
        push(volumes, json!({"name": name, "hostPath": {"path": source}}));
        let mount = json!({"name": name, "mountPath": target, "readOnly": true});
        push(&mut container["volumeMounts"], mount);
    }
    container
}

/// podman 4.3 knows no `subPath`. So the init container runs first, on a folder of this machine that
/// is as open as an `emptyDir`, and the job is given the files that it has left there.
fn install_stand_in(site: &Site, init: &Value, job: &mut Value, mut given: Given) -> Given {
    let (folder, volume) = (
        site.machine.sandbox.path("volume"),
        &init["volumeMounts"][0],
    );
    std::fs::create_dir(&folder).unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    let mount = format!(
        "--volume={}:{}",
        folder.display(),
        text_of(&volume["mountPath"])
    );
    let start = vec!["--network=none", &mount, BROKER_IMAGE];
    Given::default().create("init", &[start, texts_of(&init["args"])].concat());
    podman(["start", "--attach", "init"]).success();

    let mounts = job["volumeMounts"].as_array_mut().unwrap();
    for mount in mounts.extract_if(.., |mount| mount["name"] == volume["name"]) {
        let file = folder.join(text_of(&mount["subPath"]));
        given = given.mount(file.to_str().unwrap(), text_of(&mount["mountPath"]));
    }
    given
}

/// Gives the site's project each `use_msi`, and a second tenant for both ARM and Graph.
fn add_every_kind_of_provider(project: &Project) {
    project.read_a_group("managed", "use_msi = true");
    project.read_a_group("unmanaged", "use_msi = false");
    let tenant = format!("tenant_id = {OTHER_TENANT:?}");
    let abroad = format!("{tenant}\nsubscription_id = {OTHER_TENANT_SUBSCRIPTION:?}");
    project.read_a_group("abroad", &abroad);
    project.write(
        "graph.tf",
        &format!("provider \"azuread\" {{\n{tenant}\n}}\n"),
    );
    project.read_domains();
}

#[track_caller]
fn assert_planned_in_both_tenants(site: &Site, plan: &str) {
    let outputs = ["+ managed", "+ unmanaged", "+ abroad", "other.example"];
    assert_mentions(plan, &outputs);
    let (cloud, app) = (&site.cloud, Identity::app());
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &app);
    let abroad = app.in_tenant(OTHER_TENANT);
    cloud.assert_subscription_used_only_by(OTHER_TENANT_SUBSCRIPTION, &abroad);
}

/// podman 4.3 knows no Jobs, native sidecars or start-up probes. So the sidecar becomes a plain
/// container, and the job runs the probe before its work and `stop` after it.
fn pod_of_the_job(site: &Site) -> Value {
    let mut template = yaml::documents("docker/job.yaml")[1]["spec"]["template"].take();
    let skipped =
        template["metadata"]["annotations"]["azure.workload.identity/skip-containers"].take();
    let spec = &mut template["spec"];
    let (mut first, mut job) = (spec["initContainers"].take(), spec["containers"][0].take());
    let (init, sidecar) = (first[0].take(), first[1].take());
    assert_eq!(sidecar["restartPolicy"], "Always");
    let others = [&init, &job].map(|container| text_of(&container["name"]));
    assert_eq!(skipped, others.join(";"));

    let probe = texts_of(&sidecar["startupProbe"]["exec"]["command"]).join(" ");
    let around = format!("trap 'azbroker stop' EXIT; /usr/local/bin{probe} && \"$@\"");
    let command = [vec!["sh", "-c", &around, "sh"], texts_of(&job["command"])].concat();
    job["command"] = json!(command);

    // The workload identity webhook would add these.
    let token = site.machine.sandbox.write("token", assertion(3600));
    let for_sidecar = site
        .for_broker()
        .set("AZURE_TENANT_ID", TENANT)
        .set("AZURE_CLIENT_ID", &Identity::app().client_id)
        .set("AZURE_FEDERATED_TOKEN_FILE", FEDERATED_TOKEN)
        .mount(token.to_str().unwrap(), FEDERATED_TOKEN);
    let for_job = site.for_job().set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    let for_job = install_stand_in(site, &init, &mut job, for_job);
    spec["containers"] = json!([
        adapt(sidecar, BROKER_IMAGE, for_sidecar, &mut spec["volumes"]),
        adapt(job, JOB_IMAGE, for_job, &mut spec["volumes"]),
    ]);
    spec["hostNetwork"] = json!(true);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec})
}

#[test]
fn the_kubernetes_pod_plans_by_workload_identity_and_ends_with_its_job() {
    let site = Site::start();
    add_every_kind_of_provider(&site.project);
    let files = site.project.path().read_dir().unwrap();
    let program = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let source = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "terraform"},
        "data": {"main.tf": String::from_iter(program)},
    });
    let manifest = format!("{source}\n---\n{}", pod_of_the_job(&site));
    let manifest = site.machine.sandbox.write("pod.yaml", manifest);
    podman(["kube", "play", manifest.to_str().unwrap()]).success();

    assert_ends_with("pod-terraform", 0);
    let plan = podman(["logs", "pod-terraform"]).success();
    assert_planned_in_both_tenants(&site, &plan.stdout);
    assert!(
        site.cloud.entra.requests()[0]
            .form("client_assertion")
            .is_some()
    );
    assert_ends_with("pod-azbroker", 0);
    wait_until("the pod to end", || {
        podman(["pod", "inspect", "pod"]).json()["State"] == "Exited"
    });
}

/// The settings that lead a service to the mocks.
fn service(image: &str, given: Given) -> Value {
    json!({"image": image, "environment": given.env, "volumes": given.volumes()})
}

/// Runs Docker Compose itself, on podman's Docker API. `job` is added to the file's own. Returns the job's log.
fn compose_up(site: &Site, job: Value) -> Output {
    let sandbox = &site.machine.sandbox;
    let socket = sandbox.path("engine.sock");
    let address = format!("unix://{}", socket.display());
    let _engine = Process::spawn(&mut command(["system", "service", "--time=0", &address]));
    wait_until("podman's socket", || socket.exists());

    let mut broker = service(BROKER_IMAGE, site.for_broker());
    broker["network_mode"] = json!("host");
    let mocks = json!({"name": "test", "services": {"azbroker": broker, "terraform": job}});
    let folder = site.project.path();
    std::fs::copy(shipped("docker/compose.yaml"), folder.join("compose.yaml")).unwrap();
    std::fs::write(folder.join("compose.override.yaml"), mocks.to_string()).unwrap();

    let mut up = Command::new(tools::installed("../image/compose/bin/docker-compose"));
    up.args(["up", "--exit-code-from", "terraform", "--pull", "never"])
        .current_dir(folder)
        .env_clear()
        .env("HOME", sandbox.home())
        .env("DOCKER_HOST", address)
        .env("ARM_TENANT_ID", TENANT)
        .env("ARM_SUBSCRIPTION_ID", SUBSCRIPTION)
        .env("ARM_CLIENT_ID", Identity::app().client_id)
        .env("ARM_CLIENT_SECRET", CLIENT_SECRET);
    let mut up = Process::spawn(&mut up);
    wait_until("a healthy broker", || {
        assert!(up.is_running(), "Compose ended early");
        podman(["healthcheck", "run", "test-azbroker-1"]).code == Some(0)
    });

    up.wait_within(CLIENT_PATIENCE).success();
    assert_no_secrets(&inspect("test-terraform-1").to_string());
    assert_ends_with("test-azbroker-1", 0);
    podman(["logs", "test-terraform-1"]).success()
}

#[test]
fn the_compose_file_plans_with_no_secret_in_the_job_and_ends_with_it() {
    let site = Site::start();
    add_every_kind_of_provider(&site.project);
    let plan = compose_up(&site, service(JOB_IMAGE, site.for_job()));
    assert_planned_in_both_tenants(&site, &plan.stdout);
}

#[test]
fn a_module_that_az_cannot_serve_is_refused_with_a_fix_that_works_in_the_job() {
    let site = Site::start();
    let program = r#"data "azurerm_client_config" "me" { provider = azurerm.main }
        output "client" { value = data.azurerm_client_config.me.client_id }"#;
    site.project.write("me.tf", program);
    let mut given = site.for_job();
    given.env.extend(site.for_broker().env);
    let mut job = service(JOB_IMAGE, given);
    job["command"] = json!(["! terraform plan && azbroker exec --via endpoint -- terraform plan"]);
    let log = compose_up(&site, job).says(&["reads the client id", "--via endpoint"]);
    assert_mentions(&log.stdout, &[&Identity::app().client_id]);
}

#[test]
fn pulumi_keeps_a_second_tenant_and_stores_no_need_of_the_broker() {
    let site = Site::start();
    let (machine, sandbox) = (&site.machine, &site.machine.sandbox);
    let abroad = Stack::with_an_entra_group(machine, &format!("tenant_id={OTHER_TENANT:?}"));
    let [managed, unmanaged] = ["use_msi=True", "use_msi=False"]
        .map(|arguments| Stack::with_a_resource_group(machine, arguments));
    let stacks = [&abroad, &managed, &unmanaged];

    let mut given = site.for_job();
    let names = PULUMI_VARIABLES.split_whitespace();
    given
        .env
        .extend(site.with_variables(&Vec::from_iter(names)).env);
    let (python, programs) = (tools::installed("python"), tools::program(""));
    let path = format!("{}:{USUAL_PATH}", sandbox.var("PATH"));
    let given = given.mount(&python, &python).mount(&programs, &programs);
    let mut job = service(JOB_IMAGE, given.set("PATH", &path).set("USER", "root"));
    let folders = stacks.map(|stack| stack.path().parent().unwrap().to_owned());
    for folder in folders.iter().chain([&sandbox.root().to_owned()]) {
        push(
            &mut job["volumes"],
            json!(format!("{0}:{0}", folder.display())),
        );
    }
    let ups = stacks.map(|stack| stack.pulumi(["up", "-yf"]).join(" "));
    job["command"] = json!([ups.join(" && ")]);
    compose_up(&site, job);

    let app = Identity::app();
    assert_called_only_by(&site.cloud.graph, &app.in_tenant(OTHER_TENANT));
    site.cloud
        .assert_subscription_used_only_by(SUBSCRIPTION, &app);
    assert_eq!(abroad.stored_inputs("azuread")["useMsi"], "false");
    finish(sandbox.command(["state", "check"]).arg(abroad.checkpoint())).success();
    for (stack, as_written) in [(managed, "true"), (unmanaged, "false")] {
        assert_eq!(stack.stored_inputs("azure-native")["useMsi"], as_written);
    }
}
