//! docker/job.yaml and docker/compose.yaml, as far as podman can run them.

use std::process::Command;

use super::podman::*;
use super::site::*;
use super::yaml::{self, shipped, text_of, texts_of};
use kit::rig::{CLIENT_PATIENCE, tools};
use kit::*;

const FEDERATED_TOKEN: &str = "/var/run/secrets/azure/tokens/azure-identity-token";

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

/// podman 4.3 knows no Jobs, native sidecars or start-up probes. So the sidecar becomes a plain
/// container, and the job runs the probe before its work and `stop` after it.
fn pod_of_the_job(site: &Site) -> Value {
    let mut template = yaml::documents("docker/job.yaml")[1]["spec"]["template"].take();
    let skipped =
        template["metadata"]["annotations"]["azure.workload.identity/skip-containers"].take();
    let spec = &mut template["spec"];
    let (sidecar, mut job) = (
        spec["initContainers"].take()[0].take(),
        spec["containers"][0].take(),
    );
    assert_eq!(sidecar["restartPolicy"], "Always");
    assert_eq!(skipped, job["name"]);

    let probe = texts_of(&sidecar["startupProbe"]["exec"]["command"]).join(" ");
    let around = format!("trap '/azbroker stop' EXIT; {probe} && \"$@\"");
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
    let for_job = site
        .for_job()
        .set("AZBROKER_CALLERS", "loopback")
        .set("ARM_TENANT_ID", TENANT)
        .set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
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
    let program = std::fs::read_to_string(site.project.path().join("main.tf")).unwrap();
    let source = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "terraform"},
        "data": {"main.tf": program},
    });
    let manifest = format!("{source}\n---\n{}", pod_of_the_job(&site));
    let manifest = site.machine.sandbox.write("pod.yaml", manifest);
    podman(["kube", "play", manifest.to_str().unwrap()]).success();

    assert_ends_with("pod-terraform", 0);
    let plan = podman(["logs", "pod-terraform"]).success();
    site.assert_planned(&plan.stdout, &Identity::app());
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

/// Docker Compose itself, talking to podman's Docker API.
#[test]
fn the_compose_file_plans_with_no_secret_in_the_job_and_ends_with_it() {
    let site = Site::start();
    let sandbox = &site.machine.sandbox;
    let socket = sandbox.path("engine.sock");
    let address = format!("unix://{}", socket.display());
    let _engine = Process::spawn(&mut command(["system", "service", "--time=0", &address]));
    wait_until("podman's socket", || socket.exists());

    let service = |image, given: Given| json!({"image": image, "environment": given.env, "volumes": given.volumes()});
    let mut broker = service(BROKER_IMAGE, site.for_broker());
    broker["network_mode"] = json!("host");
    let job = service(JOB_IMAGE, site.for_job());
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
    let plan = podman(["logs", "test-terraform-1"]).success();
    site.assert_planned(&plan.stdout, &Identity::app());
    assert_no_secrets(&inspect("test-terraform-1").to_string());
    assert_ends_with("test-azbroker-1", 0);
}
