//! The replies that clients get.

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde::Serialize;
use serde_json::json;

use crate::broker::Grant;
use crate::token::{Code, Failure, Resource, epoch_seconds, rfc3339};

pub type Reply = hyper::Response<Full<Bytes>>;

const JSON: &str = "application/json";

/// Joined by hand, as this is the hot path: a `Token` and a `Resource` hold nothing to escape.
/// `expires_in` comes first because .NET lets the later of the two win.
pub fn token(grant: &Grant, resource: &Resource) -> Reply {
    let (mut expires_in, mut expires_on) = (itoa::Buffer::new(), itoa::Buffer::new());
    let parts = [
        r#"{"access_token":""#,
        grant.secret().expose(),
        r#"","token_type":"Bearer","resource":""#,
        resource.as_str(),
        r#"","expires_in":""#,
        expires_in.format(grant.remaining.as_secs()),
        r#"","expires_on":""#,
        expires_on.format(epoch_seconds(grant.expires_on)),
        r#""}"#,
    ];
    text(StatusCode::OK, JSON, parts.concat())
}

/// No client retries a 403 with no `Retry-After`. Each shows one of the two texts.
pub fn refusal(failure: &Failure) -> Reply {
    #[derive(Serialize)]
    struct Body<'a> {
        error: Code,
        error_description: &'a str,
        message: &'a str,
        #[serde(rename = "statusCode")]
        status_code: u16,
    }
    let (status, message) = (StatusCode::FORBIDDEN, &failure.message());
    with_json(
        status,
        &Body {
            error: failure.code,
            error_description: message,
            message,
            status_code: status.as_u16(),
        },
    )
}

/// azd discards the body of any reply but a 200.
pub fn for_azd(outcome: Result<&Grant, &Failure>) -> Reply {
    ok(&match outcome {
        Ok(grant) => {
            json!({ "status": "success", "token": grant.secret().expose(), "expiresOn": rfc3339(grant.expires_on) })
        }
        Err(failure) => {
            json!({ "status": "error", "code": failure.code, "message": failure.message() })
        }
    })
}

pub fn ok(body: &impl Serialize) -> Reply {
    with_json(StatusCode::OK, body)
}

pub fn text(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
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
