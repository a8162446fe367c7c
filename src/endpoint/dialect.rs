//! What a request asks for, in each dialect.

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
    for (name, value) in form_urlencoded::parse(query).chain(form_urlencoded::parse(form)) {
        match &*name {
            // Clients send a selector that is set but blank.
            _ if value.is_empty() => {}
            "resource" => once(&mut resource, Resource::parse(&value)?, "resource")?,
            "tenant" if with_tenant => {
                once(&mut tenant, Id::parameter("tenant", &value)?, "tenant")?
            }
            "client_id" | "clientid" => {
                let client = Selector::Client(Id::parameter("client_id", &value)?);
                once(&mut selector, client, "identity")?
            }
            "object_id" | "principal_id" => {
                let object = Selector::Object(Id::parameter("object_id", &value)?);
                once(&mut selector, object, "identity")?
            }
            "msi_res_id" | "mi_res_id" => {
                once(&mut selector, Selector::arm_path(&value)?, "identity")?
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
