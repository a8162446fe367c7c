//! The tenants that a root module's variables may hold. `az` must list a tenant's subscriptions
//! before azurerm says which it wants, so every value counts, whichever Terraform takes.

use std::path::Path;

use super::terraform::parse;
use super::{Command, Program, files_in};
use crate::env::Env;
use crate::state::tree::Node;

const FILES: &[&str] = &[
    ".tf",
    ".tofu",
    ".tf.json",
    "terraform.tfvars",
    "terraform.tfvars.json",
    ".auto.tfvars",
    ".auto.tfvars.json",
];

/// Notes every value of a variable that a provider of the root module takes as its tenant.
pub(super) fn note_possible_tenants(
    command: &Command,
    folder: &Path,
    env: &Env,
    program: &mut Program,
) {
    let named = command.values(&["var-file"]).map(|file| folder.join(file));
    let trees = Vec::from_iter(files_in(folder, FILES).into_iter().chain(named).filter_map(
        |path| {
            let text = Program::default().text(&path)?;
            let is_values = path.extension().is_none_or(|ending| ending != "tf");
            (is_values || text.contains("variable") || text.contains("tenant_id"))
                .then(|| parse(&path, &text).ok())?
        },
    ));
    let files = || trees.iter().map(|tree| tree.root());
    let tenants = files().flat_map(|file| file.all("provider/*/tenant_id"));
    for name in tenants
        .flat_map(Node::outcomes)
        .filter_map(|node| node.text().strip_prefix("var."))
    {
        let (default, assigned) = (format!("variable/{name}/default"), format!("{name}="));
        let in_files = files()
            .flat_map(|file| [file.literal(name), file.literal(&default)])
            .flatten();
        let in_args = command
            .values(&["var"])
            .filter_map(|value| value.strip_prefix(&assigned));
        let values = in_files
            .chain(in_args)
            .map(String::from)
            .chain(env.text(&format!("TF_VAR_{name}")));
        let values = values.filter(|value| !value.is_empty());
        program
            .possible_tenants
            .extend(values.map(|value| value.to_lowercase()));
    }
}
