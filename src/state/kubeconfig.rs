//! Whether a Kubernetes provider's kubeconfig holds a credential that does not renew itself.

use serde_json::Value as Json;

use super::error::Unreadable;
use super::finding::Rank;
use super::limits::SOURCE_BYTES;
use super::yaml;
use crate::vars;

/// Under `users[].user`.
const CREDENTIALS: &[&str] = &[
    "/token",
    "/client-key-data",
    "/password",
    "/auth-provider/config/access-token",
    "/auth-provider/config/refresh-token",
    "/auth-provider/config/id-token",
    "/auth-provider/config/client-secret",
];
/// How kubelogin is given a secret.
const SECRET_FLAGS: &[&str] = &["--client-secret", "--password"];
const SECRET_VARIABLES: &[&str] = &[
    vars::AAD_SERVICE_PRINCIPAL_CLIENT_SECRET,
    vars::AAD_USER_PRINCIPAL_PASSWORD,
    vars::AZURE_CLIENT_SECRET,
    vars::AZURE_PASSWORD,
];

pub enum Kubeconfig {
    Clean,
    Static(Rank),
    /// The provider takes a file's path in place of its content.
    Path,
    Broken,
}

pub fn inspect(text: &str) -> Result<Kubeconfig, Unreadable> {
    if text.len() as u64 > SOURCE_BYTES {
        return Err(Unreadable::TooLarge(SOURCE_BYTES));
    }
    // A program that reads a file into a string keeps its BOM.
    let text = text.trim_start_matches('\u{FEFF}');
    let documents = match serde_json::from_str::<Json>(text) {
        Ok(json) => vec![json],
        Err(_) => match yaml::parse(text) {
            Ok(documents) => documents.iter().map(|node| node.to_json()).collect(),
            Err(Unreadable::Syntax { .. }) => return Ok(Kubeconfig::Broken),
            Err(past_a_limit) => return Err(past_a_limit),
        },
    };
    if let [Json::String(_)] = documents[..] {
        return Ok(Kubeconfig::Path);
    }
    let users = documents.iter().flat_map(|config| items(&config["users"]));
    let worst = users.filter_map(|entry| rank_of_user(&entry["user"])).max();
    Ok(worst.map_or(Kubeconfig::Clean, Kubeconfig::Static))
}

fn rank_of_user(user: &Json) -> Option<Rank> {
    let stored = CREDENTIALS.iter().filter_map(|place| user.pointer(place));
    let variables = items(&user["exec"]["env"])
        .filter(|variable| {
            SECRET_VARIABLES
                .iter()
                .any(|name| variable["name"] == *name)
        })
        .map(|variable| &variable["value"]);
    let has_secret_flag = items(&user["exec"]["args"])
        .filter_map(|argument| argument.as_str()?.split('=').next())
        .any(|flag| SECRET_FLAGS.contains(&flag));
    (stored.chain(variables).filter_map(rank_of_value))
        .chain(has_secret_flag.then_some(Rank::ClearCredential))
        .max()
}

/// A kubeconfig given as an object can hold Pulumi secrets.
fn rank_of_value(value: &Json) -> Option<Rank> {
    match value {
        Json::Null => None,
        Json::String(text) if text.is_empty() => None,
        Json::Object(secret) if !secret.contains_key("plaintext") => {
            Some(Rank::EncryptedCredential)
        }
        _ => Some(Rank::ClearCredential),
    }
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}
