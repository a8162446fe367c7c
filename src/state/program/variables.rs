//! The tenants that a root module's providers take from its variables. `az` must list a tenant's
//! subscriptions before azurerm says which one it wants.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::terraform::parse;
use super::{Command, Program, files_in};
use crate::env::Env;
use crate::state::tree::{Node, Tree};

pub(super) fn tenants(
    command: &Command,
    folder: &Path,
    sources: &[PathBuf],
    env: &Env,
) -> BTreeSet<String> {
    let sources = trees(sources, &["variable", "tenant_id"]);
    let mut files = vec![
        folder.join("terraform.tfvars"),
        folder.join("terraform.tfvars.json"),
    ];
    files.extend(files_in(folder, &[".auto.tfvars", ".auto.tfvars.json"]));
    files.extend(command.values(&["var-file"]).map(|file| folder.join(file)));
    let files = trees(&files, &[""]);

    // Each place outranks those before it.
    let value_of = |name: &str| {
        let (default, assigned) = (format!("variable/{name}/default"), format!("{name}="));
        let default = sources
            .iter()
            .find_map(|file| file.root().literal(&default))
            .map(String::from);
        let in_files = files.iter().filter_map(|file| file.root().literal(name));
        let in_args = command
            .values(&["var"])
            .filter_map(|value| value.strip_prefix(&assigned));
        let given = in_files.chain(in_args).last().map(String::from);
        given.or(env.text(&format!("TF_VAR_{name}"))).or(default)
    };
    let settings = sources
        .iter()
        .flat_map(|file| file.root().all("provider/*/tenant_id"));
    let names = settings
        .flat_map(Node::outcomes)
        .filter_map(|node| node.text().strip_prefix("var."));
    let values = names.filter_map(value_of).filter(|value| !value.is_empty());
    values.map(|value| value.to_lowercase()).collect()
}

/// The files that can be read, and that have one of these words.
fn trees(files: &[PathBuf], words: &[&str]) -> Vec<Tree> {
    let read = |path: &PathBuf| {
        let text = Program::default().text(path)?;
        words
            .iter()
            .any(|word| text.contains(word))
            .then(|| parse(path, &text).ok())?
    };
    files.iter().filter_map(read).collect()
}
