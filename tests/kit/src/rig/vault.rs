//! A Key Vault with one key, whose "encryption" returns its input.

use crate::*;

const DOMAIN: &str = "vault.mock.test";

pub struct Vault {
    pub server: Server,
}

impl Vault {
    /// Like the real one, it names its tenant in a challenge and refuses every other tenant's token.
    pub fn in_tenant(tenant: &'static str) -> Self {
        let listen = Listen {
            names: vec![format!("keys.{DOMAIN}")],
            ..Listen::tls()
        };
        let server = Server::start(listen, move |request, _| answer(request, tenant));
        Self { server }
    }

    pub fn key_url(&self) -> String {
        self.server.url_named(&format!("keys.{DOMAIN}")) + "/keys/main/1"
    }
}

fn answer(request: &Request, tenant: &str) -> Reply {
    let resource = request.origin.replacen("keys.", "", 1);
    let is_valid = |claims: &Claims| claims["aud"] == resource && claims["tid"] == tenant;
    if request.claims().filter(is_valid).is_none() {
        let authority = format!("https://{MOCK_HOST}/{tenant}");
        let challenge = format!(r#"Bearer authorization="{authority}", resource="{resource}""#);
        let body =
            json!({"error": {"code": "Unauthorized", "message": "AKV10032: Invalid issuer."}});
        return Reply::json(401, &body).with_header("www-authenticate", &challenge);
    }
    match request.path.as_str() {
        "/keys/main/1/encrypt" | "/keys/main/1/decrypt" => {
            Reply::json(200, &json!({"value": request.json()["value"]}))
        }
        _ => Reply::new(404, ""),
    }
}
