//! A program that names another tenant gets the same tokens under the broker as it does alone.

use kit::rig::*;
use kit::*;

fn assert_reads_the_second_tenants_domains(project: &Project, command: Words) {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    project.read_domains();
    laptop.alone_and_under_exec(&[], &[], command, |_| {
        assert_called_only_by(&cloud.graph, &laptop.identity.in_tenant(OTHER_TENANT));
    });
}

fn azuread_in(tenant: &str) -> String {
    format!("provider \"azuread\" {{\n  tenant_id = {tenant}\n}}\n")
}

#[test]
fn an_azuread_block_names_it() {
    let project = Project::empty();
    project.write("provider.tf", &azuread_in(&format!("{OTHER_TENANT:?}")));
    assert_reads_the_second_tenants_domains(&project, project.terraform(["plan"]));
}

#[test]
fn an_azuread_block_takes_it_from_a_variable() {
    let project = Project::empty();
    project.write("provider.tf", &azuread_in("var.tenant"));
    project.write("variables.tf", "variable \"tenant\" {}\n");
    let plan = project.terraform(["plan", &format!("-var=tenant={OTHER_TENANT}")]);
    assert_reads_the_second_tenants_domains(&project, plan);
}

#[test]
fn a_terragrunt_root_generates_the_block() {
    let root = Project::empty();
    let block = azuread_in(&format!("{OTHER_TENANT:?}"));
    let generate = format!(
        "generate \"provider\" {{\n  path = \"provider.tf\"\n  if_exists = \"overwrite\"\n  \
         contents = <<END\n{block}END\n}}\n"
    );
    root.write("root.hcl", &generate);
    let unit = root.subfolder();
    let include = "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n";
    unit.write("terragrunt.hcl", include);
    assert_reads_the_second_tenants_domains(&unit, unit.terragrunt("plan"));
}

fn assert_sends_an_auxiliary_token(cloud: &Cloud, machine: &Machine, project: &Project) {
    machine.alone_and_under_exec(&[], &[], project.terraform(["plan"]), |_| {
        cloud.assert_subscription_used_only_by(SUBSCRIPTION, &machine.identity);
        let calls = cloud.assert_arm_called_only_by(&machine.identity);
        let read = calls.iter().find(|it| it.path.ends_with(EXISTING_GROUP));
        let header = read.unwrap().header("x-ms-authorization-auxiliary");
        let token = header.expect("a second token").trim_start_matches("Bearer");
        Claims::of(token).assert_is(&machine.identity.in_tenant(OTHER_TENANT));
    });
}

#[test]
fn an_azurerm_block_lists_it_as_auxiliary() {
    let cloud = Cloud::start();
    let project = Project::reading_a_group(&format!("auxiliary_tenant_ids = [{OTHER_TENANT:?}]"));
    assert_sends_an_auxiliary_token(&cloud, &Machine::laptop(&cloud), &project);
}

#[test]
fn a_variable_lists_it_as_auxiliary() {
    let cloud = Cloud::start();
    let mut laptop = Machine::laptop(&cloud);
    laptop.sandbox.set("ARM_AUXILIARY_TENANT_IDS", OTHER_TENANT);
    assert_sends_an_auxiliary_token(&cloud, &laptop, &Project::reading_a_group(""));
}

#[test]
fn an_azurerm_block_lists_it_as_auxiliary_for_a_service_principal() {
    let cloud = Cloud::start();
    let project = Project::reading_a_group(&format!("auxiliary_tenant_ids = [{OTHER_TENANT:?}]"));
    assert_sends_an_auxiliary_token(&cloud, &Machine::pipeline(&cloud), &project);
}

#[test]
fn a_variable_lists_it_as_auxiliary_for_a_service_principal() {
    let cloud = Cloud::start();
    let mut pipeline = Machine::pipeline(&cloud);
    pipeline
        .sandbox
        .set("ARM_AUXILIARY_TENANT_IDS", OTHER_TENANT);
    assert_sends_an_auxiliary_token(&cloud, &pipeline, &Project::reading_a_group(""));
}

#[test]
fn sops_uses_a_key_there_under_via_cli() {
    let (cloud, vault) = (Cloud::start(), Vault::in_tenant(OTHER_TENANT));
    let laptop = Machine::laptop(&cloud);
    let guest = laptop.identity.in_tenant(OTHER_TENANT);
    laptop.sandbox.write("secrets.yaml", "greeting: hello\n");
    let (sops, key) = (tools::installed("sops/bin/sops"), vault.key_url());

    // Without this variable, the SDK would try the real metadata address before `az`.
    let only_az = "AZURE_TOKEN_CREDENTIALS=AzureCLICredential";
    let encrypt = ["/usr/bin/env", only_az, &sops, "encrypt", "--in-place"];
    let encrypt = words(
        encrypt
            .into_iter()
            .chain(["--azure-kv", &key, "secrets.yaml"]),
    );
    laptop.run_without_broker(encrypt).success();
    assert_called_only_by(&vault.server, &guest);

    let decrypt = never_asking_imds(words([&*sops, "decrypt", "secrets.yaml"]));
    let decrypted = laptop.exec(&["--via", "cli"], decrypt).success();
    assert_eq!(decrypted.stdout, "greeting: hello\n");
    assert_called_only_by(&vault.server, &guest);
}
