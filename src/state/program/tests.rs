use std::fs;

use super::*;

type Files<'a> = &'a [(&'a str, &'a str)];

const BACKEND: &str = "terraform {\n  backend \"azurerm\" {}\n}\n";
const PROJECT: (&str, &str) = ("Pulumi.yaml", "name: app\nruntime: python\n");

fn folder_with(files: Files) -> tempfile::TempDir {
    let top = tempfile::tempdir().unwrap();
    for (name, text) in [(".git/HEAD", "")].iter().chain(files) {
        let path = top.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    top
}

/// Leading `NAME=value` words are variables.
fn read_in(folder: &Path, line: &str) -> Program {
    let is_variable = |word: &&str| word.starts_with(char::is_uppercase);
    let env = Env::from_iter(
        line.split(' ')
            .take_while(is_variable)
            .filter_map(|word| word.split_once('=')),
    );
    let words = Vec::from_iter(line.split(' ').skip_while(is_variable));
    Program::of(
        &Command {
            folder: folder.into(),
            ..Command::new(&words)
        },
        &env,
    )
}

fn read(line: &str, files: Files) -> Program {
    read_in(folder_with(files).path(), line)
}

fn tenants(program: &Program) -> String {
    Vec::from_iter(program.tenants().iter().map(Id::as_str)).join(" ")
}

fn azuread(tenant: &str) -> String {
    format!("provider \"azuread\" {{\n  tenant_id = \"{tenant}\"\n}}\n")
}

#[test]
fn a_root_module_is_what_terraform_loads_and_nothing_near_it() {
    let (a, b, c) = (azuread("A"), azuread("b"), azuread("c"));
    let local = "module \"m\" { source = \"./lib\" }";
    let remote = "module \"m\" { source = \"org/m/azurerm\" }";
    let installed = r#"{"Modules": [{"Key": "m", "Dir": "got/m"}, {"Key": "m.m", "Dir": "got/inner"}, {"Key": "old", "Dir": "got/old"}]}"#;
    let renamed =
        "terraform {\n required_providers {\n ad = { source = \"hashicorp/azuread\" }\n }\n}";
    #[rustfmt::skip]
    let table: [(&str, Files, &str); _] = [
        ("terraform plan", &[("main.tf", &a), ("sub/main.tf", &b), (".hidden.tf", &b), ("x.tofu", &b)], "a"),
        ("tofu plan", &[("main.tofu", &a)], "a"),
        ("terraform_1.9.8 -chdir=sub plan", &[("main.tf", &a), ("sub/main.tf", &b)], "b"),
        ("terraform plan", &[("a.tf.json", r#"{"provider": {"azuread": [{"tenant_id": "a"}]}}"#)], "a"),
        ("terraform plan", &[("main.tf", &a), ("a_override.tf", &b)], "b"),
        ("terraform plan", &[("v.tf", renamed), ("main.tf", "provider \"ad\" { tenant_id = \"a\" }")], "a"),
        ("terraform plan", &[("main.tf", "provider \"aws\" { tenant_id = \"a\" }")], ""),
        ("terraform plan", &[("main.tf", local), ("lib/main.tf", &a), ("lib/loop.tf", "module \"up\" { source = \"../\" }")], "a"),
        ("terraform plan", &[("main.tf", remote), (".terraform/modules/modules.json", installed), ("got/m/a.tf", &a), ("got/m/m.tf", remote), ("got/inner/a.tf", &b), ("got/old/a.tf", &c)], "a b"),
        ("terraform plan", &[("main.tf", "module \"m\" { source = var.s }"), (".terraform/modules/modules.json", installed), ("got/m/a.tf", &a)], "a"),
        ("terraform force-unlock 1", &[("main.tf", &a)], ""),
        ("TF_DATA_DIR=data terraform plan", &[("main.tf", remote), ("data/modules/modules.json", installed), ("got/m/a.tf", &a)], "a"),
        ("terraform test", &[("main.tf", &a), ("tests/x.tftest.hcl", &b)], "a b"),
        ("terraform plan", &[("main.tf", &a), ("tests/x.tftest.hcl", &b)], "a"),
        ("terraform validate", &[("main.tf", &a)], ""),
        ("terraform plan -out packer.tfplan", &[("main.tf", &a)], "a"),
        ("deploy.sh terraform", &[("main.tf", &a)], ""),
        ("terragrunt plan --working-dir unit", &[("root.hcl", &format!("generate \"p\" {{\ncontents = <<END\n{a}END\n}}")), ("unit/terragrunt.hcl", "")], "a"),
    ];
    for (row, (line, files, expected)) in table.iter().enumerate() {
        let program = read(line, files);
        assert_eq!(
            (tenants(&program).as_str(), program.unread),
            (*expected, None),
            "row {row}: {line}"
        );
    }
}

#[test]
fn a_backend_has_the_settings_that_init_is_given_or_was_given() {
    let cache =
        r#"{"backend": {"type": "azurerm", "config": {"client_id": "cached", "tenant_id": null}}}"#;
    let files = [
        ("main.tf", BACKEND),
        (".terraform/terraform.tfstate", cache),
        ("b.conf", "client_id = \"in-file\""),
    ];
    for (line, client) in [
        ("terraform plan", Some("cached")),
        ("terraform init -reconfigure", None),
        (
            "terraform init -backend-config=client_id=given",
            Some("given"),
        ),
        ("terraform init -backend-config b.conf", Some("in-file")),
        (
            "TF_CLI_ARGS_init=-backend-config='client_id=further' terraform init",
            Some("further"),
        ),
    ] {
        assert_eq!(
            read(line, &files).blocks[0].client.literal(),
            client,
            "{line}"
        );
    }
}

#[test]
fn a_tenant_from_a_variable_has_the_value_that_terraform_would_take() {
    let main = "variable \"t\" { default = \"a\" }\nprovider \"azurerm\" { tenant_id = var.t }";
    let files = [
        ("main.tf", main),
        ("x.auto.tfvars", "t = \"b\"\nu = \"no\""),
        ("prod.tfvars", "t = \"c\""),
        ("dev.tfvars", "t = \"no\""),
    ];
    for (line, present, tenant) in [
        ("terraform plan", 1, "a"),
        ("TF_VAR_t=d terraform plan", 1, "d"),
        ("TF_VAR_t=d terraform plan", 4, "b"),
        ("terraform plan -var-file=prod.tfvars", 4, "c"),
        ("terraform plan -var-file=prod.tfvars -var t=e", 4, "e"),
    ] {
        assert_eq!(tenants(&read(line, &files[..present])), tenant, "{line}");
    }
}

#[test]
fn a_client_config_counts_where_its_client_id_can_be_read() {
    for (text, line) in [
        ("\na = data.azurerm_client_config.x.client_id", Some(2)),
        (
            "a = lower(\"${data.azuread_client_config.x[0].client_id}\")",
            Some(1),
        ),
        ("a = data.azurerm_client_config.x.*.client_id", Some(1)),
        ("a = data.azurerm_client_config.x", Some(1)),
        ("a = data.azurerm_client_config.x[\"client_id\"]", Some(1)),
        ("data \"azurerm_client_config\" \"x\" {}", None),
        ("a = data.azurerm_client_config.x.tenant_id", None),
        ("a = var.azurerm_client_config.tenant_id", None),
        ("a = data.azurerm_client_config.x[0].object_id", None),
        ("  # a = data.azurerm_client_config.x.client_id", None),
        ("depends_on = [\ndata.azurerm_client_config.x,\n]", None),
    ] {
        let place = read("terraform plan", &[("main.tf", text)]).reads_client_id;
        assert_eq!(place.map(|place| place.line), line, "{text}");
    }
}

#[test]
fn a_credential_is_noted_without_its_value() {
    for (setting, found) in [
        (
            "client_secret = \"PLANTED\"",
            Some(("client_secret", false)),
        ),
        (
            "client_certificate_path = var.p",
            Some(("client_certificate_path", true)),
        ),
        ("client_secret = \"\"", None),
        ("client_secret = null", None),
        ("use_oidc = true", None),
    ] {
        let program = read(
            "terraform plan",
            &[("main.tf", &format!("provider \"azurerm\" {{ {setting} }}"))],
        );
        assert_eq!(
            program.blocks[0].credential,
            found.map(|(key, is_computed)| (key.into(), is_computed))
        );
        assert!(!format!("{program:?}").to_uppercase().contains("PLANTED"));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_the_rest_is_read() {
    let program = read(
        "terraform plan",
        &[("a.tf", "provider {{{"), ("b.tf", &azuread("a"))],
    );
    assert_eq!(tenants(&program), "a");
    assert!(program.unread.unwrap().0.ends_with("a.tf"));
}

#[test]
fn the_pulumi_stack_in_use_is_the_one_that_pulumi_would_take() {
    let config = |tenant| format!("config:\n  azure-native:tenantId: {tenant}\n");
    let folder = folder_with(&[
        PROJECT,
        ("Pulumi.dev.yaml", &config("dev")),
        ("Pulumi.prod.yaml", &config("prod")),
        ("sub/a", ""),
    ]);
    let project = folder.path().join(PROJECT.0);
    let hash = aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA1_FOR_LEGACY_USE_ONLY,
        project.to_str().unwrap().as_bytes(),
    );
    let workspace = folder.path().join(format!(
        "workspaces/app-{}-workspace.json",
        hex::encode(hash)
    ));
    fs::create_dir(workspace.parent().unwrap()).unwrap();
    let both = r#"{"stack": "dev", "stacks": {"file://a": "org/app/prod"}}"#;
    for (selected, line, expected) in [
        ("{}", "pulumi up", "dev prod"),
        ("{}", "pulumi -C sub up --stack=org/dev", "dev"),
        ("{}", "pulumi config rm azure:clientId", ""),
        (r#"{"stack": "dev"}"#, "pulumi up", "dev"),
        (r#"{"stack": "dev"}"#, "PULUMI_STACK=prod pulumi up", "prod"),
        (
            r#"{"stack": "dev"}"#,
            "PULUMI_STACK=dev pulumi up -s prod",
            "prod",
        ),
        (both, "PULUMI_BACKEND_URL=file://a pulumi up", "prod"),
        (both, "pulumi up", "dev prod"),
    ] {
        fs::write(&workspace, selected).unwrap();
        let line = format!("PULUMI_HOME={} {line}", folder.path().display());
        assert_eq!(
            tenants(&read_in(folder.path(), &line)),
            expected,
            "{selected} {line}"
        );
    }
}

#[test]
fn an_esc_environment_counts_if_it_imports_or_sets_an_identity() {
    for (environment, counts) in [
        ("[azure/prod]", true),
        ("{imports: [azure/prod]}", true),
        (
            "{values: {environmentVariables: {ARM_OIDC_TOKEN: a}}}",
            true,
        ),
        ("{values: {environmentVariables: {ARM_CLIENT_ID: a}}}", true),
        ("{values: {environmentVariables: {REGION: a}}}", false),
        ("[]", false),
    ] {
        let program = read(
            "pulumi up",
            &[
                PROJECT,
                ("Pulumi.dev.yaml", &format!("environment: {environment}")),
            ],
        );
        assert_eq!(program.environment.is_some(), counts, "{environment}");
    }
}

#[test]
fn packers_azure_builders_are_read_in_both_syntaxes() {
    let files = [
        (
            "a.pkr.hcl",
            "source \"azure-arm\" \"a\" { use_azure_cli_auth = true }\nsource \"docker\" \"b\" {}",
        ),
        (
            "old.json",
            r#"{"builders": [{"type": "azure-arm", "client_secret": ""}, {"type": "docker"}]}"#,
        ),
    ];
    let modes = |line| {
        Vec::from_iter(
            read(line, &files)
                .served()
                .map(|builder| builder.use_cli.is(true)),
        )
    };
    assert_eq!(modes("packer build ."), [true]);
    assert_eq!(modes("packer build old.json"), [false]);
    assert!(modes("packer validate old.json").is_empty());
}
