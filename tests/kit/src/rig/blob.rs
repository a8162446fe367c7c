//! A storage account in each tenant. Each has one container, whose blobs have leases, and accepts only its own tenant's tokens.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::*;

const DOMAIN: &str = "storage.mock.test";
const MODIFIED: &str = "Thu, 01 Jan 2026 00:00:00 GMT";
const ACCOUNTS: [(&str, &str); 2] = [
    (Blob::ACCOUNT, TENANT),
    (Blob::OTHER_TENANT_ACCOUNT, OTHER_TENANT),
];

pub struct Blob {
    pub server: Server,
    /// In the order of [`ACCOUNTS`].
    stored: Arc<Mutex<[Container; 2]>>,
}

type Container = BTreeMap<String, Stored>;

#[derive(Default)]
struct Stored {
    content: Vec<u8>,
    metadata: Vec<(String, String)>,
    lease: Option<String>,
}

impl Blob {
    pub const ACCOUNT: &str = "account";
    pub const OTHER_TENANT_ACCOUNT: &str = "guest";
    pub const CONTAINER: &str = "states";
    pub const KEY: &str = "main.tfstate";

    pub fn start() -> Self {
        let stored = Arc::<Mutex<[Container; 2]>>::default();
        let shared = stored.clone();
        let listen = Listen {
            names: vec![format!("*.blob.{DOMAIN}")],
            ..Listen::tls()
        };
        let server = Server::start(listen, move |request, _| {
            let Some(at) = ACCOUNTS.iter().position(|row| Self::is_for(request, row.0)) else {
                return error(400, "InvalidUri");
            };
            answer(request, ACCOUNTS[at].1, &mut shared.lock()[at])
                .unwrap_or_else(|refusal| refusal)
        });
        Self { server, stored }
    }

    /// What follows `ACCOUNT.blob.` in the account's address.
    pub fn suffix(&self) -> String {
        format!("{DOMAIN}:{}", self.server.port())
    }

    /// Whether a request is addressed to this account.
    pub fn is_for(request: &Request, account: &str) -> bool {
        request.origin.starts_with(&format!("https://{account}."))
    }

    /// Whether any account's blob is leased.
    pub fn is_leased(&self) -> bool {
        let stored = self.stored.lock();
        stored
            .iter()
            .flat_map(Container::values)
            .any(|blob| blob.lease.is_some())
    }

    /// The blob [`Self::KEY`] of [`Self::ACCOUNT`] as JSON, or null.
    pub fn state(&self) -> Value {
        let parse = |blob: &Stored| serde_json::from_slice(&blob.content).ok();
        let stored = self.stored.lock();
        stored[0].get(Self::KEY).and_then(parse).unwrap_or_default()
    }
}

fn xml(status: u16, body: &str) -> Reply {
    let document = format!(r#"<?xml version="1.0" encoding="utf-8"?>{body}"#);
    Reply::new(status, document).with_header("content-type", "application/xml")
}

fn listing(kind: &str, entries: &str) -> Reply {
    let body =
        format!("<EnumerationResults><{kind}>{entries}</{kind}><NextMarker/></EnumerationResults>");
    xml(200, &body)
}

fn error(status: u16, code: &str) -> Reply {
    let body = format!("<Error><Code>{code}</Code><Message>{code}</Message></Error>");
    xml(status, &body).with_header("x-ms-error-code", code)
}

fn answer(request: &Request, tenant: &str, stored: &mut Container) -> Result<Reply, Reply> {
    if request.bearer().is_none() {
        return Err(error(403, "KeyBasedAuthenticationNotPermitted"));
    }
    let for_storage = |claims: &Claims| claims.text("aud").trim_end_matches('/') == STORAGE;
    let claims = request.claims().filter(for_storage);
    if claims.is_none_or(|claims| claims["tid"] != tenant) {
        return Err(error(401, "InvalidAuthenticationInfo"));
    }
    let (method, operation) = (request.method.as_str(), request.query("comp"));
    if (method, request.path.trim_matches('/'), operation) == ("GET", "", Some("list")) {
        let only = format!("<Container><Name>{}</Name></Container>", Blob::CONTAINER);
        return Ok(listing("Containers", &only));
    }
    let name = request.path.strip_prefix(&format!("/{}", Blob::CONTAINER));
    let name = name.ok_or_else(|| error(404, "ContainerNotFound"))?;
    if (method, operation) == ("GET", Some("list")) {
        let prefix = request.query("prefix").unwrap_or_default();
        let blobs = stored.iter().filter(|(name, _)| name.starts_with(prefix));
        let entries = String::from_iter(blobs.map(|(name, blob)| blob.entry(name)));
        return Ok(listing("Blobs", &entries));
    }
    let name = name.trim_start_matches('/');
    if (method, operation) == ("PUT", None) {
        stored.entry(name.into()).or_default();
    }
    let blob = stored
        .get_mut(name)
        .ok_or_else(|| error(404, "BlobNotFound"))?;
    match (method, operation) {
        ("GET" | "HEAD", None) => Ok(blob.read()),
        ("PUT", None) => {
            blob.set_metadata(request)?;
            blob.content.clone_from(&request.body);
            Ok(Reply::new(201, ""))
        }
        ("PUT", Some("metadata")) => blob.set_metadata(request).map(|()| Reply::new(200, "")),
        ("PUT", Some("lease")) => blob.change_lease(request),
        _ => Err(error(400, "UnsupportedQueryParameter")),
    }
}

impl Stored {
    fn entry(&self, name: &str) -> String {
        format!(
            "<Blob><Name>{name}</Name><Properties><Creation-Time>{MODIFIED}</Creation-Time>\
             <Last-Modified>{MODIFIED}</Last-Modified><Content-Length>{}</Content-Length>\
             <BlobType>BlockBlob</BlobType></Properties></Blob>",
            self.content.len()
        )
    }

    fn read(&self) -> Reply {
        let (status, state) = match self.lease {
            Some(_) => ("locked", "leased"),
            None => ("unlocked", "available"),
        };
        let mut reply = Reply::new(200, self.content.clone())
            .with_header("content-type", "application/json")
            .with_header("last-modified", MODIFIED)
            .with_header("x-ms-blob-type", "BlockBlob")
            .with_header("x-ms-lease-status", status)
            .with_header("x-ms-lease-state", state);
        reply.headers.extend(self.metadata.clone());
        reply
    }

    fn require_lease(&self, request: &Request) -> Result<(), Reply> {
        let offered = request.header("x-ms-lease-id").filter(|id| !id.is_empty());
        let refusal = || error(412, "LeaseIdMismatchWithBlobOperation");
        let matches = offered == self.lease.as_deref();
        matches.then_some(()).ok_or_else(refusal)
    }

    fn set_metadata(&mut self, request: &Request) -> Result<(), Reply> {
        self.require_lease(request)?;
        self.metadata.clone_from(&request.headers);
        self.metadata
            .retain(|(name, _)| name.starts_with("x-ms-meta-"));
        Ok(())
    }

    fn change_lease(&mut self, request: &Request) -> Result<Reply, Reply> {
        match request.header("x-ms-lease-action") {
            Some("acquire") if self.lease.is_some() => Err(error(409, "LeaseAlreadyPresent")),
            Some("acquire") => {
                let proposed = request.header("x-ms-proposed-lease-id");
                let id = self
                    .lease
                    .insert(proposed.map_or_else(unique_id, Into::into));
                Ok(Reply::new(201, "").with_header("x-ms-lease-id", id))
            }
            Some("release") => {
                self.require_lease(request)?;
                self.lease = None;
                Ok(Reply::new(200, ""))
            }
            _ => Err(error(400, "InvalidHeaderValue")),
        }
    }
}
