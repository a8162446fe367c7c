//! Databricks' SDK for Python, which reads Terraform's `ARM_*` variables and refuses two ways of signing in at once.

use kit::rig::*;
use kit::*;

/// The audience of every Azure Databricks workspace.
const DATABRICKS: &str = "2ff814a6-3304-4ab8-85cb-cd0e6f879c1d";
const OWN_TOKEN: &str = "dapi-PLANTED-personal-token";
const TOKEN_OWNER: &str = "owner@mock.example";

/// A workspace in the home tenant. It calls the bearer of an Entra token by its object id.
fn workspace() -> Server {
    Server::https(|request| match request.path.as_str() {
        "/.well-known/databricks-config" => Reply::json(200, &json!({"workspace_id": "1"})),
        "/aad/auth" => {
            let sign_in = format!("https://{MOCK_HOST}/{TENANT}/oauth2/authorize");
            Reply::new(302, "").with_header("location", &sign_in)
        }
        "/api/2.0/preview/scim/v2/Me" => match request.claims() {
            Some(claims) if claims["aud"] == DATABRICKS && claims["tid"] == TENANT => {
                Reply::json(200, &json!({"userName": claims["oid"]}))
            }
            _ if request.bearer() == Some(OWN_TOKEN) => {
                Reply::json(200, &json!({"userName": TOKEN_OWNER}))
            }
            _ => Reply::json(
                401,
                &json!({"error_code": 401, "message": "Invalid access token."}),
            ),
        },
        _ => Reply::new(404, ""),
    })
}

/// Entra's older token endpoint, to which the SDK sends a client secret.
fn entra_v1() -> Server {
    Server::https(|request| {
        let app = Identity::app();
        let fields = [
            ("grant_type", "client_credentials"),
            ("client_id", &app.client_id),
            ("client_secret", CLIENT_SECRET),
        ];
        let is_valid = request.path == format!("/{TENANT}/oauth2/token")
            && fields
                .iter()
                .all(|(name, value)| request.form(name) == Some(value));
        let Some(resource) = request.form("resource").filter(|_| is_valid) else {
            return Entra::error(
                401,
                "invalid_client",
                7000215,
                "Invalid client secret provided.",
            );
        };
        let token = app.token(resource, now(), now() + 3600);
        Reply::json(
            200,
            &json!({"token_type": "Bearer", "expires_in": "3600", "access_token": token}),
        )
    })
}

fn assert_signs_in_as(mut machine: Machine, user: &str) {
    let (workspace, entra) = (workspace(), entra_v1());
    machine.sandbox.set("DATABRICKS_HOST", workspace.url());
    let python = tools::installed("databricks/bin/python");
    let command = words([
        &*python,
        &tools::program("databricks_me.py"),
        &(entra.url() + "/"),
    ]);
    machine.alone_and_under_exec(&[], &[], command, |output| {
        assert_eq!(output.stdout.trim(), user);
    });
}

fn assert_keeps_its_own_token(mut machine: Machine) {
    machine.sandbox.set("DATABRICKS_TOKEN", OWN_TOKEN);
    assert_signs_in_as(machine, TOKEN_OWNER);
}

#[test]
fn as_a_person() {
    let cloud = Cloud::start();
    assert_signs_in_as(Machine::laptop(&cloud), &Identity::person().object_id);
}

#[test]
fn as_a_service_principal() {
    let cloud = Cloud::start();
    assert_signs_in_as(Machine::pipeline(&cloud), &Identity::app().object_id);
}

#[test]
fn with_its_own_token_beside_a_person() {
    let cloud = Cloud::start();
    assert_keeps_its_own_token(Machine::laptop(&cloud));
}

/// The SDK refuses a token beside `ARM_CLIENT_ID` even with no broker, so this job uses `AZURE_*`.
#[test]
fn with_its_own_token_beside_a_service_principal() {
    let cloud = Cloud::start();
    assert_keeps_its_own_token(Machine::sdk_pipeline(&cloud));
}
