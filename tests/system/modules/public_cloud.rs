//! Mocks under the public cloud's names, for azd, which knows no custom cloud. Only a mock proxy leads to them.

use kit::*;

const ARM_HOST: &str = "management.azure.com";
const ENTRA_HOST: &str = "login.microsoftonline.com";

pub struct PublicCloud {
    pub arm: Arm,
    _entra: Entra,
    proxy: Proxy,
}

impl PublicCloud {
    pub fn start() -> Self {
        let named = |host: &str| Listen {
            names: vec![host.into()],
            ..Listen::tls()
        };
        let arm = Arm::start_with(named(ARM_HOST), |call| {
            answer(call).unwrap_or_else(|refusal| refusal)
        });
        let entra = Entra::start_on(named(ENTRA_HOST));
        let proxy = Proxy::for_hosts(&[(ARM_HOST, &arm), (ENTRA_HOST, &entra)]);
        Self {
            arm,
            _entra: entra,
            proxy,
        }
    }

    /// The parameters of the latest deployment.
    pub fn deployed_parameters(&self) -> Value {
        let mut calls = self.arm.requests().into_iter().rev();
        let deployment = calls
            .find(|call| call.method == "PUT")
            .expect("a deployment");
        deployment.json()["properties"]["parameters"].take()
    }
}

impl Attach for PublicCloud {
    fn attach_to(&self, sandbox: &mut Sandbox) {
        sandbox.set("HTTPS_PROXY", self.proxy.url());
    }
}

/// One subscription, in which every deployment succeeds at once.
fn answer(call: &Request) -> Result<Reply, Reply> {
    if Arm::authorize(call)?["tid"] != TENANT {
        return Err(Arm::error(401, "InvalidAuthenticationTokenTenant"));
    }
    let path = call.path.to_lowercase();
    let rest = path.strip_prefix(&format!("/subscriptions/{SUBSCRIPTION}"));
    let rest = rest.ok_or_else(|| Arm::error(404, "SubscriptionNotFound"))?;
    let segments = Vec::from_iter(rest.split('/').filter(|part| !part.is_empty()));
    let body = match (call.method.as_str(), &segments[..]) {
        ("GET", []) => {
            json!({"id": path, "subscriptionId": SUBSCRIPTION, "displayName": "Mock One", "tenantId": TENANT})
        }
        ("GET", ["locations"]) => json!({"value": [{
            "name": "westeurope",
            "displayName": "West Europe",
            "regionalDisplayName": "(Europe) West Europe",
            "metadata": {"regionType": "Physical"},
        }]}),
        ("GET", ["resourcegroups"] | ["providers", _, "deployments"] | [.., "operations"]) => {
            json!({"value": []})
        }
        ("POST", ["providers", _, "calculatetemplatehash"]) => json!({"templateHash": "1"}),
        (
            _,
            ["providers", _, "deployments", name]
            | ["providers", _, "deployments", name, "validate"],
        ) => json!({
            "id": path,
            "name": name,
            "type": "Microsoft.Resources/deployments",
            "location": "westeurope",
            "properties": {"provisioningState": "Succeeded", "timestamp": "2026-01-01T00:00:00Z", "templateHash": "1", "outputs": {}, "outputResources": []},
        }),
        _ => return Err(Arm::error(404, "NotFound")),
    };
    Ok(Reply::json(200, &body))
}
