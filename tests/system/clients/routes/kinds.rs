//! The ways in which a tenant, a client or the real `az` can hide from `exec`.

use super::{behind_a_shell, oidc_job};
use kit::rig::*;
use kit::*;

fn azuread(settings: &str) -> String {
    format!("provider \"azuread\" {{\n  {settings}\n}}\n")
}

fn in_other_tenant(more: &str) -> String {
    azuread(&format!("tenant_id = {OTHER_TENANT:?}\n{more}"))
}

fn reading_domains(provider: &str) -> Project {
    let project = Project::empty();
    project.read_domains();
    project.write("provider.tf", provider);
    project
}

fn script(text: &str, command: Words) -> Words {
    [words(["/bin/sh", "-c", text, "sh"]), command].concat()
}

/// The value of the plan's one output.
fn output_of(plan: Output) -> String {
    let stdout = plan.success().stdout;
    stdout
        .split_once("+ it = ")
        .expect(&stdout)
        .1
        .lines()
        .next()
        .unwrap()
        .into()
}

#[test]
fn a_refresh_keeps_a_group_whose_tenant_comes_from_a_variable() {
    let (cloud, project) = (Cloud::start(), Project::empty());
    let mut pipeline = Machine::pipeline(&cloud);
    pipeline.sandbox.set("TF_VAR_t", OTHER_TENANT);
    project.write("main.tf", &(azuread("tenant_id = var.t") + "variable \"t\" {}\nresource \"azuread_group\" \"it\" {\n display_name = \"Admins\"\n security_enabled = true\n}\n"));
    let group = json!({"schema_version": 1, "attributes": {"id": format!("/groups/{GROUP_IN_OTHER_TENANT}")}});
    let resource = json!({"mode": "managed", "type": "azuread_group", "name": "it", "provider": "provider[\"registry.terraform.io/hashicorp/azuread\"]", "instances": [group]});
    project.write(
        "terraform.tfstate",
        &json!({"version": 4, "serial": 1, "lineage": "l", "resources": [resource]}).to_string(),
    );

    pipeline
        .exec(
            &[],
            project.terraform(["apply", "-refresh-only", "-auto-approve"]),
        )
        .success();

    assert_called_only_by(&cloud.graph, &pipeline.identity.in_tenant(OTHER_TENANT));
    assert_mentions(
        &std::fs::read_to_string(project.path().join("terraform.tfstate")).unwrap(),
        &["Admins"],
    );
}

#[test]
fn a_tenant_in_a_downloaded_module_or_in_a_scripts_variable_is_kept() {
    let (cloud, project) = (Cloud::start(), Project::empty());
    let pipeline = Machine::pipeline(&cloud);
    let abroad = pipeline.identity.in_tenant(OTHER_TENANT);
    let module = reading_domains(&in_other_tenant(""));
    project.write(
        "main.tf",
        &format!(
            "module \"m\" {{ source = \"file://{}\" }}",
            module.path().display()
        ),
    );
    pipeline
        .run_without_broker(project.terraform(["get"]))
        .success();
    let plain = reading_domains("");
    for command in [
        project.terraform(["plan"]),
        script(
            &format!("ARM_TENANT_ID={OTHER_TENANT} \"$@\""),
            plain.terraform(["plan"]),
        ),
    ] {
        pipeline.exec(&[], command).success();
        assert_called_only_by(&cloud.graph, &abroad);
    }
    // The question reaches that module too.
    module.write("provider.tf", &in_other_tenant("use_cli = false"));
    pipeline
        .exec(&[], project.terraform(["plan"]))
        .exits(125)
        .says(&["provider.tf:1", "no route"]);
}

#[test]
fn a_shell_of_the_daemon_keeps_a_tenant_that_the_program_names() {
    let cloud = Cloud::start();
    let (mut laptop, project) = (
        Machine::laptop(&cloud),
        reading_domains(&in_other_tenant("")),
    );
    fix_port(&mut laptop.sandbox);
    let _daemon = ready(&laptop.sandbox);
    laptop.sandbox.eval_env(&[]);
    Process::spawn(&mut laptop.command(project.terraform(["plan"])))
        .wait_within(CLIENT_PATIENCE)
        .success();
    assert_called_only_by(&cloud.graph, &laptop.identity.in_tenant(OTHER_TENANT));
}

#[test]
fn a_block_that_insists_on_the_endpoint_never_works_in_the_wrong_tenant() {
    let cloud = Cloud::start();
    let (laptop, project) = (
        Machine::laptop(&cloud),
        reading_domains(&in_other_tenant("use_msi = true")),
    );
    laptop
        .exec(&[], project.terraform(["plan"]))
        .exits(125)
        .says(&["provider.tf:1", "remove use_msi"]);
    laptop
        .exec(&[], behind_a_shell(project.terraform(["plan"])))
        .exits(1)
        .says(&["--tenant-id"]);
    assert!(cloud.graph.requests().is_empty());

    laptop
        .exec(
            &["--tenant-id", OTHER_TENANT],
            behind_a_shell(project.terraform(["plan"])),
        )
        .success();
    assert_called_only_by(&cloud.graph, &laptop.identity.in_tenant(OTHER_TENANT));
    // azurerm asks for Graph's token too, but only to read its claims.
    let azurerm = Project::reading_a_group("use_msi = true");
    laptop.exec(&[], azurerm.terraform(["plan"])).success();
}

#[test]
fn a_program_is_told_the_client_id_that_it_is_told_with_no_broker() {
    let (cloud, issuer) = (Cloud::start(), Issuer::github());
    for machine in [
        Machine::pipeline(&cloud),
        oidc_job(&cloud, &issuer),
        Machine::laptop(&cloud),
    ] {
        machine.sandbox.write("home/.databrickscfg", "");
        for (provider, block) in [
            (
                "azurerm",
                "features {}\nresource_provider_registrations = \"none\"",
            ),
            ("azuread", ""),
        ] {
            let project = Project::empty();
            project.write("main.tf", &format!("provider {provider:?} {{\n{block}\n}}\ndata \"{provider}_client_config\" \"me\" {{}}\noutput \"it\" {{ value = \"${{data.{provider}_client_config.me.client_id}} ${{data.{provider}_client_config.me.tenant_id}}\" }}"));
            let alone = output_of(machine.run_without_broker(project.terraform(["plan"])));
            assert_eq!(
                output_of(machine.exec(&[], project.terraform(["plan"]))),
                alone,
                "{provider}"
            );
        }
    }
}

#[test]
fn a_saved_plan_is_asked_about_in_a_folder_with_no_program() {
    let cloud = Cloud::start();
    let (pipeline, project, empty) = (
        Machine::pipeline(&cloud),
        reading_domains(&azuread("use_cli = false")),
        Project::empty(),
    );
    let out = format!("-out={}", empty.path().join("saved").display());
    pipeline
        .exec(&[], project.terraform(["plan", &out]))
        .success();
    project.write("provider.tf", &in_other_tenant("use_cli = false"));
    pipeline
        .run_without_broker(project.terraform(["plan", &format!("{out}-abroad")]))
        .success();

    pipeline
        .exec(&[], empty.terraform(["apply", "saved-abroad"]))
        .exits(125)
        .says(&["provider.tf:1", "no route"]);
    pipeline
        .exec(&[], empty.terraform(["apply", "saved"]))
        .success();
}

#[test]
fn a_client_id_that_init_is_given_is_never_silently_the_runs() {
    let (cloud, project) = (Cloud::start(), Project::empty());
    let pipeline = Machine::pipeline(&cloud);
    project.use_blob_backend();
    let init = project.terraform([
        "init",
        &format!(
            "-backend-config=client_id={}",
            Identity::other_app().client_id
        ),
    ]);
    pipeline
        .exec(&[], behind_a_shell(init))
        .exits(1)
        .says(&["-backend-config", "--via"]);
    assert!(cloud.blob.server.requests().is_empty());
}

#[test]
fn terraform_under_another_name_is_asked_about_too() {
    let (cloud, project) = (Cloud::start(), Project::empty());
    let (pipeline, mut plan) = (Machine::pipeline(&cloud), project.terraform(["plan"]));
    project.write("main.tf", "data \"azuread_client_config\" \"me\" {}\noutput \"it\" { value = data.azuread_client_config.me.client_id }");
    std::os::unix::fs::symlink(&plan[0], pipeline.sandbox.bin().join("tf")).unwrap();
    plan[0] = "tf".into();
    pipeline.exec(&[], plan).exits(1).says(&["main.tf:2"]);
}

#[test]
fn azurerm_does_not_work_at_home_when_its_variable_names_another_tenant() {
    let cloud = Cloud::start();
    let (pipeline, project) = (
        Machine::pipeline(&cloud),
        Project::reading_a_group("tenant_id = var.t"),
    );
    project.write("variables.tf", "variable \"t\" {}");
    let plan = |tenant| {
        pipeline.exec(
            &[],
            project.terraform(["plan", &format!("-var=t={tenant}")]),
        )
    };
    plan(OTHER_TENANT).exits(1).says(&[OTHER_TENANT]);
    plan(TENANT).success();
}

#[test]
fn an_empty_subscription_means_azs_default() {
    let cloud = Cloud::start();
    let (laptop, project) = (
        Machine::laptop(&cloud),
        Project::reading_a_group("subscription_id = var.x"),
    );
    project.write("variables.tf", "variable \"x\" { default = \"\" }");
    laptop.alone_and_under_exec(&[], &[], project.terraform(["plan"]), |plan| {
        assert_mentions(&plan.stdout, &[SUBSCRIPTION])
    });
}

#[test]
fn terragrunt_is_told_of_a_secret_that_it_does_not_get() {
    let (cloud, project) = (Cloud::start(), Project::empty());
    project.write(
        "terragrunt.hcl",
        "inputs = { secret = get_env(\"ARM_CLIENT_SECRET\") }",
    );
    Machine::pipeline(&cloud)
        .exec(&[], project.terragrunt("plan"))
        .exits(1)
        .says(&["does not get ARM_CLIENT_SECRET"]);
}

#[test]
fn the_sdks_default_credential_keeps_a_tenant_that_the_call_names() {
    let cloud = Cloud::start();
    let python = format!(
        "from azure.identity import DefaultAzureCredential as D\nprint(D(additionally_allowed_tenants=['*']).get_token('{VAULT}/.default', tenant_id='{OTHER_TENANT}').token)"
    );
    let node = format!(
        "new (require('@azure/identity').DefaultAzureCredential)({{additionallyAllowedTenants: ['*']}}).getToken('{VAULT}/.default', {{tenantId: '{OTHER_TENANT}'}}).then(it => console.log(it.token))"
    );
    for machine in [Machine::pipeline(&cloud), Machine::laptop(&cloud)] {
        for (program, flag, code) in [
            ("python/bin/python", "-c", &python),
            ("conda/bin/node", "-e", &node),
        ] {
            let client = never_asking_imds(words([&*tools::installed(program), flag, code]));
            machine
                .exec(&[], client)
                .claims()
                .assert_is(&machine.identity.in_tenant(OTHER_TENANT));
        }
    }
}

#[test]
fn the_real_az_is_never_somebody_else_however_it_is_reached() {
    let cloud = Cloud::start();
    let mut laptop = Machine::laptop(&cloud);
    let bin = laptop.sandbox.bin().display().to_string();
    laptop
        .sandbox
        .write("home/.bash_profile", format!("PATH={bin}:/usr/bin:/bin"));
    let call = "account get-access-token";
    let ways = [
        format!("{bin}/az {call}"),
        format!("PATH={bin}:$PATH; az {call}"),
        format!("/bin/bash -lc 'az {call}'"),
    ];
    laptop.exec(&[], script(&ways[2], vec![])).success();

    let show = script(&format!("{bin}/az account show --query id -o tsv"), vec![]);
    let moved = laptop.exec(&["--subscription-id", SECOND_SUBSCRIPTION], show);
    assert_eq!(moved.success().stdout.trim(), SECOND_SUBSCRIPTION);
    laptop.sandbox.use_secret(&Identity::app());
    for (way, via) in ways.iter().zip(["auto", "endpoint", "auto"]) {
        laptop
            .exec(&["--via", via], script(way, vec![]))
            .exits(1)
            .says(&["local cache"]);
    }
}

#[test]
fn a_tmux_server_of_another_run_gets_no_command_of_this_one() {
    let mut sandbox = emulated();
    sandbox.set("TMUX_TMPDIR", sandbox.path("tmp"));
    let tmux = |line: &str| {
        sandbox.run(
            ["exec", "--", "/usr/bin/tmux"]
                .into_iter()
                .chain(line.split(' ')),
        )
    };
    tmux("new-session -d /bin/cat").success();
    let refused = tmux("new-session -d /bin/cat");
    Process::spawn(sandbox.program("/usr/bin/tmux").arg("kill-server"))
        .wait()
        .success();
    refused
        .exits(125)
        .says(&["tmux server", "inside the tmux window"]);
}
