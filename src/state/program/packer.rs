//! The Azure builders of the Packer template that a command builds.

use super::terraform::parse;
use super::{Command, Given, Place, Program, SignIn, files_in};
use crate::state::tree::{Node, Shape};

/// With any of these a builder signs in by itself. With none, and no `az`, it asks the metadata address.
const CREDENTIALS: [&str; 4] = [
    "client_secret",
    "client_cert_path",
    "client_jwt",
    "oidc_request_token",
];

pub(super) fn read(command: &Command, program: &mut Program) {
    let Some(last) = command.args.last() else {
        return;
    };
    let template = command.folder.join(last);
    let files = if template.is_dir() {
        files_in(&template, &[".pkr.hcl", ".pkr.json"])
    } else {
        vec![template]
    };
    for path in files {
        let Some(tree) = program
            .text(&path)
            .and_then(|text| parse(&path, &text).ok())
        else {
            continue;
        };
        let sources = tree
            .root()
            .entries_at("source")
            .filter(|kind| kind.key.starts_with("azure-"));
        let sources = sources
            .flat_map(|kind| kind.value.entries())
            .map(|source| source.value);
        // Templates in Packer's older JSON have a list of builders.
        let builders = tree.root().all("builders").flat_map(Node::bodies);
        let builders = builders.filter(|body| {
            body.literal("type")
                .is_some_and(|kind| kind.starts_with("azure-"))
        });
        for body in sources.chain(builders) {
            let is_set = |key: &&str| {
                body.get(key)
                    .is_some_and(|value| value.shape() != Shape::Text || !value.text().is_empty())
            };
            let use_cli = match body.get("use_azure_cli_auth") {
                Some(flag) if flag.shape() == Shape::Text && !flag.text().contains("{{") => {
                    Given::Literal(flag.text().to_lowercase())
                }
                Some(_) => Given::Expression,
                None => Given::Unset,
            };
            let credential = CREDENTIALS
                .into_iter()
                .find(is_set)
                .map(|key| (key.into(), body.literal(key).is_none()));
            let place = Place::new(&path, body.line());
            program.blocks.push(SignIn {
                use_cli,
                is_configured: command.has(&["build"]),
                credential,
                ..SignIn::new(place, "packer")
            });
        }
    }
}
