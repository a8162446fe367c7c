//! The OIDC issuers of GitHub Actions and Azure Pipelines.

use super::{
    Attach, Listen, Reply, Request, Sandbox, Script, Server, json, jwt, now, seconds, unique_id,
};

pub(super) const ISSUER: &str = "https://issuer.mock.test";
pub(super) const AUDIENCE: &str = "api://AzureADTokenExchange";
const JOB_TOKEN: &str = "PLANTED-job-token";

/// An assertion that the mock Entra accepts for `lifetime` seconds. A negative one has expired.
pub fn assertion(lifetime: i64) -> String {
    assertion_for(AUDIENCE, lifetime)
}

fn assertion_for(audience: &str, lifetime: i64) -> String {
    jwt(&json!({
        "iss": ISSUER,
        "sub": "repo:mock/mock:ref:refs/heads/main",
        "aud": audience,
        "jti": unique_id(),
        "iat": now(),
        "exp": now() + lifetime,
    }))
}

/// Its assertions last five minutes, or as `set_lifetime` says.
pub struct Issuer {
    server: Server,
    is_github: bool,
}

super::built_on!(Issuer, server: Server);

impl Issuer {
    /// The only service connection that the Pipelines issuer knows. `attach` does not name it.
    pub const SERVICE_CONNECTION: &str = "5e41ce00-0000-0000-0000-000000000001";

    pub fn github() -> Self {
        Self::start(true, github)
    }

    pub fn pipelines() -> Self {
        Self::start(false, pipelines)
    }

    fn start(is_github: bool, handler: fn(&Request, &Script) -> Reply) -> Self {
        let server = Server::start(Listen::tls(), handler);
        server.set_lifetime(seconds(300));
        Self { server, is_github }
    }
}

/// Sets what the runner itself sets, and no client id or tenant.
impl Attach for Issuer {
    fn attach_to(&self, sandbox: &mut Sandbox) {
        sandbox.trust_mocks();
        if self.is_github {
            let url = self.url() + "/idtoken?api-version=2.0";
            sandbox.set("ACTIONS_ID_TOKEN_REQUEST_URL", url);
            sandbox.set("ACTIONS_ID_TOKEN_REQUEST_TOKEN", JOB_TOKEN);
        } else {
            sandbox.set("SYSTEM_OIDCREQUESTURI", self.url() + "/oidctoken");
            sandbox.set("SYSTEM_ACCESSTOKEN", JOB_TOKEN);
        }
    }
}

fn error(status: u16, message: &str) -> Reply {
    Reply::json(status, &json!({"message": message}))
}

fn github(request: &Request, script: &Script) -> Reply {
    if request.method != "GET" || request.path != "/idtoken" {
        error(404, "Not found")
    } else if request.bearer() != Some(JOB_TOKEN) {
        error(401, "The request token is not valid")
    } else if request.query("api-version") != Some("2.0") {
        error(400, "No api-version was supplied")
    } else {
        let audience = request.query("audience").unwrap_or(ISSUER);
        let value = assertion_for(audience, script.lifetime());
        Reply::json(200, &json!({"value": value}))
    }
}

fn pipelines(request: &Request, script: &Script) -> Reply {
    if request.bearer() != Some(JOB_TOKEN) {
        match request.header("x-tfs-fedauthredirect") {
            Some("Suppress") => error(401, "The user is not authorized to access this resource"),
            _ => Reply::new(302, "<html>Sign in</html>").with_header("location", "/signin"),
        }
    } else if request.method != "POST" {
        error(405, "The requested resource does not support this method")
    } else if request.header("content-length").is_none() {
        error(411, "The request must have a content length")
    } else if request.query("api-version").is_none() {
        error(400, "No api-version was supplied")
    } else if request.query("serviceConnectionId") != Some(Issuer::SERVICE_CONNECTION) {
        error(404, "No service connection found with that identifier")
    } else {
        Reply::json(200, &json!({"oidcToken": assertion(script.lifetime())}))
    }
}
