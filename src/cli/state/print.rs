//! Findings and errors as text. Nothing here panics on a closed stream.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use crate::log::tell;
use crate::state::{Finding, Unreadable, printable};

pub fn stderr(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Prints the error at once, since the command goes on to its other files.
pub fn error(message: &str, fix: &str) {
    tell(format_args!("error: {message}"));
    tell(format_args!("fix: {fix}"));
}

pub fn unreadable(file: &Path, why: &Unreadable) {
    error(&format!("cannot read {}: {why}", path(file)), why.fix());
}

pub fn finding(finding: &Finding) -> String {
    let mut text = format!("{}: {}", finding.rank.name(), finding.key);
    let line = finding.line.map(|line| format!(":{line}"));
    let rows = [
        ("file:", path(&finding.path) + &line.unwrap_or_default()),
        ("in:", printable(&finding.provider)),
        ("breaks:", finding.breaks.clone()),
        ("fix:", finding.fix.clone()),
    ];
    let command = finding.command.clone().map(|command| ("run:", command));
    for (label, value) in rows.into_iter().chain(command) {
        let _ = write!(text, "\n  {label:<7} {value}");
    }
    text
}

pub fn path(path: &Path) -> String {
    match path.to_string_lossy().as_ref() {
        "-" => "stdin".to_owned(),
        other => printable(other),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
