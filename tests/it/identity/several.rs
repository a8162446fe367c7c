//! Several applications in one environment. A run serves each to whoever names it.

use kit::*;

const SECOND_SECRET: &str = "PLANTED-second-secret";

/// `ARM_*` names `Identity::app` with no credential, and `AZURE_*` has `Identity::other_app` with its secret.
fn two_families() -> (Sandbox, Entra) {
    let (mut sandbox, entra) = application();
    entra.register(Application {
        secret: SECOND_SECRET.into(),
        ..Application::new(Identity::other_app())
    });
    sandbox
        .set("AZURE_CLIENT_ID", Identity::other_app().client_id)
        .set("AZURE_CLIENT_SECRET", SECOND_SECRET);
    (sandbox, entra)
}

fn oidc_job() -> (Sandbox, Entra, Issuer) {
    let ((mut sandbox, entra), issuer) = (application(), Issuer::github());
    sandbox.attach(&issuer).set("ARM_USE_OIDC", "true");
    (sandbox, entra, issuer)
}

#[track_caller]
fn assert_serves_both(broker: &Endpoint, own: &Identity) {
    let other = Identity::other_app();
    broker
        .ask_as(&other.client_id, VAULT)
        .claims()
        .assert_is(&other);
    broker.ask(VAULT).claims().assert_is(own);
    broker
        .ask_as(&Identity::app().client_id, VAULT)
        .claims()
        .assert_is(own);
}

#[test]
fn each_family_signs_in_with_its_own_credential() {
    for first in ["oidc", "secret", "none"] {
        let ((mut sandbox, entra), issuer) = (two_families(), Issuer::github());
        let _az = sandbox.signed_in_az();
        let own = match first {
            "oidc" => (sandbox.attach(&issuer), Identity::app()).1,
            "secret" => (sandbox.use_secret(&Identity::app()), Identity::app()).1,
            _ => Identity::person(),
        };
        // A call of az cannot name an application, so the SDKs must stay on the endpoint.
        let exec = sandbox.exec(["--via", "cli"]);
        assert_eq!(exec.cmd.var("AZURE_TOKEN_CREDENTIALS"), Some("prod"));
        assert_no_secrets(&format!("{:?}", exec.cmd.var("AZURE_CLIENT_SECRET")));
        assert_serves_both(&exec, &own);
        assert_serves_both(&exec.nest(&sandbox, [], &[]), &own);
        for request in entra.requests() {
            let is_second = request.form("client_id") == Some(&Identity::other_app().client_id);
            assert_eq!(
                request.form("client_secret") == Some(SECOND_SECRET),
                is_second,
                "{first}"
            );
        }
        exec.finish(0)
            .says(&["two applications", &Identity::other_app().client_id]);
    }
}

#[test]
fn the_second_application_has_its_own_tenant_and_a_flag_can_make_it_the_first() {
    let (mut sandbox, entra) = two_families();
    let abroad = Identity::other_app().in_tenant(OTHER_TENANT);
    entra.register(Application {
        secret: SECOND_SECRET.into(),
        ..Application::new(abroad.clone())
    });
    let exec = sandbox
        .use_secret(&Identity::app())
        .set("AZURE_TENANT_ID", OTHER_TENANT)
        .exec([]);
    assert_eq!(exec.cmd.var("AZURE_TOKEN_CREDENTIALS"), Some("prod"));
    exec.ask_as(&abroad.client_id, VAULT)
        .claims()
        .assert_is(&abroad);
    exec.ask_as(&Identity::assigned(1).client_id, VAULT)
        .refusal("wrong_identity");

    let flagged = sandbox.exec([
        "--client-id",
        &abroad.client_id,
        "--tenant-id",
        OTHER_TENANT,
    ]);
    flagged.ask(VAULT).claims().assert_is(&abroad);
}

#[test]
fn the_jobs_assertion_serves_any_application_that_trusts_it() {
    let (sandbox, _entra, _issuer) = oidc_job();
    let (exec, other) = (sandbox.exec([]), Identity::other_app());
    assert_serves_both(&exec, &Identity::app());
    exec.nest(&sandbox, ["--client-id", &other.client_id], &[])
        .ask(VAULT)
        .claims()
        .assert_is(&other);
    assert_mentions(
        &exec.ask_as("c11e-unknown", VAULT).refusal("source_failed"),
        &["AADSTS700016"],
    );
    exec.finish(0)
        .says(&["signs in as that application", &other.client_id]);
}

#[test]
fn aliases_come_first_and_expect_principal_holds_for_every_application() {
    let (sandbox, _entra, _issuer) = oidc_job();
    let (own, other) = (Identity::app(), Identity::other_app());
    let ask_other = |exec: Exec| exec.ask_as(&other.client_id, VAULT);
    ask_other(sandbox.exec(["--client-id-aliases", &other.client_id]))
        .claims()
        .assert_is(&own);
    ask_other(sandbox.exec(["--expect-principal", &own.client_id])).refusal("wrong_identity");
    let both = format!("{},{}", own.client_id, other.client_id);
    ask_other(sandbox.exec(["--expect-principal", &both]))
        .claims()
        .assert_is(&other);
}

#[test]
fn a_daemon_serves_one_application_even_to_a_run() {
    let ((mut sandbox, _entra), issuer) = (two_families(), Issuer::github());
    let daemon = sandbox.attach(&issuer).serve();
    daemon.ask(VAULT).claims().assert_is(&Identity::app());
    let run = sandbox.set("AZBROKER_URL", &daemon.url).exec([]);
    for broker in [&daemon.endpoint, &run.endpoint] {
        broker
            .ask_as(&Identity::other_app().client_id, VAULT)
            .refusal("wrong_identity");
    }
}

#[test]
fn a_lone_secret_takes_its_ids_from_the_program_if_that_names_no_others() {
    let (app, other) = (Identity::app(), Identity::other_app());
    let stack = |id: &str| {
        format!("config:\n  azure-native:clientId: {id}\n  azure-native:tenantId: {TENANT}\n")
    };
    let (mut sandbox, _entra) = runner();
    sandbox.unset("ARM_CLIENT_ID").unset("ARM_TENANT_ID");
    sandbox.write("Pulumi.yaml", "name: a\nruntime: yaml\n");
    sandbox.write("Pulumi.dev.yaml", stack(&app.client_id));
    sandbox
        .exec_as(&[], "pulumi up")
        .ask_as(&app.client_id, VAULT)
        .claims()
        .assert_is(&app);
    sandbox.write("Pulumi.prod.yaml", stack(&other.client_id));
    sandbox
        .refused_exec_as(&[], "pulumi up")
        .says(&["ARM_CLIENT_ID"]);
}

#[test]
fn one_providers_id_does_not_become_the_whole_runs() {
    let (mut laptop, _az) = laptop_in_two_tenants();
    laptop.write(
        "main.tf",
        format!(
            "provider \"azurerm\" {{}}\nprovider \"azuread\" {{ tenant_id = {OTHER_TENANT:?} }}"
        ),
    );
    assert_eq!(
        laptop
            .set("ARM_USE_OIDC", "true")
            .exec_as(&[], "terraform plan")
            .cmd
            .var("ARM_SUBSCRIPTION_ID"),
        Some(SUBSCRIPTION)
    );

    let (mut runner, _entra) = runner();
    let named = format!(
        "provider \"azuread\" {{ client_id = {:?} }}\n",
        Identity::app().client_id
    );
    for rest in [
        "provider \"azurerm\" {}",
        "provider \"azurerm\" { client_id = var.client }",
    ] {
        runner
            .unset("ARM_CLIENT_ID")
            .write("main.tf", named.clone() + rest);
        runner
            .refused_exec_as(&[], "terraform plan")
            .says(&["ARM_CLIENT_ID"]);
    }
}

#[test]
fn a_secret_stays_with_its_id_when_that_is_in_a_file_or_in_the_program() {
    let app = Identity::app();
    for place in ["file", "program"] {
        let (mut sandbox, _entra) = two_families();
        sandbox
            .unset("ARM_CLIENT_ID")
            .set("ARM_CLIENT_SECRET", CLIENT_SECRET);
        get_token(&sandbox)
            .claims()
            .assert_is(&Identity::other_app());
        match place {
            "file" => {
                let file = sandbox.write("id", &app.client_id);
                sandbox.set("ARM_CLIENT_ID_FILE_PATH", file);
            }
            _ => {
                _ = sandbox.write(
                    "main.tf",
                    format!("provider \"azurerm\" {{ client_id = {:?} }}", app.client_id),
                )
            }
        }
        assert_serves_both(&sandbox.exec_as(&[], "terraform plan"), &app);
    }
}
