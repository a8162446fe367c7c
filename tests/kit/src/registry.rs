//! An Azure container registry with one image. Only its proxy leads to it.

use aws_lc_rs::digest::{SHA256, digest};

use crate::*;

const RESOURCE: &str = "https://containerregistry.azure.net";
const USER: &str = "00000000-0000-0000-0000-000000000000";
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
/// An empty tar archive.
const LAYER: [u8; 1024] = [0; 1024];

pub struct Registry {
    server: Server,
    pub proxy: Proxy,
}

built_on!(Registry, server: Server);

impl Registry {
    pub const HOST: &str = "mock.azurecr.io";
    pub const IMAGE: &str = "mock.azurecr.io/app:1";

    pub fn start() -> Self {
        let listen = Listen {
            names: vec![Self::HOST.into()],
            ..Listen::tls()
        };
        let server = Server::start(listen, |request, _| {
            route(request).unwrap_or_else(unauthorized)
        });
        Self {
            proxy: Proxy::in_front_of(&server),
            server,
        }
    }

    /// The claims of each caller that was given the manifest since the last call.
    pub fn take_pulls(&self) -> Vec<Claims> {
        let pulls = self
            .take_requests()
            .into_iter()
            .filter(|request| request.path.contains("/manifests/"));
        pulls.filter_map(|request| request.claims()).collect()
    }
}

impl Attach for Registry {
    fn attach_to(&self, sandbox: &mut Sandbox) {
        sandbox.set("HTTPS_PROXY", self.proxy.url()).trust_mocks();
    }
}

fn unauthorized() -> Reply {
    let errors =
        json!({"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]});
    let challenge = format!(
        r#"Bearer realm="https://{0}/oauth2/token",service="{0}""#,
        Registry::HOST
    );
    Reply::json(401, &errors).with_header("www-authenticate", &challenge)
}

/// The registry's own token of that kind, for the holder of `proof` if that is a live token for `audience`.
fn issue(kind: &str, proof: &str, audience: &str) -> Option<Reply> {
    let claims =
        Claims::parse(proof).filter(|claims| claims["aud"] == audience && !claims.expired())?;
    let own =
        json!({"aud": kind, "oid": claims["oid"], "tid": claims["tid"], "exp": now() + 3 * 3600});
    Some(Reply::json(200, &json!({kind: jwt(&own)})))
}

fn route(request: &Request) -> Option<Reply> {
    let names_us = request.form("service").or(request.query("service")) == Some(Registry::HOST);
    match (
        request.method.as_str(),
        request.path.as_str(),
        request.form("grant_type"),
    ) {
        ("POST", "/oauth2/exchange", Some("access_token")) if names_us => {
            issue("refresh_token", request.form("access_token")?, RESOURCE)
        }
        ("POST", "/oauth2/token", Some("refresh_token")) if names_us => issue(
            "access_token",
            request.form("refresh_token")?,
            "refresh_token",
        ),
        ("GET", "/oauth2/token", _) if names_us => {
            let (_, password) = request.basic().filter(|(user, _)| user == USER)?;
            issue("access_token", &password, "refresh_token")
        }
        ("GET" | "HEAD", path, _) if request.claims()?["aud"] == "access_token" => {
            Some(content(path))
        }
        ("PUT", path, _) if request.claims()?["aud"] == "access_token" => {
            // Only a new tag can be pushed, for the blobs that are there.
            let is_tag = path.starts_with("/v2/app/manifests/");
            Some(Reply::new(if is_tag { 201 } else { 404 }, ""))
        }
        _ => None,
    }
}

fn content(path: &str) -> Reply {
    let name = |bytes: &[u8]| {
        format!(
            "sha256:{}",
            String::from_iter(
                digest(&SHA256, bytes)
                    .as_ref()
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
            )
        )
    };
    let part = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": name(bytes), "size": bytes.len()});
    let config = json!({"architecture": "amd64", "os": "linux", "config": {}, "rootfs": {"type": "layers", "diff_ids": [name(&LAYER)]}}).to_string();
    let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": part("config.v1+json", config.as_bytes()), "layers": [part("layer.v1.tar", &LAYER)]}).to_string();
    let blob = [config.as_bytes(), &LAYER]
        .into_iter()
        .find(|bytes| path == format!("/v2/app/blobs/{}", name(bytes)));
    match (path.strip_prefix("/v2/app/manifests/"), blob) {
        (Some(tag), _) if tag == "1" || tag == name(manifest.as_bytes()) => {
            Reply::new(200, manifest.clone())
                .with_header("content-type", MANIFEST_TYPE)
                .with_header("docker-content-digest", &name(manifest.as_bytes()))
        }
        (_, Some(bytes)) => Reply::new(200, bytes),
        _ => Reply::new(if path == "/v2/" { 200 } else { 404 }, "{}"),
    }
}
