//! Assertions from `oidc_command` and from a managed identity.

use kit::*;

#[cfg(unix)]
mod command {
    use super::*;

    /// An application whose command is a shell script, with one awkward argument.
    fn with_command(script: &str) -> (Sandbox, Entra) {
        let (mut sandbox, entra) = application();
        sandbox.write_program("bin/agent", &format!("#!/bin/sh\n{script}\n"));
        sandbox.write(SETTINGS_FILE, r#"oidc_command = ["agent", "a, 'b' $(c)"]"#);
        sandbox
            .set("RUST_LOG", "trace")
            .set("ASSERTION", assertion(300));
        (sandbox, entra)
    }

    #[test]
    fn it_runs_for_each_exchange_with_its_arguments_and_the_audience() {
        let (sandbox, entra) = with_command(
            r#"echo "$#:$1:$AZBROKER_OIDC_AUDIENCE" >>"$HOME/calls"; printf '%s\r\n' "$ASSERTION""#,
        );
        let daemon = ready(&sandbox);
        daemon.ask(VAULT).claims().assert_is(&Identity::app());
        let calls = std::fs::read_to_string(sandbox.home().join("calls")).unwrap();
        assert_eq!(
            calls,
            "1:a, 'b' $(c):api://AzureADTokenExchange\n".repeat(2)
        );
        assert_eq!(entra.count(), 2);
    }

    #[test]
    fn one_that_hangs_floods_fails_or_prints_rubbish_is_named_and_its_output_is_not() {
        for (script, cause) in [
            (
                "echo PLANTED; exec /bin/sleep 600",
                "oidc_command did not finish in 6s",
            ),
            (
                "exec /usr/bin/yes PLANTED",
                "oidc_command printed more than the limit",
            ),
            (
                "echo $ASSERTION; echo PLANTED >&2; exit 3",
                "oidc_command ended with a failure",
            ),
            ("echo PLANTED.a.b", "did not print one JWT"),
            ("echo token: $ASSERTION", "did not print one JWT"),
            ("read -r line", "ended with a failure"),
        ] {
            let (mut sandbox, entra) = with_command(script);
            let _az = sandbox.set("AZBROKER_REQUEST_TIMEOUT", "8s").signed_in_az();
            no_token(&sandbox, &[cause]);
            assert_eq!(entra.count(), 0);
        }
    }

    #[test]
    fn it_never_comes_from_the_working_folder() {
        let (mut sandbox, _entra) = with_command("echo $ASSERTION");
        sandbox
            .run(["token", "--oidc-command", "bin/agent"])
            .exits(2)
            .says(&["relative"]);
        sandbox
            .run(["token", "--oidc-command", "agent --plain words"])
            .claims()
            .assert_is(&Identity::app());
        sandbox
            .run(["token", "--oidc-command", "agent 'quoted words'"])
            .exits(2)
            .says(&["a list"]);
        no_token(sandbox.set("PATH", "bin"), &["not on PATH"]);
    }
}

fn with_trusted_identity(trusted: Identity) -> (Sandbox, Entra, ManagedIdentity) {
    let (mut sandbox, entra) = application();
    let imds = ManagedIdentity::imds([
        Identity::system(),
        Identity::assigned(1),
        Identity::assigned(2),
    ]);
    entra.change_app(|app| app.trusted_identity = Some(trusted));
    sandbox.attach(&imds).set(
        "AZBROKER_MANAGED_IDENTITY_CLIENT_ID",
        Identity::assigned(1).client_id,
    );
    (sandbox, entra, imds)
}

#[test]
fn a_managed_identity_is_the_applications_credential_in_another_tenant() {
    let (mut sandbox, _entra, _imds) = with_trusted_identity(Identity::assigned(1));
    let claims = get_token(sandbox.set("ARM_TENANT_ID", OTHER_TENANT)).claims();
    claims.assert_is(&Identity::app().in_tenant(OTHER_TENANT));
}

#[test]
fn an_identity_that_is_not_trusted_or_not_there_gives_no_token_of_the_hosts() {
    let (mut sandbox, _entra, _imds) = with_trusted_identity(Identity::assigned(2));
    no_token(&sandbox, &["AADSTS700211"]);
    sandbox.set(
        "AZBROKER_MANAGED_IDENTITY_CLIENT_ID",
        Identity::assigned(3).client_id,
    );
    no_token(&sandbox, &["managed_identity_client_id"]);
    no_token(sandbox.unset("ARM_CLIENT_ID"), &["no client id"]);
    sandbox
        .run(["token", "--oidc-token-file", "file"])
        .exits(2)
        .says(&["leave one out"]);
}
