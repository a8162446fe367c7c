//! Commands for the user to paste. Names from input stay single words in them.

use std::path::Path;

use crate::model::{Quoting, is_unprintable};

pub(crate) fn scrub_command(path: &Path) -> Option<String> {
    let path = path.to_str().filter(|path| *path != "-")?;
    let not_a_flag = if path.starts_with('-') { "./" } else { "" };
    let word = quote(&format!("{not_a_flag}{path}"))?;
    Some(format!("azbroker state scrub --write {word}"))
}

pub(crate) fn scrub_stack_command(stack: &Path) -> Option<String> {
    Some(format!(
        "azbroker state scrub --write --stack={}",
        quote(stack.to_str()?)?
    ))
}

pub(crate) fn cancel_command(stack: &str) -> Option<String> {
    Some(format!("pulumi cancel --stack {}", quote(stack)?))
}

/// Exports one stack and imports it again, through `filters`. With no name, Pulumi would take the selected stack.
pub(crate) fn import_pipe(stack: Option<&str>, filters: &[&str]) -> String {
    // The pipe is shown between backquotes.
    let stack = stack.filter(|name| !name.contains('`')).and_then(quote);
    let stack = stack.as_deref().unwrap_or("STACK");
    let [export, import] =
        ["export", "import"].map(|verb| format!("pulumi stack {verb} --stack {stack}"));
    [&[export.as_str()], filters, &[import.as_str()]]
        .concat()
        .join(" | ")
}

pub(crate) fn restore_command(stack: &str, backup: &Path) -> Option<String> {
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
