//! Findings and errors as text. Nothing here panics on a closed stream.

use std::fmt::Display;

use std::io::{self, Write};
use std::path::Path;

use crate::log::tell;
use crate::state::{Finding, printable};

pub(crate) fn stderr(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Prints the error at once, since the command goes on to its other files.
pub(crate) fn error(message: &str, fix: &str) {
    tell(format_args!("error: {message}"));
    tell(format_args!("fix: {fix}"));
}

pub(crate) fn cannot_read(file: &Path, cause: impl Display) -> String {
    format!("cannot read {}: {cause}", path(file))
}

/// The key and where it is, as in `client_secret in provider azurerm`.
pub(crate) fn subject(finding: &Finding) -> String {
    let link = if finding.is_unread() { " " } else { " in " };
    printable(&format!("{}{link}{}", finding.key, finding.provider))
}

/// A finding with all its advice, for formats in which each one stands alone.
pub(crate) fn in_full(finding: &Finding) -> String {
    let advice = &finding.advice;
    let command = advice
        .command
        .as_ref()
        .map(|command| format!(" Run: {command}"));
    format!(
        "{}. {} {}{}",
        subject(finding),
        advice.breaks,
        advice.fix,
        command.unwrap_or_default()
    )
}

pub(crate) fn path(path: &Path) -> String {
    match path.to_string_lossy().as_ref() {
        "-" => "stdin".to_owned(),
        // GitHub takes a line that starts so for a command.
        other if other.trim_start().starts_with("::") => format!("./{}", printable(other)),
        other => printable(other),
    }
}

/// `file:line`, which editors turn into a link.
pub(crate) fn place(file: &Path, line: Option<u32>) -> String {
    path(file) + &line.map(|line| format!(":{line}")).unwrap_or_default()
}

/// The path as a code host knows it: with `/` between its parts, and no `./` before them.
pub(crate) fn in_repository(path: &Path) -> String {
    let text = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
    text.replace(std::path::MAIN_SEPARATOR, "/")
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
