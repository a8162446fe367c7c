//! Whether a Kubernetes provider's kubeconfig holds a credential that does not renew itself.

use super::walk::{self, Spot};
use crate::state::error::Unreadable;
use crate::state::keys::Provider;
use crate::state::limits::SOURCE_BYTES;
use crate::state::terms::{Fault, Rank};
use crate::state::tree::{Node, Shape, json, yaml};

/// Under `users[].user`.
const CREDENTIALS: &[&str] = &[
    "token",
    "client-key-data",
    "password",
    "auth-provider/config/access-token",
    "auth-provider/config/refresh-token",
    "auth-provider/config/id-token",
    "auth-provider/config/client-secret",
];
/// kubelogin takes the path of a file from it.
const CERTIFICATE_PATH: &str = crate::vars::AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE;

pub(crate) enum Kubeconfig {
    Clean,
    Static(Rank),
    /// The provider takes a file's path in place of its content.
    Path,
    Broken,
}

pub(crate) fn inspect(text: &str) -> Result<Kubeconfig, Unreadable> {
    if text.len() as u64 > SOURCE_BYTES {
        return Err(Unreadable::TooLarge(SOURCE_BYTES));
    }
    // A program that reads a file into a string keeps its BOM.
    let text = text.trim_start_matches('\u{FEFF}');
    let tree = match json::parse(text, 1).or_else(|_| yaml::parse(text)) {
        Ok(tree) => tree,
        Err(Unreadable::Syntax { .. }) => return Ok(Kubeconfig::Broken),
        Err(past_a_limit) => return Err(past_a_limit),
    };
    if tree.root().bodies().map(Node::shape).eq([Shape::Text]) {
        return Ok(Kubeconfig::Path);
    }
    let worst = tree.root().all("users/user").filter_map(rank_of_user).max();
    Ok(worst.map_or(Kubeconfig::Clean, Kubeconfig::Static))
}

fn rank_of_user(user: Node) -> Option<Rank> {
    let stored = CREDENTIALS.iter().flat_map(|path| user.all(path));
    let mut worst = stored
        .filter_map(|value| Some(Spot::new("", 0, Fault::Secret, value).violation()?.rank))
        .max();
    // A wrapper may fill in the placeholders of a command.
    let mut note = |spot: Spot| {
        worst = worst.max(
            spot.violation()
                .map(|violation| violation.discounted().rank),
        )
    };
    let is_credential = |name: &str| {
        let fault = Provider::Variables {
            are_for_azure: false,
        }
        .fault_of(name);
        name != CERTIFICATE_PATH && fault.is_some_and(Fault::is_credential)
    };
    let variables = (user.all("exec/env").flat_map(Node::children))
        .filter(|variable| variable.literal("name").is_some_and(is_credential))
        .filter_map(|variable| variable.get("value"));
    variables.for_each(|value| note(Spot::new("", 0, Fault::Secret, value)));
    user.all("exec/args")
        .for_each(|list| walk::arguments(list, &mut note));
    worst.filter(|rank| *rank >= Rank::EncryptedCredential)
}
