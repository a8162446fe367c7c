//! A JWT's claims, which we read only to show and check the identity. We do not verify the signature.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Map, Value};

use super::{Id, Principal, Secret, from_epoch_seconds, one_line};

#[derive(Clone, Debug, Default)]
pub(crate) struct Claims {
    pub principal: Principal,
    /// A managed identity's ARM path.
    pub arm_path: Option<String>,
    pub issued_at: Option<SystemTime>,
    pub expires_on: Option<SystemTime>,
    /// Whether a person signed in without MFA, by the rule of Azure's built-in policy. A token that does not say how passes.
    pub lacks_mfa: bool,
}

impl Claims {
    /// All fields are `None` for a token that is not a JWT.
    pub(crate) fn read(token: &Secret) -> Self {
        let Some(claims) = payload(token.expose()) else {
            return Self::default();
        };
        let text = |names: &[&str]| names.iter().find_map(|name| claims.get(*name)?.as_str());
        let id = |names: &[&str]| text(names).and_then(Id::parse);
        let time = |name: &str| claims.get(name)?.as_u64().map(from_epoch_seconds);
        let has = |name: &str, value: &str| {
            claims
                .get(name)
                .and_then(Value::as_array)
                .map(|all| all.iter().any(|one| one == value))
        };
        Self {
            lacks_mfa: text(&["idtyp"]) == Some("user")
                && has("amr", "mfa") == Some(false)
                && has("acrs", "p1") != Some(true),
            principal: Principal {
                tenant_id: id(&["tid"]),
                object_id: id(&["oid"]),
                client_id: id(&["appid", "azp"]),
                name: text(&["upn", "preferred_username", "unique_name"])
                    .map(|name| one_line(name, 256)),
            },
            arm_path: text(&["xms_mirid"]).map(str::to_owned),
            issued_at: time("iat"),
            expires_on: time("exp"),
        }
    }
}

fn payload(token: &str) -> Option<Map<String, Value>> {
    let [_, payload, _] = token.splitn(4, '.').collect::<Vec<_>>()[..] else {
        return None;
    };
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok()?).ok()
}
