//! The routes, through the real binary. The rules that choose among them are tables in `src/plan/tests.rs`.

use kit::*;

const READS_CLIENT_ID: &str = "output \"id\" { value = data.azurerm_client_config.me.client_id }";
const PROVIDERS_CALL: [&str; 4] = ["az", "account", "get-access-token", "-o=json"];

fn oidc_job(issuer: &Issuer) -> (Sandbox, Entra) {
    let (mut sandbox, entra) = application();
    sandbox.attach(issuer).set("ARM_USE_OIDC", "true");
    (sandbox, entra)
}

fn ask_for_assertion(url: &str, key: &str) -> Reply {
    let url = format!("{url}&audience=api://another");
    Call::get(&url)
        .header("Authorization", &format!("Bearer {key}"))
        .send()
}

#[test]
fn a_module_that_needs_the_endpoint_gets_it_however_it_was_saved() {
    let (mut sandbox, _entra) = runner();
    assert_eq!(
        sandbox
            .exec_as(&[], "terraform plan")
            .cmd
            .var("ARM_USE_MSI"),
        None
    );
    for saved in saved_forms("provider \"azurerm\" {\n  use_cli = false\n}") {
        sandbox.write("main.tf", saved);
        let exec = sandbox.exec_as(&[], "terraform plan");
        assert_eq!(exec.cmd.var("ARM_USE_MSI"), Some("true"));
        exec.cmd
            .ask_as_provider()
            .claims()
            .assert_is(&Identity::app());
    }
}

#[test]
fn the_answer_does_not_depend_on_the_size_of_the_module() {
    let (mut sandbox, _entra) = runner();
    sandbox.write("a.tf", "# Megabytes of notes come first.\n".repeat(200_000));
    sandbox.write("z.tf", READS_CLIENT_ID);
    assert_eq!(
        sandbox
            .exec_as(&[], "terraform plan")
            .cmd
            .var("ARM_USE_MSI"),
        Some("true")
    );
}

#[test]
fn a_module_that_fits_no_route_is_refused_until_the_user_chooses_one() {
    let (mut sandbox, _entra) = runner();
    sandbox.write("id.tf", READS_CLIENT_ID);
    sandbox.write(
        "graph.tf",
        format!("provider \"azuread\" {{ tenant_id = {OTHER_TENANT:?} }}"),
    );
    sandbox
        .refused_exec_as(&[], "terraform plan")
        .says(&["id.tf:1", "graph.tf:1", OTHER_TENANT]);
    for line in ["terraform fmt", "terraform force-unlock 1"] {
        sandbox.exec_as(&[], line).finish(0).success();
    }
    sandbox
        .exec_as(&["--via", "cli"], "terraform plan")
        .cmd
        .run(PROVIDERS_CALL)
        .success();
}

#[test]
fn a_terraform_that_a_wrapper_started_is_asked_about_when_it_wants_a_token() {
    let ((mut sandbox, _entra, _arm), stage) = (runner_with_arm(), Stage::open());
    let words = sandbox.install_puppet_as("terraform plan", &stage);
    let wrapper = sandbox.exec([]);
    std::thread::scope(|scope| {
        scope.spawn(|| wrapper.cmd.run(&words));
        let terraform = stage.wait();
        terraform.run(PROVIDERS_CALL).success();

        sandbox.write("id.tf", READS_CLIENT_ID);
        terraform
            .run(["az", "account", "show", "-o=json"])
            .success();
        terraform
            .run(PROVIDERS_CALL)
            .exits(1)
            .says(&["id.tf:1", "--via endpoint"]);

        sandbox.write("more.tf", "provider \"databricks\" {}");
        terraform
            .run(PROVIDERS_CALL)
            .exits(1)
            .says(&["id.tf:1", "more.tf:1", "no route"]);

        sandbox.write("more.tf", "provider {{{");
        terraform
            .run(PROVIDERS_CALL)
            .exits(1)
            .says(&["more.tf", "not read", "--via cli"]);
        terraform.exit(0);
    });
    wrapper.cmd.run(PROVIDERS_CALL).success();
}

#[test]
fn a_run_that_signs_in_by_oidc_gives_its_providers_a_fresh_assertion_each_time() {
    let issuer = Issuer::github();
    let (sandbox, _entra) = oidc_job(&issuer);
    let exec = sandbox.exec([]);
    let [url, key] =
        ["ARM_OIDC_REQUEST_URL", "ARM_OIDC_REQUEST_TOKEN"].map(|name| exec.cmd.var(name).unwrap());
    issuer.fail_next([Fault::status(503)]);
    let [first, second] = [(); 2].map(|()| {
        Claims::of(
            ask_for_assertion(url, key).value()["value"]
                .as_str()
                .unwrap(),
        )
    });
    assert_ne!(first["jti"], second["jti"]);
    assert_eq!(first["aud"], "api://AzureADTokenExchange");
    // The other routes stay open.
    exec.cmd
        .ask_as_provider()
        .claims()
        .assert_is(&Identity::app());
    az_token(&exec, "-o json").assert_is(&Identity::app());
}

#[test]
fn in_azure_pipelines_a_provider_can_name_its_service_connection() {
    let issuer = Issuer::pipelines();
    let (mut sandbox, _entra) = oidc_job(&issuer);
    let exec = sandbox
        .set(
            "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID",
            Issuer::SERVICE_CONNECTION,
        )
        .exec([]);
    let [url, key] =
        ["ARM_OIDC_REQUEST_URL", "ARM_OIDC_REQUEST_TOKEN"].map(|name| exec.cmd.var(name).unwrap());
    let ask =
        |connection| ask_for_assertion(&format!("{url}&serviceConnectionId={connection}"), key);
    assert!(ask(Issuer::SERVICE_CONNECTION).value()["oidcToken"].is_string());
    assert_mentions(
        &ask("another").refusal("source_failed"),
        &["No service connection"],
    );
}

#[test]
fn an_assertion_goes_to_no_other_key_and_comes_from_no_other_broker() {
    let issuer = Issuer::github();
    let (mut sandbox, _entra) = oidc_job(&issuer);
    let daemons_key = "k".repeat(40);
    let key_file = sandbox.write("key", &daemons_key);
    sandbox.set("AZBROKER_KEY_FILE", key_file);
    let url_of = |broker: &Endpoint| format!("{}/oidc/assertion?api-version=1", broker.url);
    let key_of = |exec: &Exec| exec.cmd.var("IDENTITY_HEADER").unwrap().to_owned();

    let (run, daemon) = (sandbox.exec([]), sandbox.serve());
    let inner = run.nest(&sandbox, [], &[]);
    for (broker, key) in [
        (&run.endpoint, daemons_key.clone()),
        (&run.endpoint, key_of(&inner)),
        (&daemon.endpoint, daemons_key),
    ] {
        ask_for_assertion(&url_of(broker), &key).refusal("not_admitted");
    }
    let others = [
        inner,
        sandbox.exec(["--allow-tenants", TENANT]),
        sandbox.exec(["--via", "cli"]),
        sandbox.exec(["--client-id-aliases", "old"]),
    ];
    for other in &others {
        assert_eq!(
            ["ARM_USE_OIDC", "ARM_OIDC_REQUEST_TOKEN"].map(|name| other.cmd.var(name)),
            [None; 2]
        );
        ask_for_assertion(&url_of(other), &key_of(other)).refusal("not_allowed");
    }
}

#[test]
fn the_real_az_is_the_runs_identity_in_the_runs_subscription_or_signed_out() {
    let (mut sandbox, real) = laptop_in_two_tenants();
    let own_folder = real.config_folder.to_str().unwrap();
    sandbox.set("AZURE_CONFIG_DIR", own_folder);
    let by_full_path = [
        &sandbox.bin().join("az").display().to_string(),
        "account",
        "get-access-token",
    ];
    let entra = Entra::start();
    for via in ["auto", "endpoint"] {
        assert_eq!(
            sandbox.exec(["--via", via]).cmd.var("AZURE_CONFIG_DIR"),
            Some(own_folder)
        );
        let moved = sandbox.exec(["--via", via, "--subscription-id", SECOND_SUBSCRIPTION]);
        assert_ne!(moved.cmd.var("AZURE_CONFIG_DIR"), Some(own_folder));
    }
    sandbox.attach(&entra).use_secret(&Identity::app());
    for via in ["auto", "endpoint"] {
        let exec = sandbox.exec(["--via", via]);
        exec.cmd.run(by_full_path).exits(1).says(&["az login"]);
        az_token(&exec, "-o json").assert_is(&Identity::app());
        exec.nest(&sandbox, [], &[]).cmd.run(by_full_path).exits(1);
    }
}

#[test]
fn env_takes_the_same_route_unless_it_cannot_extend_path() {
    let (mut sandbox, _az) = laptop_in_two_tenants();
    let shell = sandbox.run(["env", "--format", "json"]).json()["set"].take();
    assert!(shell["ARM_USE_MSI"].is_null() && shell["AZBROKER_STAND_IN"].is_string());
    for flags in [["--format", "dotenv"], ["--url", "http://127.0.0.1:7"]] {
        let file = sandbox
            .run([&["env"][..], &flags].concat())
            .success()
            .stdout;
        assert!(
            file.contains("ARM_USE_MSI") && !file.contains("AZBROKER_STAND_IN"),
            "{file}"
        );
    }
    let github = sandbox
        .set("ARM_USE_MSI", "true")
        .run(["env", "--format", "github"])
        .success();
    assert!(
        github.stdout.contains("ARM_USE_MSI=false"),
        "{}",
        github.stdout
    );
}
