//! What a request asks for, in each dialect.

use std::borrow::Cow;

use serde::Deserialize;

use crate::model::{Ask, Code, Failure, Id, Resource, Selector};

/// IMDS, App Service and Cloud Shell differ only in headers and in where the parameters are.
/// Only our own route may name a tenant.
pub(crate) fn from_parameters(
    query: &[u8],
    form: &[u8],
    with_tenant: bool,
) -> Result<Ask, Failure> {
    let (mut resource, mut tenant, mut selector) = (None, None, None);
    let pairs = [query, form]
        .into_iter()
        .flat_map(|text| text.split(|byte| *byte == b'&'));
    for pair in pairs {
        let (name, value) = pair.split_at(
            pair.iter()
                .position(|byte| *byte == b'=')
                .unwrap_or(pair.len()),
        );
        let value = value.get(1..).unwrap_or_default();
        match &*decode(name) {
            // Clients send a selector that is set but blank.
            _ if value.is_empty() => {}
            b"resource" => once(&mut resource, Resource::parse(&text(value))?, "resource")?,
            b"tenant" if with_tenant => once(
                &mut tenant,
                Id::parameter("tenant", &text(value))?,
                "tenant",
            )?,
            b"client_id" | b"clientid" => once(
                &mut selector,
                Selector::Client(Id::parameter("client_id", &text(value))?),
                "identity",
            )?,
            b"object_id" | b"principal_id" => once(
                &mut selector,
                Selector::Object(Id::parameter("object_id", &text(value))?),
                "identity",
            )?,
            b"msi_res_id" | b"mi_res_id" => {
                once(&mut selector, Selector::arm_path(&text(value))?, "identity")?
            }
            _ => {}
        }
    }
    Ok(Ask {
        resource: resource.map_or_else(|| Resource::parse(""), Ok)?,
        tenant,
        selector,
    })
}

pub(crate) fn from_azd(body: &[u8]) -> Result<Ask, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        scopes: Vec<String>,
        tenant_id: Option<String>,
    }
    let invalid = |cause: &str| {
        Failure::new(
            Code::InvalidRequest,
            cause,
            r#"send {"scopes":["RESOURCE/.default"]}"#,
        )
    };
    let mut body: Body =
        serde_json::from_slice(body).map_err(|_| invalid("the body is not azd's JSON"))?;
    body.scopes
        .retain(|scope| !["openid", "profile", "offline_access"].contains(&scope.as_str()));
    let [scope] = &body.scopes[..] else {
        return Err(invalid("a token has exactly one scope"));
    };
    let tenant = body.tenant_id.filter(|tenant| !tenant.is_empty());
    let tenant = tenant
        .map(|tenant| Id::parameter("tenantId", &tenant))
        .transpose()?;
    Ok(Ask {
        tenant,
        ..Resource::from_scope(scope)?.into()
    })
}

/// Most names hold no escape, and most values are never looked at, so neither is copied.
fn decode(encoded: &[u8]) -> Cow<'_, [u8]> {
    if !encoded.contains(&b'%') {
        return Cow::Borrowed(encoded);
    }
    let mut decoded = Vec::with_capacity(encoded.len());
    decoded.extend(percent_encoding::percent_decode(encoded));
    Cow::Owned(decoded)
}

/// We need not handle `+` or invalid UTF-8, because no valid value contains them.
fn text(encoded: &[u8]) -> String {
    String::from_utf8(decode(encoded).into_owned()).unwrap_or_default()
}

fn once<T: PartialEq>(slot: &mut Option<T>, value: T, what: &str) -> Result<(), Failure> {
    if slot.as_ref().is_some_and(|earlier| *earlier != value) {
        return Err(Failure::new(
            Code::InvalidRequest,
            format!("the request names more than one {what}"),
            "name one",
        ));
    }
    *slot = Some(value);
    Ok(())
}
