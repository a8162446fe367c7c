//! Names from input, made safe to print and to paste, and the commands that hold them.

use std::path::Path;

use crate::model::{Quoting, is_unprintable};

pub(super) fn scrub_command(path: &Path) -> Option<String> {
    Some(format!("azbroker state scrub --write {}", path_word(path)?))
}

pub(super) fn scrub_stack_command(stack: &Path, project: Option<&Path>) -> Option<String> {
    let command = format!(
        "azbroker state scrub --write --stack={}",
        quote(stack.to_str()?)?
    );
    match project {
        Some(folder) => Some(format!("{command} {}", path_word(folder)?)),
        None => Some(command),
    }
}

/// A path as one argument, which cannot pass for a flag. Stdin has none.
pub(super) fn path_word(path: &Path) -> Option<String> {
    let path = path.to_str().filter(|path| *path != "-")?;
    let not_a_flag = if path.starts_with('-') { "./" } else { "" };
    quote(&format!("{not_a_flag}{path}"))
}

pub(super) fn cancel_command(stack: &str) -> Option<String> {
    Some(format!("pulumi cancel --stack {}", quote(stack)?))
}

/// Exports one stack and imports it again, through `filters`. With no name, Pulumi would take the selected stack.
pub(super) fn import_pipe(stack: Option<&str>, filters: &[&str]) -> String {
    let stack = stack_word(stack);
    let [export, import] =
        ["export", "import"].map(|verb| format!("pulumi stack {verb} --stack {stack}"));
    [&[export.as_str()], filters, &[import.as_str()]]
        .concat()
        .join(" | ")
}

/// Imports the state that an update left. Only Pulumi's cloud gives its updates a `version` above 0.
pub(super) fn recover_update_pipe(stack: &str, version: u64) -> String {
    let stack = stack_word(Some(stack));
    let source = match version {
        0 => "jq '{version, deployment: .checkpoint.latest}' FILE".to_owned(),
        _ => format!("pulumi stack export --stack {stack} --version {version}"),
    };
    format!("{source} | pulumi stack import --stack {stack}")
}

/// The pipes are shown between backquotes, so a name that has one is left out.
fn stack_word(stack: Option<&str>) -> String {
    let word = stack.filter(|name| !name.contains('`')).and_then(quote);
    word.unwrap_or_else(|| "STACK".to_owned())
}

pub(super) fn restore_command(stack: &str, backup: &Path) -> Option<String> {
    Some(format!(
        "pulumi stack import --stack {} --file {}",
        quote(stack)?,
        quote(backup.to_str()?)?
    ))
}

/// A name from input, which must not move the cursor or start a line of its own. Nor may it pass
/// for a CI runner's logging command, which `##[` and `##vso[` start anywhere in a line.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if is_unprintable(c) || (c == '#' && shown.ends_with('#')) {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Quotes for PowerShell on Windows, and elsewhere for sh and fish alike.
/// A word that cannot be shown as it is gets no command at all.
fn quote(word: &str) -> Option<String> {
    if printable(word) != word {
        return None;
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return Some(word.to_owned());
    }
    Some(Quoting::NATIVE.quote(word))
}
