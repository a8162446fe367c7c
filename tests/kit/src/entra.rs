//! Entra ID: the grants of a service principal, and those that sign a real `az` in.

use std::sync::Arc;

use aws_lc_rs::{digest, signature};
use parking_lot::Mutex;

use super::oidc::{AUDIENCE, ISSUER};
use super::{
    Attach, CLIENT_SECRET, Claims, Identity, Listen, OTHER_TENANT, Reply, Request, Sandbox, Script,
    Server, TENANT, UNKNOWN_RESOURCE, Value, base64url, json, jwt, jwt_part, now,
};

/// A device code is this prefix and the scope, because the later token request does not name the scope.
const DEVICE_CODE: &str = "mock-device-code:";
const REFRESH_TOKEN: &str = "PLANTED-refresh-token";
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// An app registration and the credentials that it accepts.
#[derive(Clone)]
pub struct Application {
    pub identity: Identity,
    pub tenants: Vec<String>,
    pub secret: String,
    /// In DER.
    pub certificates: Vec<Vec<u8>>,
    pub federation_audience: String,
    /// The managed identity whose tokens it takes as assertions.
    pub trusted_identity: Option<Identity>,
}

impl Application {
    /// In its home tenant only, with [`CLIENT_SECRET`] and trust in the mock OIDC issuer.
    pub fn new(identity: Identity) -> Self {
        Self {
            tenants: vec![identity.tenant_id.clone()],
            identity,
            secret: CLIENT_SECRET.into(),
            certificates: Vec::new(),
            federation_audience: AUDIENCE.into(),
            trusted_identity: None,
        }
    }
}

/// Knows two tenants. `Identity::app` and `Identity::person` are in both, `Identity::other_app` in one.
pub struct Entra {
    server: Server,
    applications: Arc<Mutex<Vec<Application>>>,
}

super::built_on!(Entra, server: Server);

impl Entra {
    pub fn start() -> Self {
        Self::start_on(Listen::tls())
    }

    pub fn start_on(listen: Listen) -> Self {
        let mut applications = [Identity::app(), Identity::other_app()].map(Application::new);
        applications[0].tenants.push(OTHER_TENANT.into());
        let applications = Arc::new(Mutex::new(applications.to_vec()));
        let known = applications.clone();
        let server = Server::start(listen, move |request, script| {
            route(request, script, &known.lock()).unwrap_or_else(|refusal| refusal)
        });
        Self {
            server,
            applications,
        }
    }

    pub fn register(&self, application: Application) {
        self.applications.lock().insert(0, application);
    }

    /// Changes the registration of `Identity::app`.
    pub fn change_app(&self, change: impl FnOnce(&mut Application)) {
        let mut all = self.applications.lock();
        let app = all.iter_mut().find(|app| app.identity == Identity::app());
        change(app.unwrap());
    }

    /// An error in Entra's own shape, line breaks included.
    pub fn error(status: u16, error: &str, code: u32, text: &str) -> Reply {
        let id = "0000aaaa-11bb-cccc-dd22-eeeeee333333";
        let time = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%SZ");
        let description = format!(
            "AADSTS{code}: {text}\r\nTrace ID: {id}\r\nCorrelation ID: {id}\r\nTimestamp: {time}"
        );
        let body = json!({
            "error": error,
            "error_description": description,
            "error_codes": [code],
            "timestamp": time.to_string(),
            "trace_id": id,
            "correlation_id": id,
        });
        Reply::json(status, &body)
    }
}

impl Attach for Entra {
    fn attach_to(&self, sandbox: &mut Sandbox) {
        sandbox.set("AZBROKER_AUTHORITY", self.url()).trust_mocks();
    }
}

pub(super) fn unknown_resource(resource: &str) -> String {
    format!("The resource principal named {resource} was not found in the tenant.")
}

fn bad_request(error: &str, code: u32, text: &str) -> Reply {
    Entra::error(400, error, code, text)
}

fn require_of_client(holds: bool, code: u32, text: &str) -> Result<(), Reply> {
    let refusal = || Entra::error(401, "invalid_client", code, text);
    holds.then_some(()).ok_or_else(refusal)
}

fn field<'a>(request: &'a Request, name: &str) -> Result<&'a str, Reply> {
    request.form(name).ok_or_else(|| {
        let text = format!("The request body must contain the following parameter: '{name}'.");
        bad_request("invalid_request", 900144, &text)
    })
}

fn route(request: &Request, script: &Script, apps: &[Application]) -> Result<Reply, Reply> {
    let path = request.path.strip_prefix('/').unwrap_or_default();
    let (named, route) = path.split_once('/').unwrap_or((path, ""));
    let tenant = match named.to_lowercase().as_str() {
        TENANT | "mock.example" | "organizations" | "common" => TENANT,
        OTHER_TENANT | "other.example" => OTHER_TENANT,
        _ => {
            let text = format!("Tenant '{named}' not found.");
            return Err(bad_request("invalid_request", 90002, &text));
        }
    };
    let base = format!("{}/{named}", request.origin);
    let body = match (request.method.as_str(), route) {
        ("GET", "v2.0/.well-known/openid-configuration") => json!({
            "issuer": format!("{base}/v2.0"),
            "authorization_endpoint": format!("{base}/oauth2/v2.0/authorize"),
            "token_endpoint": format!("{base}/oauth2/v2.0/token"),
            "device_authorization_endpoint": format!("{base}/oauth2/v2.0/devicecode"),
        }),
        ("POST", "oauth2/v2.0/devicecode") => json!({
            "device_code": format!("{DEVICE_CODE}{}", field(request, "scope")?),
            "user_code": "MOCKCODE",
            "verification_uri": format!("{base}/device"),
            "expires_in": 900,
            "interval": 1,
            "message": "The mock approves this sign-in at once.",
        }),
        ("POST", "oauth2/v2.0/token") => grant(request, script, tenant, apps)?,
        _ => return Err(Reply::new(404, "")),
    };
    Ok(Reply::json(200, &body))
}

fn grant(
    request: &Request,
    script: &Script,
    tenant: &str,
    apps: &[Application],
) -> Result<Value, Reply> {
    let client_id = field(request, "client_id")?;
    let grant_type = field(request, "grant_type")?;
    let device_code = request.form("device_code");
    let device_scope = device_code.and_then(|code| code.strip_prefix(DEVICE_CODE));
    let identity = match grant_type {
        "client_credentials" => authenticate(request, client_id, tenant, apps)?,
        "refresh_token" if field(request, "refresh_token")? == REFRESH_TOKEN => Identity::person(),
        "urn:ietf:params:oauth:grant-type:device_code" if device_scope.is_some() => {
            Identity::person()
        }
        _ => return Err(bad_request("invalid_grant", 70000, "The grant is invalid.")),
    };
    let identity = identity.in_tenant(tenant);
    let scope = device_scope.map_or_else(|| field(request, "scope"), Ok)?;
    let mut scopes = scope.split(' ');
    let Some(resource) = scopes.find_map(|scope| scope.strip_suffix("/.default")) else {
        let text = format!("The provided value for scope {scope} is not valid.");
        return Err(bad_request("invalid_scope", 1002012, &text));
    };
    if resource == UNKNOWN_RESOURCE || resource.ends_with("/.default") {
        let text = unknown_resource(resource);
        return Err(bad_request("invalid_resource", 500011, &text));
    }
    let issued = script.issue(&identity, resource);
    let mut body = json!({
        "token_type": "Bearer",
        "expires_in": issued.expires_on - script.now(),
        "ext_expires_in": issued.expires_in,
        "access_token": issued.token,
    });
    if grant_type != "client_credentials" {
        let home = json!({"uid": Identity::person().object_id, "utid": TENANT});
        body["scope"] = json!(scope);
        body["refresh_token"] = json!(REFRESH_TOKEN);
        body["client_info"] = json!(base64url(home.to_string()));
        body["id_token"] = json!(jwt(&json!({
            "aud": client_id,
            "iss": format!("{}/{tenant}/v2.0", request.origin),
            "iat": now(),
            "exp": now() + 3600,
            "oid": identity.object_id,
            "sub": identity.object_id,
            "tid": tenant,
            "preferred_username": identity.name(),
        })));
    }
    Ok(body)
}

fn authenticate(
    request: &Request,
    client_id: &str,
    tenant: &str,
    apps: &[Application],
) -> Result<Identity, Reply> {
    let mut in_tenant = apps
        .iter()
        .filter(|app| app.tenants.contains(&tenant.into()));
    let Some(app) = in_tenant.find(|app| app.identity.client_id.eq_ignore_ascii_case(client_id))
    else {
        let text = format!(
            "Application with identifier '{client_id}' was not found in the directory '{tenant}'."
        );
        return Err(bad_request("unauthorized_client", 700016, &text));
    };
    match (
        request.form("client_secret"),
        request.form("client_assertion"),
    ) {
        (Some(secret), None) => require_of_client(
            secret == app.secret,
            7000215,
            "Invalid client secret provided. Ensure the secret being sent in the request is the \
             client secret value, not the client secret ID.",
        ),
        (None, Some(assertion)) => check_assertion(request, assertion, app),
        _ => require_of_client(
            false,
            7000218,
            "The request body must contain the following parameter: 'client_assertion' or \
             'client_secret'.",
        ),
    }?;
    Ok(app.identity.clone())
}

fn check_assertion(request: &Request, assertion: &str, app: &Application) -> Result<(), Reply> {
    let typed = field(request, "client_assertion_type")? == ASSERTION_TYPE;
    let claims = Claims::parse(assertion).filter(|_| typed && assertion.trim() == assertion);
    require_of_client(
        claims.is_some(),
        50027,
        "JWT token is invalid or malformed.",
    )?;
    let claims = claims.unwrap();
    let current = !claims.expired() && claims["nbf"].as_i64().unwrap_or(0) <= now() + 300;
    let text = "Client assertion is not within its valid time range.";
    require_of_client(current, 700024, text)?;
    let client_id = &app.identity.client_id;
    if !claims.text("iss").eq_ignore_ascii_case(client_id) {
        let text = "No matching federated identity record found for presented assertion";
        let trusted = claims["iss"] == ISSUER
            || app
                .trusted_identity
                .as_ref()
                .is_some_and(|identity| claims.is(identity));
        require_of_client(trusted, 700211, &format!("{text} issuer."))?;
        let meant = claims["aud"] == app.federation_audience;
        return require_of_client(meant, 700212, &format!("{text} audience."));
    }
    let about_itself = claims["sub"] == claims["iss"] && claims["jti"].is_string();
    let text = "Client assertion application identifier doesn't match 'client_id' parameter.";
    require_of_client(about_itself, 700021, text)?;
    let meant = claims["aud"] == format!("{}{}", request.origin, request.path);
    let text = "Client assertion audience claim does not match Realm issuer.";
    require_of_client(meant, 700023, text)?;
    let signed = |certificate: &Vec<u8>| verify(assertion, certificate).is_some();
    let text =
        "The certificate used to sign the client assertion is not registered on application.";
    require_of_client(app.certificates.iter().any(signed), 700027, text)
}

/// Succeeds when the header names this certificate and the signature is by its key.
fn verify(assertion: &str, certificate: &[u8]) -> Option<()> {
    let header: Value = serde_json::from_slice(&jwt_part(assertion, 0)?).ok()?;
    let names_it = |name: &str, hash| {
        let thumbprint = base64url(digest::digest(hash, certificate));
        header[name].as_str().map(|text| text.trim_end_matches('=')) == Some(&thumbprint)
    };
    let named =
        names_it("x5t#S256", &digest::SHA256) || names_it("x5t", &digest::SHA1_FOR_LEGACY_USE_ONLY);
    let algorithm = match header["alg"].as_str().filter(|_| named)? {
        "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
        "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
        _ => return None,
    };
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let key = &parsed.public_key().subject_public_key.data;
    let (signed, _) = assertion.rsplit_once('.')?;
    signature::UnparsedPublicKey::new(algorithm, key)
        .verify(signed.as_bytes(), &jwt_part(assertion, 2)?)
        .ok()
}
