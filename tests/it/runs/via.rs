//! Which route `via = auto` takes, and what `exec` says about the program.

use kit::*;

use Route::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    Endpoint,
    Cli,
}

fn route_of(exec: &Exec) -> Route {
    // Both routes stay open, whichever is taken.
    exec.cmd.ask_as_provider().token();
    match ["ARM_USE_MSI", "AZURE_TOKEN_CREDENTIALS"].map(|name| exec.cmd.var(name)) {
        [Some("true"), Some("prod")] => Endpoint,
        [None, Some("AzureCLICredential")] => Cli,
        other => panic!("a mix of routes: {other:?}"),
    }
}

fn provider(settings: &str) -> String {
    format!("provider \"azurerm\" {{\n{settings}\n}}\n")
}

#[test]
fn auto_leaves_the_endpoint_only_where_that_would_go_wrong() {
    let tf = |settings: &str| vec![("main.tf", provider(settings))];
    let pulumi = |name, text: &str| {
        vec![
            ("Pulumi.yaml", "name: a\nruntime: python\n".to_owned()),
            (name, text.into()),
        ]
    };
    let other = format!("tenant_id = {OTHER_TENANT:?}");
    let call = "module \"a\" { source = \"./.lib\" }";
    let cache =
        r#"{"backend": {"type": "azurerm", "config": {"use_cli": false, "tenant_id": null}}}"#;
    // The routes are for an application, a person with one tenant, and a person with two.
    #[rustfmt::skip]
    let table = [
        (vec![],                                              None, [Endpoint, Endpoint, Cli]),
        (tf(&format!("tenant_id = {TENANT:?}")),              None, [Endpoint, Endpoint, Cli]),
        (tf(&other),                                          None, [Cli, Cli, Cli]),
        (vec![("a/b/main.tf", provider(&other))],             None, [Cli, Cli, Cli]),
        (tf("tenant_id = var.tenant"),                        None, [Endpoint, Cli, Cli]),
        (tf("auxiliary_tenant_ids = [\"b\"]"),                None, [Cli, Cli, Cli]),
        (tf(&format!("{other}\nuse_cli = false")),            None, [Endpoint, Endpoint, Endpoint]),
        (tf(&format!("{other}\nuse_cli = var.cli")),          None, [Endpoint, Endpoint, Endpoint]),
        (vec![("main.tf", call.into()), (".lib/main.tf", provider(&other))], None, [Cli, Cli, Cli]),
        (vec![(".terraform/terraform.tfstate", cache.into())], None, [Endpoint, Endpoint, Endpoint]),
        (vec![("b.conf", other.clone())], Some(("TF_CLI_ARGS_init", "-backend-config b.conf")), [Cli, Cli, Cli]),
        (vec![],     Some(("TF_CLI_ARGS", "-backend-config='use_cli=false'")), [Endpoint, Endpoint, Endpoint]),
        (vec![("a.tf", "provider \"databricks\" {}".into())], None, [Cli, Cli, Cli]),
        (pulumi("requirements.txt", "pulumi-azure-native"),   None, [Endpoint, Cli, Cli]),
        (pulumi("requirements.txt", "pulumi-azuread"),        None, [Cli, Cli, Cli]),
        (pulumi("Pulumi.a.yaml", "config: {azure:tenantId: b}"), None, [Cli, Cli, Cli]),
        (vec![],     Some(("ARM_AUXILIARY_TENANT_IDS", OTHER_TENANT)), [Cli, Cli, Cli]),
        (vec![],     Some(("DATABRICKS_HOST", "https://a.mock.test")), [Cli, Cli, Cli]),
        (tf(&other), Some(("ARM_USE_CLI", "false")),                   [Endpoint, Endpoint, Endpoint]),
        (tf(&other), Some(("AZBROKER_VIA", "endpoint")),               [Endpoint, Endpoint, Endpoint]),
        (vec![],     Some(("AZBROKER_VIA", "cli")),                    [Cli, Cli, Cli]),
    ];
    for (files, variable, expected) in table {
        let ((application, _entra), (person, _az), (guest, _other_az)) =
            (runner(), laptop(), laptop_in_two_tenants());
        let routes = [application, person, guest].map(|mut sandbox| {
            files
                .iter()
                .for_each(|(name, text)| drop(sandbox.write(name, text)));
            variable.map(|(name, value)| sandbox.set(name, value));
            route_of(&sandbox.exec([]))
        });
        assert_eq!(routes, expected, "{files:?} {variable:?}");
    }
}

#[test]
fn a_program_reads_the_same_however_it_was_saved() {
    let (sandbox, _entra) = runner();
    for saved in saved_forms(&provider(&format!("tenant_id = {OTHER_TENANT:?}"))) {
        sandbox.write("main.tf", saved);
        assert_eq!(route_of(&sandbox.exec([])), Cli);
    }
}

#[test]
fn what_the_endpoint_cannot_serve_and_what_bypasses_it_is_said_before_the_command_starts() {
    let both = format!("{TENANT},{OTHER_TENANT}");
    for (settings, words) in [
        (
            &*format!("use_cli = false\ntenant_id = {OTHER_TENANT:?}"),
            &[OTHER_TENANT, "--via cli"][..],
        ),
        ("tenant_id = var.tenant", &["expression", "--via cli"]),
        (
            "use_cli = var.cli\nauxiliary_tenant_ids = [\"b\"]",
            &["auxiliary", "--via cli"],
        ),
        (
            "client_secret = \"PLANTED\"",
            &["main.tf", "client_secret", "by itself"],
        ),
    ] {
        let (sandbox, _entra) = runner();
        sandbox.write("main.tf", provider(settings));
        let exec = sandbox.exec(["--allow-tenants", &both]);
        exec.process.wait_for_line("running as");
        assert_mentions(&exec.process.stderr(), words);
    }
}

#[test]
fn a_huge_or_broken_file_does_not_stop_the_run() {
    let (sandbox, _entra) = runner();
    sandbox.write("broken.tf", "provider {{{ \"${");
    sandbox.write("huge.tf", "a = 1\n".repeat(4_000_000));
    sandbox.write("Pulumi.yaml", [0xFF; 1000]);
    let exec = sandbox.exec([]);
    assert_eq!(route_of(&exec), Endpoint);
    exec.finish(0).says(&["only part of the program"]);
}

#[test]
fn under_cli_the_real_az_is_the_runs_identity_or_signed_out() {
    let (mut sandbox, real) = laptop();
    let own_folder = real.config_folder.to_str().unwrap();
    sandbox.set("AZURE_CONFIG_DIR", own_folder);
    assert_eq!(
        sandbox.exec(["--via", "cli"]).cmd.var("AZURE_CONFIG_DIR"),
        Some(own_folder)
    );

    let entra = Entra::start();
    let exec = sandbox
        .attach(&entra)
        .use_secret(&Identity::app())
        .exec(["--via", "cli"]);
    let program = sandbox.bin().join("az").display().to_string();
    exec.cmd
        .run([&program, "account", "get-access-token"])
        .exits(1)
        .says(&["az login"]);
    az_token(&exec, "-o json").assert_is(&Identity::app());
    let inner = exec.nest(&sandbox, ["--via", "endpoint"], &[]);
    assert_eq!(inner.cmd.var("AZURE_CONFIG_DIR"), Some(own_folder));
}

#[test]
fn env_keeps_the_endpoint_unless_it_is_told_otherwise() {
    let (sandbox, _az) = laptop_in_two_tenants();
    let exported = |via| {
        sandbox
            .run(["env", "--format", "json", "--via", via])
            .json()["set"]
            .take()
    };
    assert_eq!(exported("auto")["ARM_USE_MSI"], "true");
    let cli = exported("cli");
    assert!(cli["ARM_USE_MSI"].is_null() && cli["AZBROKER_STAND_IN"].is_string());
}

#[test]
fn a_client_id_that_a_person_answers_for_is_announced_before_the_command_and_only_then() {
    let ((sandbox, _az), id) = (laptop(), Identity::app().client_id);
    sandbox.write(
        "main.tf",
        format!("provider \"azurerm\" {{\n  client_id = {id:?}\n}}\n"),
    );
    let run = sandbox.exec([]);
    run.process.wait_for_line("running as");
    assert_mentions(
        &run.process.stderr(),
        &[&format!("the program names the client id {id}")],
    );
    run.ask_as(&id, VAULT)
        .claims()
        .assert_is(&Identity::person());
    run.ask_as("unforeseen", VAULT).token();
    run.process.wait_for_line("unforeseen");
    assert_eq!(run.finish(0).stderr.matches(&id).count(), 1);
}
