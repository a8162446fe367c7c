use kit::rig::*;
use kit::*;

use super::{Recipe, assert_secret_only_in, shell};

const HEADING: &str = "Clean a Terraform";

fn blob_settings() -> String {
    let (account, container, key) = (Blob::ACCOUNT, Blob::CONTAINER, Blob::KEY);
    format!(
        "storage_account_name = {account:?}\ncontainer_name = {container:?}\nkey = {key:?}\nuse_azuread_auth = true\n"
    )
}

fn own_sign_in() -> String {
    let client = Identity::app().client_id;
    format!("tenant_id = {TENANT:?}\nclient_id = {client:?}\nclient_secret = {CLIENT_SECRET:?}\n")
}

#[test]
fn the_recipe_clears_the_cache_the_sources_and_the_remote_state() {
    let cloud = Cloud::start();
    let (runner, project) = (Machine::runner(&cloud), Project::empty());
    let folder = project.path();
    let reading = |sign_in: &str| {
        format!(
            "data terraform_remote_state own {{\nbackend = \"azurerm\"\nconfig = {{\n{}{sign_in}}}\n}}\n",
            blob_settings()
        )
    };
    project.use_blob_backend();
    project.write("prod.tfbackend", &own_sign_in());
    let init = "azbroker exec -- sh -ec 'terraform init -backend-config=prod.tfbackend; terraform apply -auto-approve'";
    shell(&runner, folder, init).success();
    project.write("remote.tf", &reading(&own_sign_in()));
    shell(
        &runner,
        folder,
        "azbroker exec -- sh -ec 'terraform apply -auto-approve; terraform plan -out tfplan'",
    )
    .success();
    assert!(cloud.blob.state().to_string().contains(CLIENT_SECRET));

    let mut recipe = Recipe::new(HEADING, &runner, folder);
    let report = recipe.next("state check").exits(1).stdout;
    for file in [
        "prod.tfbackend:3",
        "remote.tf:10",
        ".terraform/terraform.tfstate:",
        "tfplan: clear-credential: client_secret in backend azurerm",
        "tfplan: clear-credential: client_secret in data.terraform_remote_state.own",
    ] {
        assert_mentions(&report, &[&format!("./{file}")]);
    }
    let report = recipe.next("state pull").exits(1).stdout;
    assert_mentions(
        &report,
        &["clear-credential: client_secret in data.terraform_remote_state.own"],
    );
    std::fs::remove_file(folder.join("prod.tfbackend")).unwrap();
    project.write("remote.tf", &reading(""));
    cloud.entra.change_app(|app| app.secret = "rotated".into());
    cloud.blob.server.take_requests();
    recipe.next("scrub --write").success();
    recipe.next("terraform init -reconfigure").success();
    recipe.take("terragrunt");
    recipe.next("-refresh-only").success();
    recipe.end();

    assert_called_only_by(&cloud.blob.server, &runner.identity);
    assert_no_secrets(&cloud.blob.state().to_string());
    std::fs::remove_file(folder.join("tfplan")).unwrap();
    assert_secret_only_in(&runner, &[folder], &[]);
}

#[test]
fn the_recipe_clears_a_terragrunt_unit() {
    let cloud = Cloud::start();
    let (mut runner, unit) = (Machine::runner(&cloud), Project::empty());
    runner.sandbox.set("TG_TF_PATH", "terraform");
    let configure = |sign_in: &str| {
        let generate = "generate = { path = \"backend.tf\", if_exists = \"overwrite\" }";
        unit.write("terragrunt.hcl", &format!("remote_state {{\nbackend = \"azurerm\"\n{generate}\nconfig = {{\n{}{sign_in}}}\n}}\n", blob_settings()));
    };
    unit.write("main.tf", "output a { value = 1 }");
    let mut recipe = Recipe::new(HEADING, &runner, unit.path());
    recipe
        .commands
        .retain(|command| command.ends_with("state check") || command.contains("terragrunt"));
    configure(&own_sign_in());
    shell(
        &runner,
        unit.path(),
        "azbroker exec -- terragrunt run -- init",
    )
    .success();
    assert_secret_only_in(
        &runner,
        &[unit.path()],
        &[
            "terragrunt.hcl",
            "backend.tf",
            ".terraform/terraform.tfstate",
        ],
    );

    assert_mentions(
        &recipe.next("state check").exits(1).stdout,
        &["./terragrunt.hcl:11: clear-credential: client_secret"],
    );
    configure("");
    cloud.blob.server.take_requests();
    recipe.next("terragrunt").success();
    recipe.end();

    assert_called_only_by(&cloud.blob.server, &runner.identity);
    assert_secret_only_in(&runner, &[unit.path()], &[]);
}

#[test]
fn a_saved_plan_shows_a_secret_that_reaches_a_renamed_provider_through_a_variable() {
    let cloud = Cloud::start();
    let (runner, project) = (Machine::runner(&cloud), Project::empty());
    let program = "terraform {\nrequired_providers {\nid = { source = \"hashicorp/azuread\" }\n}\n}
        variable login {}\nprovider id {\nclient_secret = var.login[\"prod\"]\n}";
    project.write("main.tf", program);
    project.write(
        "terraform.tfvars",
        &format!("login = {{ prod = {CLIENT_SECRET:?} }}"),
    );
    for tool in ["terraform", "tofu"] {
        let script = format!(
            "{tool} plan -out saved >/dev/null; {tool} show -json saved | azbroker state check -"
        );
        let report = shell(&runner, project.path(), &script).exits(1).stdout;
        assert_mentions(
            &report,
            &[
                "clear-credential: prod in variables",
                "client_secret in provider id",
            ],
        );
        assert_no_secrets(&report);
        let report = shell(&runner, project.path(), "azbroker state check saved")
            .exits(1)
            .stdout;
        assert_mentions(
            &report,
            &[
                "saved: clear-credential: prod in the value of variable login",
                "client_secret in provider id of main.tf",
            ],
        );
        assert_no_secrets(&report);
    }
}
