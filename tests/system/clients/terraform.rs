//! Terraform and OpenTofu: the azurerm and azuread providers, and the state backend.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use super::failure::assert_shows_failure;
use kit::rig::*;
use kit::*;

fn plans_applies_refreshes_and_destroys(start: fn(&Cloud) -> Machine) {
    let cloud = Cloud::start();
    let (machine, project) = (start(&cloud), Project::empty());
    project.manage_a_group();
    let run = |command, outcome| {
        let output = machine.exec(&[], command).success();
        assert_mentions(&output.stdout, &[outcome]);
        cloud.assert_arm_called_only_by(&machine.identity);
    };

    run(project.terraform(["plan"]), "1 to add");
    run(project.terraform(["apply", "-auto-approve"]), "1 added");
    assert!(cloud.has_group(Project::GROUP));
    let refresh = project.terraform(["apply", "-refresh-only", "-auto-approve"]);
    run(refresh, "Refreshing state");
    let destroy = project.terraform(["destroy", "-auto-approve"]);
    run(destroy, "1 destroyed");
    assert!(!cloud.has_group(Project::GROUP));
}

#[test]
fn a_whole_life_through_a_managed_identity() {
    plans_applies_refreshes_and_destroys(Machine::runner);
}

#[test]
fn a_whole_life_through_a_service_principal() {
    plans_applies_refreshes_and_destroys(Machine::pipeline);
}

#[test]
fn a_whole_life_through_the_real_az() {
    plans_applies_refreshes_and_destroys(Machine::laptop);
}

#[test]
fn a_plan_saved_under_one_source_applies_under_another() {
    let cloud = Cloud::start();
    let (laptop, pipeline) = (Machine::laptop(&cloud), Machine::pipeline(&cloud));
    let project = Project::empty();
    project.manage_a_group();

    let plan = project.terraform(["plan", "-out=saved"]);
    pipeline.exec(&[], plan).success();
    cloud.assert_arm_called_only_by(&pipeline.identity);
    let apply = project.terraform(["apply", "saved"]);
    laptop.exec(&[], apply).success();
    cloud.assert_arm_called_only_by(&laptop.identity);
    assert!(cloud.has_group(Project::GROUP));
    assert_eq!(laptop.identity_host.count(), 0);

    let unchanged = project.terraform(["plan", "-detailed-exitcode"]);
    Machine::runner(&cloud).exec(&[], unchanged).success();
    let state = std::fs::read_to_string(project.path().join("terraform.tfstate")).unwrap();
    assert_no_secrets(&state);
    assert!(!state.contains("127.0.0.1"), "{state}");
}

#[test]
fn a_shell_set_up_by_env_plans_through_a_daemon() {
    for callers in ["same-user", "key"] {
        let (cloud, project) = (Cloud::start(), Project::reading_a_group(""));
        let mut machine = Machine::pipeline(&cloud);
        let sandbox = machine.sandbox.set("AZBROKER_CALLERS", callers);
        if callers == "key" {
            // These characters would break a URL.
            let key_file = sandbox.write("key", "PLANTED/key?of#the@daemon:0123456789");
            std::fs::set_permissions(&key_file, Permissions::from_mode(0o600)).unwrap();
            sandbox.set("AZBROKER_KEY_FILE", key_file);
        }
        let serve = sandbox.serve();
        sandbox.set("AZBROKER_LISTEN", serve.url.trim_start_matches("http://"));
        // This would fail the plan if `env` left it in the environment.
        sandbox.set("ARM_CLIENT_SECRET", "stale");

        let script = r#"eval "$("$0" env)" && exec "$@""#;
        let shell = words(["/bin/sh", "-c", script, azbroker()]);
        let plan = machine.run_without_broker([shell, project.terraform(["plan"])].concat());

        assert_no_secrets(&plan.success().stdout);
        cloud.assert_arm_called_only_by(&machine.identity);
    }
}

fn two_aliases_get_their_own_tenants_tokens(cloud: &Cloud, machine: &Machine, flags: &[&str]) {
    let project = Project::empty();
    let targets = [
        ("home", SUBSCRIPTION, TENANT),
        ("guest", OTHER_TENANT_SUBSCRIPTION, OTHER_TENANT),
    ];
    for (alias, subscription, tenant) in targets {
        let settings = format!("subscription_id = {subscription:?}\ntenant_id = {tenant:?}");
        project.read_a_group(alias, &settings);
    }

    let flags = [&["--via", "cli"], flags].concat();
    let plan = machine.exec(&flags, project.terraform(["plan"])).success();

    let calls = cloud.arm.take_requests();
    for (_, subscription, tenant) in targets {
        let group = format!("/subscriptions/{subscription}/resourceGroups/{EXISTING_GROUP}");
        assert_mentions(&plan.stdout, &[&group]);
        let read = |call: &&Request| call.path.eq_ignore_ascii_case(&group);
        let claims = calls.iter().find(read).unwrap().claims().unwrap();
        claims.assert_is(&machine.identity.in_tenant(tenant));
    }
}

#[test]
fn via_cli_a_person_plans_in_two_tenants() {
    let cloud = Cloud::start();
    two_aliases_get_their_own_tenants_tokens(&cloud, &Machine::laptop(&cloud), &[]);
}

#[test]
fn via_cli_a_service_principal_plans_in_two_tenants() {
    let cloud = Cloud::start();
    let flags = ["--allow-tenants", &format!("{TENANT},{OTHER_TENANT}")];
    two_aliases_get_their_own_tenants_tokens(&cloud, &Machine::pipeline(&cloud), &flags);
}

fn both_providers_and_the_backend_work(engine: Engine, flags: &[&str]) {
    let cloud = Cloud::start();
    let (machine, project) = (Machine::pipeline(&cloud), Project::empty());
    project.use_blob_backend();
    let init = project.command(engine, ["init"]);
    machine.exec(flags, init).success();
    project.read_a_group("main", "");
    project.read_domains();

    let apply = project.command(engine, ["apply", "-auto-approve"]);
    machine.exec(flags, apply).success();

    for server in [&*cloud.arm, &cloud.graph, &cloud.blob.server] {
        assert_called_only_by(server, &machine.identity);
    }
    let outputs = &cloud.blob.state()["outputs"];
    assert_eq!(outputs["domain"]["value"], "mock.example");
    assert_mentions(&outputs["main"].to_string(), &[SUBSCRIPTION]);
    assert!(!cloud.blob.is_leased());
}

fn each_part_shows_a_failure(engine: Engine) {
    let parts: [(fn(&Project), _); 3] = [
        (|project| project.read_a_group("main", ""), "plan"),
        (Project::read_domains, "plan"),
        (Project::use_blob_backend, "init"),
    ];
    for (add, subcommand) in parts {
        let project = Project::empty();
        add(&project);
        assert_shows_failure(|_, _| project.command(engine, [subcommand]));
    }
}

#[test]
fn terraform_providers_and_backend_use_the_endpoint() {
    both_providers_and_the_backend_work(Engine::Terraform, &[]);
}

#[test]
fn terraform_providers_and_backend_use_the_stand_in() {
    both_providers_and_the_backend_work(Engine::Terraform, &["--via", "cli"]);
}

#[test]
fn terraform_providers_and_backend_show_a_failure() {
    each_part_shows_a_failure(Engine::Terraform);
}

#[test]
fn opentofu_providers_and_backend_use_the_endpoint() {
    both_providers_and_the_backend_work(Engine::OpenTofu, &[]);
}

#[test]
fn opentofu_providers_and_backend_use_the_stand_in() {
    both_providers_and_the_backend_work(Engine::OpenTofu, &["--via", "cli"]);
}

#[test]
fn opentofu_providers_and_backend_show_a_failure() {
    each_part_shows_a_failure(Engine::OpenTofu);
}
