//! Errors name the true cause, and carry the upstream's own remedy.

use kit::*;

const ADVICE: &str = "Run the command below to authenticate interactively:\naz logout\naz login";

#[test]
fn azs_own_login_command_is_the_fix_with_the_users_folder() {
    let (mut sandbox, az) = laptop();
    let command = format!("az login --tenant {TENANT} --scope {VAULT}/.default");
    for cause in [
        "AADSTS50076: Use MFA.",
        "AADSTS53003: Blocked.",
        "AADSTS50158: New.",
        "Sorry. Status: Response_Status.Status_InteractionRequired",
    ] {
        let said = format!(
            "ERROR: {cause}\n{ADVICE} --tenant \"{TENANT}\" --scope \"{VAULT}/.default\"\n"
        );
        az.fail(Fault::body(400, &said));
        no_token(&sandbox, &[&format!("run `{command}`")]);
    }
    let folder = az.config_folder.to_str().unwrap();
    no_token(
        sandbox.set("AZURE_CONFIG_DIR", folder),
        &[&format!("'{folder}'"), &command],
    );
}

#[test]
fn a_suggested_command_that_a_shell_would_act_on_is_not_repeated() {
    let (sandbox, az) = laptop();
    for scope in ["$(id)", "a;id", "a|b", "a&b", ">file"] {
        az.fail(Fault::body(
            400,
            &format!("ERROR: AADSTS50076: Use MFA.\n{ADVICE} --scope \"{scope}\"\n"),
        ));
        assert!(!no_token(&sandbox, &["run `az login`"]).contains(scope));
    }
}

#[cfg(unix)]
#[test]
fn azds_message_and_suggestion_are_shown() {
    let mut sandbox = Sandbox::new();
    let azd = sandbox.azd();
    azd.log_in(Identity::person());
    std::fs::remove_file(sandbox.path("bin/azd")).unwrap();
    let login = format!("azd auth login --scope {VAULT}/.default");
    for (suggestion, fix) in [
        (format!("Run `{login}` again."), &*login),
        ("Free some disk.".into(), "Free some disk"),
    ] {
        let said = json!({"error": "fetching token: failed", "message": "The token is stale.", "suggestion": suggestion});
        set_mode(
            &sandbox.write("bin/azd", format!("#!/bin/sh\necho '{said}' >&2\nexit 1\n")),
            0o755,
        );
        no_token(&sandbox, &["The token is stale", "fetching token", fix]);
    }
}

#[test]
fn a_secret_that_was_pasted_or_passed_wrongly_gets_the_likely_cause() {
    let (mut sandbox, _entra) = runner();
    for (secret, cause) in [
        ("\"PLANTED\"", "quotes"),
        ("'PLANTED'", "quotes"),
        ("$(PLANTED)", "not expanded"),
        ("${{ PLANTED }}", "not expanded"),
        ("%PLANTED%", "not expanded"),
        ("PLANTED", "not its id"),
    ] {
        no_token(
            sandbox.set("ARM_CLIENT_SECRET", secret),
            &["AADSTS7000215", cause],
        );
    }
}

#[test]
fn a_token_past_the_limit_is_refused_by_that_name() {
    let reply = json!({"access_token": "x".repeat(65_536), "expires_in": 3600, "ext_expires_in": 3600, "token_type": "Bearer"});
    let fault = Fault::body(200, &reply.to_string());
    let ((with_secret, entra), (with_az, az)) = (runner(), laptop());
    entra.fail(fault.clone());
    az.fail(fault);
    for sandbox in [with_secret, with_az] {
        no_token(&sandbox, &["limit of 32768 bytes"]);
    }
}

#[test]
fn ad_fs_is_named_as_unsupported_and_gets_no_secret() {
    let (mut sandbox, entra) = runner();
    no_token(
        sandbox.set("ARM_TENANT_ID", "adfs"),
        &["AD FS", "not supported"],
    );
    assert_eq!(entra.count(), 0);
}

#[test]
fn a_subscriptions_name_that_cannot_be_looked_up_shows_arms_reason() {
    let (sandbox, _entra, arm) = runner_with_arm();
    arm.fail(Fault::status(503));
    failed_exec(&sandbox, ["--subscription-id", "Mock One"]).says(&[
        "looked up",
        "ARM answered 503",
        "id",
    ]);
}

#[test]
fn with_no_credential_the_fix_fits_the_machine() {
    let fix_on = |sandbox: &Sandbox| {
        let said = sandbox.run(["whoami"]).exits(1).stderr;
        said.split_once("fix: ").unwrap().1.to_owned()
    };
    assert!(fix_on(&Sandbox::new()).starts_with("install the Azure CLI and run `az login`"));
    for (service, advice) in [
        ("GITHUB_ACTIONS", "id-token: write"),
        ("TF_BUILD", "SYSTEM_ACCESSTOKEN"),
        ("GITLAB_CI", "id_tokens:"),
    ] {
        let fix = fix_on(Sandbox::new().set(service, "true"));
        assert!(fix.contains(advice) && !fix.contains("az login"), "{fix}");
    }
    let (sandbox, az, _entra) = with_profiles();
    az.log_out();
    let expected = "choose a profile, with `-p admin` or `-p deploy`; or run `az login`";
    assert!(fix_on(&sandbox).starts_with(expected));
}
