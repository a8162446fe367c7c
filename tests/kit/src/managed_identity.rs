//! The hosts that hand out managed identities: IMDS, App Service, Arc and Cloud Shell.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    Attach, Identity, Listen, Reply, Request, Sandbox, Script, Server, TOKEN_PATH,
    UNKNOWN_RESOURCE, json, unique_id,
};

const IDENTITY_HEADER: &str = "PLANTED-identity-header";
const ARC_KEY: &str = "PLANTED-arc-key";

#[derive(Clone)]
enum Host {
    Imds,
    AppService,
    Arc { key_file: PathBuf },
    CloudShell,
}

pub struct ManagedIdentity {
    server: Server,
    host: Host,
    identities: Arc<Mutex<Vec<Identity>>>,
}

super::built_on!(ManagedIdentity, server: Server);

impl ManagedIdentity {
    /// A virtual machine with these identities, which may be none.
    pub fn imds(identities: impl Into<Vec<Identity>>) -> Self {
        Self::imds_on(0, identities)
    }

    pub fn imds_on(port: u16, identities: impl Into<Vec<Identity>>) -> Self {
        Self::start(port, Host::Imds, identities.into())
    }

    /// App Service, Functions or Container Apps.
    pub fn app_service(identities: impl Into<Vec<Identity>>) -> Self {
        Self::start(0, Host::AppService, identities.into())
    }

    /// An Arc agent whose challenge names a key file that it writes in `key_folder`.
    /// Like the older agents, it ignores selectors.
    pub fn arc(key_folder: &Path) -> Self {
        let key_file = key_folder.join(format!("{}.key", unique_id()));
        std::fs::write(&key_file, ARC_KEY).unwrap();
        Self::start(0, Host::Arc { key_file }, vec![Identity::system()])
    }

    pub fn cloud_shell() -> Self {
        Self::start(0, Host::CloudShell, vec![Identity::person()])
    }

    pub fn set_identities(&self, identities: impl Into<Vec<Identity>>) {
        *self.identities.lock() = identities.into();
    }

    fn start(port: u16, host: Host, identities: Vec<Identity>) -> Self {
        let identities = Arc::new(Mutex::new(identities));
        let (kind, known) = (host.clone(), identities.clone());
        let listen = Listen {
            port,
            ..Listen::default()
        };
        let server = Server::start(listen, move |request, script| {
            let reply = kind.answer(request, script, &known.lock());
            let reply = reply.unwrap_or_else(|refusal| refusal);
            match kind {
                Host::Imds => reply.with_header("server", "IMDS/150.870.65.1"),
                _ => reply,
            }
        });
        Self {
            server,
            host,
            identities,
        }
    }
}

impl Drop for ManagedIdentity {
    fn drop(&mut self) {
        if let Host::Arc { key_file } = &self.host {
            let _ = std::fs::remove_file(key_file);
        }
    }
}

impl Attach for ManagedIdentity {
    fn attach_to(&self, sandbox: &mut Sandbox) {
        let endpoint = self.url() + self.host.path();
        match self.host {
            Host::Imds => sandbox.set("AZBROKER_IMDS_URL", self.url()),
            // The platform sets the older pair as well.
            Host::AppService => sandbox
                .set("IDENTITY_ENDPOINT", &endpoint)
                .set("IDENTITY_HEADER", IDENTITY_HEADER)
                .set("MSI_ENDPOINT", &endpoint)
                .set("MSI_SECRET", IDENTITY_HEADER),
            Host::Arc { .. } => sandbox
                .set("IDENTITY_ENDPOINT", endpoint)
                .set("IMDS_ENDPOINT", self.url()),
            Host::CloudShell => sandbox.set("MSI_ENDPOINT", endpoint),
        };
    }
}

impl Host {
    fn path(&self) -> &'static str {
        match self {
            Self::Imds | Self::Arc { .. } => TOKEN_PATH,
            Self::AppService => "/msi/token",
            Self::CloudShell => "/oauth2/token",
        }
    }

    fn error(&self, status: u16, code: &str, text: &str) -> Reply {
        let body = match self {
            Self::AppService => json!({"statusCode": status, "message": text}),
            Self::CloudShell => json!({"error": {"code": code, "message": text}}),
            _ => json!({"error": code, "error_description": text}),
        };
        Reply::json(status, &body)
    }

    fn require(&self, holds: bool, text: &str) -> Result<(), Reply> {
        let refusal = || self.error(400, "invalid_request", text);
        holds.then_some(()).ok_or_else(refusal)
    }

    fn admit(&self, request: &Request) -> Result<(), Reply> {
        if request.path.trim_end_matches('/') != self.path() {
            return Err(self.error(404, "not_found", "Not found"));
        }
        let (method, oldest_version) = match self {
            Self::Imds => ("GET", ""),
            Self::AppService => ("GET", "2019-08-01"),
            Self::Arc { .. } => ("GET", "2019-11-01"),
            Self::CloudShell => ("POST", ""),
        };
        if request.method != method {
            return Err(self.error(405, "invalid_request", "Method not allowed"));
        }
        let version = request.query("api-version");
        let version_known = version.is_some_and(|v| v >= oldest_version && v >= "2018-02-01");
        self.require(version_known || method == "POST", "Invalid api-version")?;
        let mut names: Vec<_> = request.query_pairs.iter().map(|pair| &pair.0).collect();
        names.sort();
        let distinct = names.windows(2).all(|pair| pair[0] != pair[1]);
        self.require(distinct, "A query variable is repeated")?;
        let direct = request.header("x-forwarded-for").is_none();
        self.require(direct, "Proxies are not supported")?;
        if let Self::AppService = self {
            return match request.header("x-identity-header") {
                Some(IDENTITY_HEADER) => Ok(()),
                _ => Err(self.error(401, "unauthorized", "Invalid X-IDENTITY-HEADER")),
            };
        }
        let guarded = request.header("metadata") == Some("true");
        self.require(guarded, "Required metadata header not specified")?;
        if let Self::Arc { key_file } = self
            && request.header("authorization") != Some(&format!("Basic {ARC_KEY}"))
        {
            let challenge = format!("Basic realm={}", key_file.display());
            let refusal = self.error(401, "unauthorized_client", "Missing Basic Authorization");
            return Err(refusal.with_header("www-authenticate", &challenge));
        }
        Ok(())
    }

    fn select<'a>(&self, request: &Request, all: &'a [Identity]) -> Result<&'a Identity, Reply> {
        let (names, missing): (&[&str], _) = match self {
            Self::Imds => (
                &["client_id", "object_id", "msi_res_id"],
                "Identity not found",
            ),
            Self::AppService => (
                &["client_id", "object_id", "principal_id", "mi_res_id"],
                "Unable to load the proper Managed Identity.",
            ),
            _ => (&[], "Identity not found"),
        };
        let given = |name: &&'static str| Some((*name, request.query(name)?));
        let selectors: Vec<_> = names.iter().filter_map(given).collect();
        self.require(selectors.len() < 2, "Only one identity may be specified")?;
        let found = match selectors.first() {
            Some((name, value)) => all.iter().find(|identity| {
                value.eq_ignore_ascii_case(match *name {
                    "client_id" => &identity.client_id,
                    "object_id" | "principal_id" => &identity.object_id,
                    _ => identity.resource_id(),
                })
            }),
            None => match all.iter().find(|identity| !identity.is_user_assigned()) {
                None if matches!(self, Self::Imds) => {
                    let text = "Multiple user assigned identities exist, please specify the \
                                clientId / resourceId of the identity in the token request";
                    self.require(all.len() < 2, text)?;
                    all.first()
                }
                system => system,
            },
        };
        found.ok_or_else(|| self.error(400, "invalid_request", missing))
    }

    fn answer(&self, request: &Request, script: &Script, all: &[Identity]) -> Result<Reply, Reply> {
        self.admit(request)?;
        let resource = request.resource().unwrap_or_default();
        let text = "Required query variable 'resource' is missing";
        self.require(!resource.is_empty(), text)?;
        let identity = self.select(request, all)?;
        if resource == UNKNOWN_RESOURCE || resource.ends_with("/.default") {
            let text = super::entra::unknown_resource(resource);
            return Err(self.error(400, "invalid_resource", &format!("AADSTS500011: {text}")));
        }
        let issued = script.issue(identity, resource);
        let mut body = json!({
            "access_token": issued.token,
            "expires_on": issued.expires_on.to_string(),
            "resource": resource,
            "token_type": "Bearer",
        });
        if matches!(self, Self::Imds | Self::AppService) {
            body["client_id"] = json!(identity.client_id);
        }
        if !matches!(self, Self::AppService) {
            // Counted from when the token was issued, not from now.
            body["expires_in"] = json!(issued.expires_in.to_string());
            body["not_before"] = json!((issued.expires_on - issued.expires_in).to_string());
        }
        Ok(Reply::json(200, &body))
    }
}
