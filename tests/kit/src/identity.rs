//! The made-up tenants and principals, and the tokens that stand for them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

/// Part of every mock secret and token, so that one search finds any leak.
pub const PLANTED: &str = "PLANTED";
pub const CLIENT_SECRET: &str = "PLANTED.client+secret=_";

pub const TENANT: &str = "aaaaaaaa-0000-0000-0000-00000000000a";
pub const OTHER_TENANT: &str = "bbbbbbbb-0000-0000-0000-00000000000b";
/// In [`TENANT`], as is [`SECOND_SUBSCRIPTION`].
pub const SUBSCRIPTION: &str = "11111111-0000-0000-0000-000000000001";
pub const SECOND_SUBSCRIPTION: &str = "22222222-0000-0000-0000-000000000002";
pub const OTHER_TENANT_SUBSCRIPTION: &str = "33333333-0000-0000-0000-000000000003";
pub const AZURE_CLI_CLIENT_ID: &str = "04b07795-8ddb-461a-bbee-02f9e1bf7b46";

pub const VAULT: &str = "https://vault.azure.net";
pub const STORAGE: &str = "https://storage.azure.com";
pub const DATABASE: &str = "https://database.windows.net/";
/// Every mock refuses this, as Azure does a resource that it does not know.
pub const UNKNOWN_RESOURCE: &str = "https://unknown.mock.test";

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Person { name: String },
    Application,
    Managed { resource_id: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub tenant_id: String,
    pub object_id: String,
    pub client_id: String,
    pub kind: Kind,
}

impl Identity {
    fn numbered(number: u32, kind: Kind) -> Self {
        Self {
            tenant_id: TENANT.into(),
            object_id: format!("{}-0b1d-0000-0000-{number:012}", &TENANT[..8]),
            client_id: match kind {
                Kind::Person { .. } => AZURE_CLI_CLIENT_ID.into(),
                _ => format!("c11e0000-0000-0000-0000-{number:012}"),
            },
            kind,
        }
    }

    fn managed(number: u32, resource: &str) -> Self {
        let resource_id =
            format!("/subscriptions/{SUBSCRIPTION}/resourcegroups/mock/providers/{resource}");
        Self::numbered(number, Kind::Managed { resource_id })
    }

    pub fn person() -> Self {
        let name = "dev@mock.example".into();
        Self::numbered(1, Kind::Person { name })
    }

    pub fn other_person() -> Self {
        let name = "admin@mock.example".into();
        Self::numbered(2, Kind::Person { name })
    }

    /// A service principal.
    pub fn app() -> Self {
        Self::numbered(11, Kind::Application)
    }

    pub fn other_app() -> Self {
        Self::numbered(12, Kind::Application)
    }

    /// A system-assigned managed identity.
    pub fn system() -> Self {
        Self::managed(20, "Microsoft.Compute/virtualMachines/runner")
    }

    /// The user-assigned managed identity with this number.
    pub fn assigned(number: u32) -> Self {
        let resource = format!("Microsoft.ManagedIdentity/userAssignedIdentities/id{number}");
        Self::managed(100 + number, &resource)
    }

    /// The same account or application in another tenant, where its object id differs.
    pub fn in_tenant(&self, tenant: &str) -> Self {
        Self {
            tenant_id: tenant.into(),
            object_id: format!("{}{}", &tenant[..8], &self.object_id[8..]),
            ..self.clone()
        }
    }

    /// A person's sign-in name, or else the client id.
    pub fn name(&self) -> &str {
        match &self.kind {
            Kind::Person { name } => name,
            _ => &self.client_id,
        }
    }

    /// A managed identity's ARM id. Empty for the others.
    pub fn resource_id(&self) -> &str {
        match &self.kind {
            Kind::Managed { resource_id } => resource_id,
            _ => "",
        }
    }

    pub fn is_user_assigned(&self) -> bool {
        self.resource_id().contains("/userAssignedIdentities/")
    }

    /// A new access token, unlike any other.
    pub fn token(&self, resource: &str, issued_at: i64, expires_on: i64) -> String {
        let mut claims = json!({
            "aud": resource,
            "iss": format!("https://sts.windows.net/{}/", self.tenant_id),
            "iat": issued_at,
            "nbf": issued_at,
            "exp": expires_on,
            "appid": self.client_id,
            "idtyp": "app",
            "oid": self.object_id,
            "sub": self.object_id,
            "tid": self.tenant_id,
            "uti": unique_id(),
            "ver": "1.0",
        });
        match &self.kind {
            Kind::Person { name } => {
                claims["idtyp"] = json!("user");
                claims["upn"] = json!(name);
                claims["unique_name"] = json!(name);
                claims["scp"] = json!("user_impersonation");
            }
            Kind::Managed { resource_id } => claims["xms_mirid"] = json!(resource_id),
            Kind::Application => {}
        }
        jwt(&claims)
    }
}

pub fn unique_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// A JWT whose signature is only the leak marker.
pub fn jwt(claims: &Value) -> String {
    let header = base64url(r#"{"typ":"JWT","alg":"RS256","kid":"mock"}"#);
    let payload = base64url(claims.to_string());
    format!("{header}.{payload}.{PLANTED}signature")
}

/// Decodes a JWT's header (0), payload (1) or signature (2).
pub fn jwt_part(token: &str, index: usize) -> Option<Vec<u8>> {
    let parts: Vec<_> = token.split('.').collect();
    (parts.len() == 3).then(|| URL_SAFE_NO_PAD.decode(parts[index]).ok())?
}

/// A JWT's payload. Index it as JSON: `claims["aud"]`.
#[derive(Clone, Debug)]
pub struct Claims {
    payload: Value,
}

super::built_on!(Claims, payload: Value);

impl Claims {
    pub fn parse(token: &str) -> Option<Self> {
        let payload = serde_json::from_slice(&jwt_part(token, 1)?).ok()?;
        Some(Self { payload })
    }

    #[track_caller]
    pub fn of(token: &str) -> Self {
        Self::parse(token.trim()).unwrap_or_else(|| panic!("not a JWT: {token:?}"))
    }

    pub fn text(&self, name: &str) -> &str {
        self[name].as_str().unwrap_or_default()
    }

    pub fn is(&self, identity: &Identity) -> bool {
        self["oid"] == identity.object_id && self["tid"] == identity.tenant_id
    }

    #[track_caller]
    pub fn assert_is(&self, identity: &Identity) -> &Self {
        assert!(
            self.is(identity),
            "the wrong identity: {} is not {identity:?}",
            self.payload
        );
        self
    }

    pub fn expired(&self) -> bool {
        // MSAL gives an assertion fractions of a second.
        (self["exp"].as_f64()).is_none_or(|exp| exp <= super::now() as f64)
    }
}
