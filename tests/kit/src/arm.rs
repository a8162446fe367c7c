//! As much of Azure Resource Manager as a sign-in needs.

use super::{
    Attach, Claims, Listen, OTHER_TENANT, OTHER_TENANT_SUBSCRIPTION, Reply, Request,
    SECOND_SUBSCRIPTION, SUBSCRIPTION, Sandbox, Server, TENANT, Value, json,
};

const SUBSCRIPTIONS: [(&str, &str, &str); 3] = [
    (SUBSCRIPTION, "Mock One", TENANT),
    (SECOND_SUBSCRIPTION, "Mock Two", TENANT),
    (OTHER_TENANT_SUBSCRIPTION, "Mock Three", OTHER_TENANT),
];

pub struct Arm {
    server: Server,
}

super::built_on!(Arm, server: Server);

impl Arm {
    pub fn start() -> Self {
        Self::start_with(Listen::tls(), |_| Self::error(404, "NotFound"))
    }

    /// `fallback` gets every request but `GET /subscriptions` and `GET /tenants`, unchecked.
    pub fn start_with(
        listen: Listen,
        fallback: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let server = Server::start(listen, move |request, _| {
            let list = match (request.method.as_str(), request.path.trim_matches('/')) {
                ("GET", "subscriptions") => subscriptions,
                ("GET", "tenants") => tenants,
                _ => return fallback(request),
            };
            match Self::authorize(request) {
                Ok(claims) => Reply::json(200, &json!({"value": list(&claims)})),
                Err(refusal) => refusal,
            }
        });
        Self { server }
    }

    /// Asks for an `api-version` and a live token for this mock's URL, or for any cloud's ARM.
    pub fn authorize(request: &Request) -> Result<Claims, Reply> {
        let Some(claims) = request.claims() else {
            return Err(Self::error(401, "InvalidAuthenticationToken"));
        };
        let audience = claims.text("aud").trim_end_matches('/');
        if audience != request.origin && !audience.starts_with("https://management.") {
            return Err(Self::error(401, "InvalidAuthenticationTokenAudience"));
        }
        match request.query("api-version") {
            Some(_) => Ok(claims),
            None => Err(Self::error(400, "MissingApiVersionParameter")),
        }
    }

    pub fn error(status: u16, code: &str) -> Reply {
        let message = format!("The mock ARM refused the request: {code}.");
        Reply::json(
            status,
            &json!({"error": {"code": code, "message": message}}),
        )
    }
}

impl Attach for Arm {
    fn attach_to(&self, sandbox: &mut Sandbox) {
        sandbox.set("AZBROKER_ARM_URL", self.url()).trust_mocks();
    }
}

fn subscriptions(claims: &Claims) -> Vec<Value> {
    let visible = SUBSCRIPTIONS.iter().filter(|row| claims["tid"] == row.2);
    let describe = |(id, name, tenant): &(&str, &str, &str)| {
        json!({
            "id": format!("/subscriptions/{id}"),
            "subscriptionId": id,
            "displayName": name,
            "tenantId": tenant,
            "state": "Enabled",
            "managedByTenants": [],
        })
    };
    visible.map(describe).collect()
}

/// A person sees both tenants, and an application only its token's.
fn tenants(claims: &Claims) -> Vec<Value> {
    let all = [(TENANT, "mock.example"), (OTHER_TENANT, "other.example")];
    let describe = |(id, domain)| {
        json!({
            "id": format!("/tenants/{id}"),
            "tenantId": id,
            "defaultDomain": domain,
            "displayName": domain,
        })
    };
    let visible = |row: &(&str, &str)| claims["idtyp"] == "user" || claims["tid"] == row.0;
    all.into_iter().filter(visible).map(describe).collect()
}
