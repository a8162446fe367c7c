//! What callers send: requests, their headers, the stand-in's arguments, the helpers' input and a relay's lines.

use std::net::IpAddr;
use std::sync::LazyLock;

use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};

use super::{
    assert_clear_message, assert_ids_inert, assert_inert, assert_selector_inert, first_line,
    settings_with,
};
use crate::config::TOKEN_PATH;
use crate::endpoint::parsers::{Admission, Presented, from_azd, from_parameters};
use crate::handoff::az::parsers::{Audience, Parsed, Question, parse, value_of};
use crate::model::{Ask, Code, Failure, Selector};
use crate::setup::{docker, git};
use crate::{lend, protocol};

/// A query on the first line, then a body.
pub fn requests(data: &[u8]) {
    let (query, body) = first_line(data);
    check_ask(from_azd(body));
    check_ask(from_parameters(query, body, true));
    if let Some(ask) = check_ask(from_parameters(query, body, false)) {
        assert_eq!(ask.tenant, None, "no managed-identity dialect has a tenant");
        let mut sent = form_urlencoded::parse(query).chain(form_urlencoded::parse(body));
        assert!(sent.any(|(name, value)| name == "resource" && value == ask.resource.as_str()));
    }
}

fn check_ask(parsed: Result<Ask, Failure>) -> Option<Ask> {
    let ask = parsed
        .inspect_err(assert_clear_message)
        .inspect_err(|failure| assert_eq!(failure.code, Code::InvalidRequest))
        .ok()?;
    assert_inert(ask.resource.as_str());
    assert_ids_inert(&ask.tenant);
    assert_selector_inert(ask.selector.as_ref());
    // Written out with no escaping at all, it must read back the same.
    let selector = match &ask.selector {
        Some(Selector::Client(id)) => format!("client_id={id}"),
        Some(Selector::Object(id)) => format!("object_id={id}"),
        Some(Selector::ArmPath(path)) => format!("msi_res_id={path}"),
        None => String::new(),
    };
    let tenant = ask.tenant.as_ref().map_or("", |tenant| tenant.as_str());
    let query = format!("resource={}&tenant={tenant}&{selector}", ask.resource);
    assert_eq!(from_parameters(query.as_bytes(), b"", true).unwrap(), ask);
    Some(ask)
}

/// A header on each line.
pub fn headers(data: &[u8]) {
    const LISTED: &str = "broker.example";
    static ADMISSION: LazyLock<Admission> =
        LazyLock::new(|| Admission::new(&settings_with("allow_hosts", LISTED), None).unwrap());
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
        let value = HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?;
        Some((HeaderName::from_bytes(name).ok()?, value))
    };
    let headers: HeaderMap = data
        .split(|byte| *byte == b'\n')
        .filter_map(header)
        .collect();
    if let Err(refusal) = ADMISSION.check_headers(&Presented::of(&headers)) {
        return assert_clear_message(&refusal);
    }
    let has = |name: &&str| headers.contains_key(*name);
    assert!(
        ["metadata", "x-identity-header", "authorization"]
            .iter()
            .any(has)
    );
    assert!(
        !["origin", "forwarded", "x-forwarded-for", "x-forwarded-host"]
            .iter()
            .any(has)
    );
    let [host] = headers.get_all("host").iter().collect::<Vec<_>>()[..] else {
        panic!("admitted without exactly one Host");
    };
    // A browser sends only what its URL parser takes, and that must not name another machine.
    let Ok(url) = url::Url::parse(&format!("http://{}/", host.to_str().unwrap())) else {
        return;
    };
    let is_ours = match url.host().unwrap() {
        url::Host::Domain(name) => ["localhost", LISTED].contains(&name),
        url::Host::Ipv4(address) => address.is_loopback(),
        url::Host::Ipv6(address) => IpAddr::from(address).to_canonical().is_loopback(),
    };
    assert!(is_ours, "{host:?}");
}

/// Words with a space between each two.
pub fn az_arguments(data: &[u8]) {
    let mut words: Vec<String> = String::from_utf8_lossy(data)
        .split(' ')
        .map(String::from)
        .collect();
    if let Some(value) = value_of(&words, &["--subscription", "-s"]) {
        assert!(words.iter().any(|word| word.ends_with(value)));
    }
    let call = match parse(&words, None) {
        Ok(Parsed::Known(call)) => call,
        Ok(Parsed::Unknown) => return,
        Ok(Parsed::Doubtful(failure) | Parsed::Misused(failure)) | Err(failure) => {
            return assert_clear_message(&failure);
        }
    };
    let answer = serde_json::json!([{"id": "a", "isDefault": true, "user": {"name": "b"}, "list": [1, null]}]);
    drop(call.shape.render(answer).inspect_err(assert_clear_message));
    if let Question::Token {
        audience, tenant, ..
    } = call.question
    {
        if let Audience::Resource(resource) = audience {
            assert_inert(resource.as_str());
        }
        assert_ids_inert(&tenant);
    }
    words.push("--unknown".into());
    assert!(
        matches!(parse(&words, None), Ok(Parsed::Unknown)),
        "an unknown flag is the real az's"
    );
}

/// What Docker or git sends to a helper. A token must go only where a URL's parser says that Azure is.
pub fn helpers(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let host_of = |name: &str| {
        Some(
            url::Url::parse(&format!("https://{name}/"))
                .ok()?
                .host_str()?
                .to_owned(),
        )
    };
    if let Some(host) = docker::registry_in(&text).and_then(|name| host_of(&name)) {
        assert!(
            [".azurecr.io", ".azurecr.us", ".azurecr.cn"]
                .iter()
                .any(|end| host.ends_with(end)),
            "{host}"
        );
    }
    if git::Request::parse(&text).is_some() {
        let mut lines = text
            .lines()
            .take_while(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .into_iter()
            .rev();
        let host = host_of(lines.find_map(|line| line.strip_prefix("host=")).unwrap());
        assert!(
            host.is_none_or(|host| host == "dev.azure.com" || host.ends_with(".visualstudio.com"))
        );
    }
}

/// A line from a container or another machine. It can reach only a run's tokens and account.
pub fn far_end(data: &[u8]) {
    const KEY: &str = "the-runs-key";
    let Ok(question) = serde_json::from_slice(data) else {
        return;
    };
    let request = match lend::request(KEY, "box", question) {
        Ok(request) => request,
        Err(failure) => return assert_clear_message(&failure),
    };
    let lent = [
        TOKEN_PATH,
        "/token",
        protocol::TOKEN,
        protocol::ACCOUNT,
        protocol::WHOAMI,
        protocol::SUBSCRIPTIONS,
    ];
    let sent = url::Url::parse(&format!("http://broker{}", request.uri())).unwrap();
    assert!(
        lent.contains(&sent.path()) && sent.host_str() == Some("broker"),
        "{sent}"
    );
    let headers = request.headers();
    assert_eq!(headers["x-identity-header"], KEY);
    assert_eq!(headers[protocol::LENT_TO_HEADER], "box");
    assert!(headers.len() <= 5 && headers.len() == headers.keys_len());
    assert!(
        headers
            .values()
            .all(|value| !value.as_bytes().contains(&b'\n'))
    );
}
