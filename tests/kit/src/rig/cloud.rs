//! One custom Azure cloud: Entra, ARM with resource groups, Graph and Blob storage.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Blob, tools};
use crate::*;

/// A resource group that every subscription has from the start.
pub const EXISTING_GROUP: &str = "existing";

/// The id of the only group that Graph has.
pub const GROUP_IN_OTHER_TENANT: &str = "bbbbbbbb-9009-0000-0000-000000000001";

const SUBSCRIPTION_TENANTS: [(&str, &str); 3] = [
    (SUBSCRIPTION, TENANT),
    (SECOND_SUBSCRIPTION, TENANT),
    (OTHER_TENANT_SUBSCRIPTION, OTHER_TENANT),
];

/// Resource groups by their ids, in lower case.
type Groups = Arc<Mutex<BTreeMap<String, Value>>>;

pub struct Cloud {
    pub entra: Entra,
    pub arm: Arm,
    pub graph: Server,
    pub blob: Blob,
    groups: Groups,
    /// Storage accounts are addressed by host name, and only this proxy resolves those names.
    proxy: Proxy,
}

impl Cloud {
    pub fn start() -> Self {
        tools::assert_network_is_loopback_only();
        Self::on_any_network()
    }

    /// This is for the tutorial, whose reader has a network. No test may use it.
    pub fn on_any_network() -> Self {
        let (entra, graph, blob) = (Entra::start(), Server::https(graph), Blob::start());
        let manager = ResourceManager::new(&entra, &graph, &blob);
        let groups = manager.groups.clone();
        let arm = Arm::start_with(Listen::tls(), move |request| {
            manager.answer(request).unwrap_or_else(|refusal| refusal)
        });
        Self {
            entra,
            arm,
            graph,
            blob,
            groups,
            proxy: Proxy::start(),
        }
    }

    /// Checks and clears the calls that ARM has recorded.
    #[track_caller]
    pub fn assert_arm_called_only_by(&self, identity: &Identity) -> Vec<Request> {
        assert_called_only_by(&self.arm, identity)
    }

    /// The recorded calls to ARM that act in this subscription.
    pub fn calls_in(&self, subscription: &str) -> Vec<Request> {
        let mut calls = self.arm.requests();
        calls.retain(|call| call.path.contains(subscription));
        calls
    }

    /// Checks that there are such calls, and that all are by `identity`.
    #[track_caller]
    pub fn assert_subscription_used_only_by(&self, subscription: &str, identity: &Identity) {
        let calls = self.calls_in(subscription);
        assert!(!calls.is_empty(), "nobody used {subscription}");
        for call in calls {
            call.claims().expect("a live token").assert_is(identity);
        }
    }

    /// Whether the default subscription has this resource group.
    pub fn has_group(&self, name: &str) -> bool {
        let id = format!("/subscriptions/{SUBSCRIPTION}/resourcegroups/{name}");
        self.groups.lock().contains_key(&id)
    }
}

impl Attach for Cloud {
    fn attach_to(&self, sandbox: &mut Sandbox) {
        sandbox.attach(&self.entra).attach(&self.arm);
        let host = format!("127.0.0.1:{}", self.arm.port());
        let authorities = sandbox.var("SSL_CERT_FILE");
        sandbox
            .set("AZBROKER_GRAPH_URL", self.graph.url())
            .set("AZURE_AUTHORITY_HOST", self.entra.url())
            .set("ARM_METADATA_HOSTNAME", &host)
            .set("ARM_METADATA_HOST", host)
            .set("REQUESTS_CA_BUNDLE", &authorities)
            .set("NODE_EXTRA_CA_CERTS", authorities)
            .set("HTTPS_PROXY", self.proxy.url());
    }
}

/// Takes a server's calls, and returns those with credentials: at least one, and all by `identity`.
#[track_caller]
pub fn assert_called_only_by(server: &Server, identity: &Identity) -> Vec<Request> {
    let mut calls = server.take_requests();
    calls.retain(|call| call.header("authorization").is_some());
    assert!(!calls.is_empty(), "nobody called {}", server.url());
    for call in &calls {
        call.claims().expect("a live token").assert_is(identity);
    }
    calls
}

struct ResourceManager {
    metadata: Value,
    groups: Groups,
}

impl ResourceManager {
    fn new(entra: &Entra, graph: &Server, blob: &Blob) -> Self {
        let metadata = json!({
            "name": "Mock",
            "microsoftGraphResourceId": graph.url(),
            "suffixes": {"storage": blob.suffix(), "keyVaultDns": "vault.mock.test"},
            "authentication": {
                "loginEndpoint": entra.url(),
                "tenant": "common",
                "identityProvider": "AAD",
            },
        });
        let existing = SUBSCRIPTION_TENANTS.map(|(subscription, _)| {
            let group = group(
                subscription,
                EXISTING_GROUP,
                &json!({"location": "westeurope"}),
            );
            (group["id"].as_str().unwrap().to_lowercase(), group)
        });
        Self {
            metadata,
            groups: Arc::new(Mutex::new(existing.into())),
        }
    }

    fn answer(&self, request: &Request) -> Result<Reply, Reply> {
        let path = request.path.to_lowercase();
        let segments: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let (subscription, rest) = match segments[..] {
            ["metadata", "endpoints"] => return Ok(self.metadata(request)),
            ["subscriptions", subscription, ref rest @ ..] => (subscription, rest),
            _ => return Err(Arm::error(404, "NotFound")),
        };
        let claims = Arm::authorize(request)?;
        match SUBSCRIPTION_TENANTS
            .iter()
            .find(|row| row.0 == subscription)
        {
            None => return Err(Arm::error(404, "SubscriptionNotFound")),
            Some((_, tenant)) if claims["tid"] != *tenant => {
                return Err(Arm::error(401, "InvalidAuthenticationTokenTenant"));
            }
            Some(_) => {}
        }
        let id = format!("/{}", segments.join("/"));
        let missing = || Arm::error(404, "ResourceGroupNotFound");
        let mut groups = self.groups.lock();
        let body = match (request.method.as_str(), rest) {
            ("GET", ["providers"] | ["resourcegroups", _, "resources"]) => json!({"value": []}),
            ("GET", ["resourcegroups"]) => {
                let own = groups.iter().filter(|(key, _)| key.starts_with(&id));
                json!({"value": own.map(|(_, group)| group).collect::<Vec<_>>()})
            }
            ("GET", ["resourcegroups", _]) => groups.get(&id).ok_or_else(missing)?.clone(),
            ("GET", ["resourcegroups", _, "providers", _, "registries", name]) => json!({
                "id": id,
                "name": name,
                "location": "westeurope",
                "sku": {"name": "Basic"},
                "properties": {"loginServer": Registry::HOST},
            }),
            ("PUT", ["resourcegroups", name]) => {
                let group = group(subscription, name, &request.json());
                groups.insert(id, group.clone());
                group
            }
            ("DELETE", ["resourcegroups", _]) => {
                groups.remove(&id).ok_or_else(missing)?;
                return Ok(Reply::new(200, ""));
            }
            _ => return Err(Arm::error(404, "NotFound")),
        };
        Ok(Reply::json(200, &body))
    }

    fn metadata(&self, request: &Request) -> Reply {
        let mut metadata = self.metadata.clone();
        metadata["resourceManager"] = json!(request.origin);
        metadata["authentication"]["audiences"] = json!([request.origin]);
        Reply::json(200, &metadata)
    }
}

fn group(subscription: &str, name: &str, wanted: &Value) -> Value {
    json!({
        "id": format!("/subscriptions/{subscription}/resourceGroups/{name}"),
        "name": name,
        "type": "Microsoft.Resources/resourceGroups",
        "location": wanted["location"],
        "tags": wanted["tags"],
        "properties": {"provisioningState": "Succeeded"},
    })
}

fn graph(request: &Request) -> Reply {
    let error = |status, code| {
        let error = json!({"code": code, "message": "The mock Graph refused the request."});
        Reply::json(status, &json!({"error": error}))
    };
    let for_graph = |claims: &Claims| claims.text("aud").trim_end_matches('/') == request.origin;
    let Some(claims) = request.claims().filter(for_graph) else {
        return error(401, "InvalidAuthenticationToken");
    };
    // Like the real Graph, it takes the tenant from the token alone.
    let is_abroad = claims["tid"] == OTHER_TENANT;
    let segments = Vec::from_iter(request.path.split('/').skip(2));
    let body = match (request.method.as_str(), &segments[..]) {
        ("GET", ["domains"]) => {
            let name = if is_abroad {
                "other.example"
            } else {
                "mock.example"
            };
            json!({"value": [{"id": name, "isDefault": true, "isVerified": true}]})
        }
        ("GET", ["groups", id]) if is_abroad && *id == GROUP_IN_OTHER_TENANT => {
            json!({"id": id, "displayName": "Admins", "securityEnabled": true, "mailEnabled": false, "groupTypes": []})
        }
        ("GET", ["groups", id, _]) if is_abroad && *id == GROUP_IN_OTHER_TENANT => {
            json!({"value": []})
        }
        ("GET", ["groups", ..]) => return error(404, "Request_ResourceNotFound"),
        _ => return error(400, "BadRequest"),
    };
    Reply::json(200, &body)
}
