//! A token as kubectl's `ExecCredential`.

use serde_json::{Value, json};

use crate::model::{Code, Failure, Token, rfc3339};

const V1: &str = "client.authentication.k8s.io/v1";
const V1_BETA: &str = "client.authentication.k8s.io/v1beta1";

/// The version that kubectl asks for in `KUBERNETES_EXEC_INFO`. Old ones set none.
pub(crate) fn api_version(exec_info: Option<&str>) -> Result<&'static str, Failure> {
    let Some(info) = exec_info else {
        return Ok(V1_BETA);
    };
    let info: Value = serde_json::from_str(info).unwrap_or_default();
    [V1, V1_BETA]
        .into_iter()
        .find(|version| info["apiVersion"] == *version)
        .ok_or_else(|| {
            let fix = format!("set the kubeconfig's exec.apiVersion to {V1} or {V1_BETA}");
            Failure::new(
                Code::InvalidRequest,
                "KUBERNETES_EXEC_INFO names no apiVersion that we know",
                fix,
            )
        })
}

pub(crate) fn exec_credential(api_version: &str, token: &Token) -> Value {
    json!({
        "apiVersion": api_version,
        "kind": "ExecCredential",
        "status": { "token": token.secret().expose(), "expirationTimestamp": rfc3339(token.expires_on) },
    })
}
