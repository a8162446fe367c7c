//! The replies that clients get.

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde::Serialize;
use serde_json::json;

use crate::broker::Grant;
use crate::model::{Code, Failure, Resource, rfc3339};
use crate::protocol;

pub(crate) type Reply = hyper::Response<Full<Bytes>>;

const JSON: &str = "application/json";

pub(crate) fn token(grant: &Grant, resource: &Resource) -> Reply {
    let json = protocol::token_json(grant.secret(), resource, grant.remaining, grant.expires_on);
    text(StatusCode::OK, JSON, json)
}

/// No client retries a 403 with no `Retry-After`. Each shows one of the two texts. Our own clients
/// get the typed failure as well.
pub(crate) fn refusal(failure: &Failure, is_for_own_client: bool) -> Reply {
    #[derive(Serialize)]
    struct Body<'a> {
        error: Code,
        error_description: &'a str,
        message: &'a str,
        #[serde(rename = "statusCode")]
        status_code: u16,
        #[serde(skip_serializing_if = "Option::is_none")]
        failure: Option<&'a Failure>,
    }
    let (status, message) = (StatusCode::FORBIDDEN, &failure.message());
    with_json(
        status,
        &Body {
            error: failure.code,
            error_description: message,
            message,
            status_code: status.as_u16(),
            failure: is_for_own_client.then_some(failure),
        },
    )
}

/// azd discards the body of any reply but a 200.
pub(crate) fn for_azd(outcome: Result<&Grant, &Failure>) -> Reply {
    ok(&match outcome {
        Ok(grant) => {
            json!({ "status": "success", "token": grant.secret().expose(), "expiresOn": rfc3339(grant.expires_on) })
        }
        Err(failure) => {
            json!({ "status": "error", "code": failure.code, "message": failure.message() })
        }
    })
}

pub(crate) fn ok(body: &impl Serialize) -> Reply {
    with_json(StatusCode::OK, body)
}

pub(crate) fn json_reply(status: StatusCode, json: String) -> Reply {
    text(status, JSON, json)
}

pub(crate) fn text(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

fn with_json(status: StatusCode, body: &impl Serialize) -> Reply {
    text(
        status,
        JSON,
        serde_json::to_vec(body).expect("our replies have only text keys"),
    )
}
