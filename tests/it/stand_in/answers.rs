//! The calls that the stand-in `az` answers itself, on machines with no real `az`.

use kit::*;

/// A runner with a managed identity and no `az`, on which a laptop's state is used.
fn runner_with_no_az() -> (Exec, ManagedIdentity, (Sandbox, Arm)) {
    let (mut sandbox, imds, arm) = virtual_machine_with_arm();
    sandbox.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    sandbox.set("TZ", "<+0530>-5:30");
    (sandbox.exec([]), imds, (sandbox, arm))
}

#[test]
fn the_version_suits_every_provider() {
    let (exec, _imds, _machine) = runner_with_no_az();
    for line in ["version", "version --output json", "version -o=json"] {
        let answer = az(&exec, line).json();
        let parts = answer["azure-cli"].as_str().unwrap().split('.');
        let version: Vec<u32> = parts.map(|part| part.parse().unwrap()).collect();
        assert!(version >= vec![2, 54, 0] && version < vec![3], "{answer}");
    }
}

#[test]
fn account_show_has_the_subscription_that_was_asked_for_and_tells_scripts_the_type() {
    let (exec, _imds, _machine) = runner_with_no_az();

    for (flags, id) in [
        ("-o json".into(), SUBSCRIPTION),
        ("--only-show-errors".into(), SUBSCRIPTION),
        ("--query @ -o=json".into(), SUBSCRIPTION),
        ("-o=json".into(), SUBSCRIPTION),
        (format!("-o=json -s {SUBSCRIPTION}"), SUBSCRIPTION),
        (
            format!("-o json --subscription {SECOND_SUBSCRIPTION}"),
            SECOND_SUBSCRIPTION,
        ),
    ] {
        let account = az(&exec, &format!("account show {flags}")).json();
        assert_eq!(account["id"], id);
        assert_eq!(account["isDefault"], id == SUBSCRIPTION);
        assert_eq!(account["tenantId"], TENANT);
        assert_eq!(account["environmentName"], "AzureCloud");
        let is_old_provider = flags.starts_with("-o=json");
        assert_eq!(
            account["user"]["type"],
            if is_old_provider {
                "user"
            } else {
                "servicePrincipal"
            }
        );
        assert!(account["name"].is_string() && account["user"]["name"].is_string());
    }
}

#[test]
fn a_subscription_can_be_named_but_an_unknown_name_is_not_guessed() {
    let (exec, _imds, _machine) = runner_with_no_az();
    let show = |name| exec.cmd.run(["az", "account", "show", "-s", name]);
    assert_eq!(show("Mock Two").json()["id"], SECOND_SUBSCRIPTION);
    for unknown in ["Production", "99999999-0000-0000-0000-000000000009"] {
        assert_eq!(show(unknown).exits(1).says(&[unknown]).stdout, "");
    }
}

fn listed(exec: &Exec) -> Vec<(String, bool)> {
    let list = az(exec, "account list -o=json").json();
    let row = |item: &Value| {
        (
            item["id"].as_str().unwrap().into(),
            item["isDefault"] == true,
        )
    };
    list.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn account_list_holds_every_subscription_that_a_provider_block_may_name() {
    let (exec, _imds, _machine) = runner_with_no_az();
    let both = [
        (SUBSCRIPTION.into(), true),
        (SECOND_SUBSCRIPTION.into(), false),
    ];
    assert_eq!(listed(&exec), both);
}

#[test]
fn account_list_still_holds_the_configured_subscription_when_arm_fails() {
    let (exec, _imds, (_sandbox, arm)) = runner_with_no_az();
    arm.fail(Fault::status(403));
    assert_eq!(listed(&exec), [(SUBSCRIPTION.into(), true)]);
}

#[test]
fn with_several_subscriptions_and_none_configured_none_is_picked() {
    let (sandbox, _imds, _arm) = virtual_machine_with_arm();
    let exec = sandbox.exec([]);
    let account = az(&exec, "account show").json();
    assert_eq!([&account["id"], &account["tenantId"]], [TENANT, TENANT]);
    let claims = az_token(&exec, &format!("--resource {VAULT}"));
    claims.assert_is(&Identity::system());
}

#[test]
fn every_clients_spelling_gets_the_token_in_azs_shape() {
    let (exec, imds, _machine) = runner_with_no_az();
    let token = exec.ask(DATABASE).token();
    let (resource, scope) = (
        format!("--resource {DATABASE}"),
        format!("--scope {DATABASE}/.default"),
    );
    for flags in [
        // These are the calls of old azure-native and of HashiCorp's SDK.
        format!("{resource} --subscription {SUBSCRIPTION} -o=json"),
        format!("{scope} --subscription {SECOND_SUBSCRIPTION} -o=json"),
        format!("{scope} --tenant {TENANT} -o=json"),
        // These are the calls of the Go SDK, of the Python, JavaScript, .NET and Java ones, and of the Rust one.
        format!("-o json {resource}"),
        format!("-o json {resource} --subscription {SUBSCRIPTION}"),
        format!(
            "--output json {resource} --tenant {}",
            TENANT.to_uppercase()
        ),
        format!("-o json {scope}"),
        // OpenTofu's backend names both a tenant and a subscription.
        format!("-o json {resource} --tenant {TENANT} --subscription {SUBSCRIPTION}"),
    ] {
        let answer = az(&exec, &format!("account get-access-token {flags}")).json();
        assert_eq!(answer["accessToken"], token, "{flags}");
        assert_eq!(
            [&answer["tokenType"], &answer["tenant"]],
            ["Bearer", TENANT]
        );
        let expires_on = answer["expires_on"].as_i64().expect("a number");
        assert_expires_with(expires_on, &Claims::of(&token));
        // Windows takes its time zone from the system alone.
        if cfg!(unix) {
            let local = jiff::Timestamp::from_second(expires_on + 330 * 60).unwrap();
            let local = local.strftime("%Y-%m-%d %H:%M:%S.000000").to_string();
            assert_eq!(answer["expiresOn"], local);
        }
    }
    assert_eq!(imds.count_for(DATABASE), 1);
}

#[test]
fn with_no_resource_the_token_is_for_arm_and_the_subscription_is_echoed() {
    let (exec, _imds, (_sandbox, arm)) = runner_with_no_az();
    let line = format!("account get-access-token -s {SECOND_SUBSCRIPTION}");
    let answer = az(&exec, &line).json();
    assert_eq!(answer["subscription"], SECOND_SUBSCRIPTION);
    let claims = Claims::of(answer["accessToken"].as_str().unwrap());
    assert_eq!(claims["aud"], arm.url());
}

#[test]
fn under_lazy_it_learns_who_it_is_from_a_token() {
    let mut sandbox = Sandbox::new();
    let host = ManagedIdentity::app_service([Identity::system()]);
    sandbox
        .attach(&host)
        .set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    let exec = sandbox.exec(["--lazy"]);
    assert_eq!(az(&exec, "account show").json()["tenantId"], TENANT);
    let user = az(&exec, "ad signed-in-user show -o=json").json();
    assert_eq!(user["id"], Identity::system().object_id);
    for line in ["ad signed-in-user show", "ad signed-in-user show -o json"] {
        assert_eq!(az(&exec, line).exits(1).says(&["only a person"]).stdout, "");
    }
}

#[test]
fn a_call_that_it_does_not_know_is_never_answered_by_guess() {
    let (exec, _imds, _machine) = runner_with_no_az();
    for (line, named) in [
        ("account show -o table", "`az account show -o table`"),
        ("account list --refresh", "`az account list --refresh`"),
        (
            "keyvault secret set --value=PLANTED -nPLANTED",
            "`az keyvault secret set --value -n`",
        ),
    ] {
        let output = az(&exec, line).exits(1);
        assert_eq!(
            output.says(&["stand-in", named, "install"]).stdout,
            "",
            "{line}"
        );
    }
}

#[test]
fn a_script_runs_with_no_az_installed() {
    let (mut sandbox, _entra, _arm) = runner_with_arm();
    let exec = sandbox.set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION).exec([]);
    let client = Identity::app().client_id;
    for (line, printed) in [
        // The shell has expanded the secret's variable to nothing.
        (
            &*format!("login --service-principal -u {client} -p --tenant mock.example -o none"),
            "",
        ),
        ("login --identity --query length(@)", "2\n"),
        ("account show --query name -o tsv", "Mock One\n"),
        (
            "account show --query {z:user.type,a:state} -o tsv",
            "servicePrincipal\tEnabled\n",
        ),
        (&format!("account set -s {SECOND_SUBSCRIPTION}"), ""),
        (
            "account list --all --query [?isDefault].name -o tsv",
            "Mock Two\n",
        ),
        ("cloud show --query name", "\"AzureCloud\"\n"),
        ("logout", ""),
    ] {
        assert_eq!(az(&exec, line).success().stdout, printed, "{line}");
    }
    assert!(
        az(&exec, "--version")
            .success()
            .stdout
            .starts_with("azure-cli ")
    );
    assert_eq!(
        az_token(&exec, "--resource-type ms-graph")["aud"],
        sandbox.graph_resource()
    );
    az(&exec, "account get-access-token --query accessToken -o tsv")
        .claims()
        .assert_is(&Identity::app());
    az(
        &exec,
        &format!("login --service-principal -u {client} -p x -t other.example"),
    )
    .exits(1)
    .says(&["cannot be changed"]);
}

#[test]
fn a_query_whose_result_would_explode_is_refused() {
    let sandbox = emulated();
    let exec = sandbox.exec([]);
    let list = |step, count| {
        az(
            &exec,
            &format!("account list --query {}", vec![step; count].join("|")),
        )
    };
    for step in ["[@,@]", "{a:@,b:@}", "map(&[@,@],@)"] {
        list(step, 9).success();
        list(step, 60).exits(2).says(&["--query", "limit of 1000"]);
    }
    for (step, count) in [
        ("to_string([@])", 60),
        ("length(join(to_string(@),[].id))", 1),
    ] {
        list(step, count)
            .exits(2)
            .says(&["--query", "limit of 1000"]);
    }
}

#[test]
fn queries_are_read_as_python_reads_them() {
    let (exec, _imds, _machine) = runner_with_no_az();
    for (query, expected) in [
        ("[?state==`Enabled`].name", json!(["Mock One", "Mock Two"])),
        (
            "[?isDefault==`true`].[`x`,'`y`',`1`]",
            json!([["x", "`y`", 1]]),
        ),
        ("[?name>'Mock'].isDefault|[?!@]", json!([false])),
        ("[?missing<'a']", json!([])),
        ("[1::2147483647].name", json!(["Mock Two"])),
    ] {
        let output = exec.cmd.run(["az", "account", "list", "--query", query]);
        assert_eq!(output.json(), expected, "{query}");
    }
}

#[test]
fn the_format_in_azs_config_is_the_default_however_the_file_was_saved() {
    let (exec, _imds, (sandbox, _arm)) = runner_with_no_az();
    for config in saved_forms("[defaults]\noutput = none\n\n# Mine\n[core]\nOutput: TSV") {
        sandbox.write("home/.azure/config", config);
        assert_eq!(
            az(&exec, "account show --query name").success().stdout,
            "Mock One\n"
        );
    }
    assert_eq!(
        az(&exec, "account show --query name -o json").json(),
        "Mock One"
    );
    sandbox.write("home/.azure/config", "[core]\noutput = table\n");
    az(&exec, "login --identity").success();
    az(&exec, &format!("account set -s {SECOND_SUBSCRIPTION}")).success();
    assert_eq!(
        az(&exec, "account show -o=json").json()["id"],
        SECOND_SUBSCRIPTION
    );
}

#[test]
fn a_bad_query_is_wrong_usage_and_never_shows_the_token() {
    let (exec, _imds, _machine) = runner_with_no_az();
    for (query, code) in [
        ("[[", 2),
        (&"(".repeat(1024), 2),
        (&"!".repeat(2000), 2),
        ("keys(@)", 2),
        ("reverse(expires_on)", 1),
        ("nope(accessToken)", 1),
    ] {
        let output = az(&exec, &format!("account get-access-token --query {query}"));
        assert_eq!(output.exits(code).says(&["--query"]).stdout, "");
    }
}

#[test]
fn a_disabled_subscription_is_listed_as_the_profile_has_it() {
    let (sandbox, real) = laptop_in_two_tenants();
    let profile = std::fs::read_to_string(real.profile()).unwrap();
    let (before, after) = profile.rsplit_once("Enabled").unwrap();
    std::fs::write(real.profile(), format!("{before}Disabled{after}")).unwrap();
    let exec = sandbox.exec([]);
    assert_eq!(
        az(&exec, "account list --query [].state").json(),
        json!(["Enabled", "Enabled"])
    );
    assert_eq!(
        az(&exec, "account list --all --query [2].state").json(),
        "Disabled"
    );
}

#[test]
fn bad_arguments_reach_no_source() {
    let (exec, imds, _machine) = runner_with_no_az();
    for flags in [
        format!("--resource {VAULT} --tenant ../common"),
        format!("--resource {VAULT};id"),
        "--resource @file".into(),
        "--scope @file".into(),
    ] {
        let output = az(&exec, &format!("account get-access-token {flags}"));
        assert_eq!(output.exits(1).says(&["azbroker"]).stdout, "", "{flags}");
    }
    for resource in [VAULT, &format!("{VAULT};id"), "@file"] {
        assert_eq!(imds.count_for(resource), 0);
    }
}

#[test]
fn its_errors_are_worded_so_that_sdks_show_them() {
    let (sandbox, real) = laptop_in_two_tenants();
    let exec = sandbox.exec([]);
    let assert_shown = |resource: &str| {
        let line = format!("account get-access-token --resource {resource}");
        // Clients take exit code 127 to mean that `az` is not installed.
        let said = az(&exec, &line)
            .exits(1)
            .says(&["azbroker", "login"])
            .stderr;
        let swallowed = said.contains("az login") || said.contains("az account set");
        assert!(!swallowed, "{said}");
    };
    let advice = "ERROR: Please run 'az login' or 'az account set'.";
    real.fail(Fault::body(400, advice));
    assert_shown(VAULT);
    real.log_out();
    assert_shown(STORAGE);
}

#[test]
fn it_gives_up_on_a_silent_source_by_itself() {
    let (mut sandbox, imds, _arm) = virtual_machine_with_arm();
    let exec = sandbox.set("AZBROKER_REQUEST_TIMEOUT", "10m").exec([]);
    imds.fail(Fault::Silent);
    let output = az(
        &exec,
        &format!("account get-access-token --resource {VAULT}"),
    );
    assert!(output.elapsed < seconds(30));
    output.exits(1).says(&["azbroker", "did not answer"]);
}

#[test]
fn via_cli_sends_providers_to_the_stand_in_and_sdks_to_the_endpoint() {
    let (mut sandbox, _entra, _arm) = runner_with_arm();
    sandbox
        .set("ARM_USE_MSI", "true")
        .set("ARM_USE_CLI", "false");
    let exec = sandbox.exec(["--via", "cli"]);
    for name in ["ARM_USE_MSI", "ARM_USE_CLI", "ARM_CLIENT_SECRET"] {
        assert_eq!(exec.cmd.var(name), None, "{name}");
    }
    az_token(&exec, &format!("--resource {VAULT}")).assert_is(&Identity::app());

    let call = Call::get(exec.cmd.var("IDENTITY_ENDPOINT").unwrap())
        .query("api-version", "2019-08-01")
        .query("resource", VAULT)
        .header(
            "X-IDENTITY-HEADER",
            exec.cmd.var("IDENTITY_HEADER").unwrap(),
        );
    call.send().claims().assert_is(&Identity::app());
}

#[test]
fn env_puts_a_stand_in_for_the_daemon_on_path() {
    let (mut sandbox, _imds, _arm) = virtual_machine_with_arm();
    let serve = sandbox.serve();
    sandbox.set("AZBROKER_LISTEN", serve.url.trim_start_matches("http://"));
    let changes = sandbox
        .run(["env", "--stand-in", "--format", "json"])
        .json();
    for (name, value) in changes["set"].as_object().unwrap() {
        sandbox.set(name, value.as_str().unwrap());
    }
    let show =
        |sandbox: &Sandbox| Process::spawn(sandbox.program("az").args(["account", "show"])).wait();
    assert_eq!(show(&sandbox).json()["tenantId"], TENANT);

    drop(serve);
    assert_eq!(show(&sandbox).exits(1).says(&["azbroker"]).stdout, "");
    show(sandbox.unset("AZBROKER_URL"))
        .exits(1)
        .says(&["AZBROKER_URL"]);
}
