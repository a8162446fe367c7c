//! The report as GitHub Actions' workflow commands, which become annotations.

use std::io::{self, Write};
use std::path::Path;

use super::{print, text};
use crate::state::{Rank, Report, printable};

pub(crate) fn write(out: &mut dyn Write, report: &Report, fail_on: Rank) -> io::Result<()> {
    for error in &report.errors {
        let message = format!("cannot be read: {}. Fix: {}", error.cause, error.fix);
        annotate(out, "error", (&error.path, None), "unreadable", &message)?;
    }
    for finding in &report.findings {
        let level = match finding.rank {
            rank if rank >= fail_on => "error",
            Rank::Info => "notice",
            _ => "warning",
        };
        annotate(
            out,
            level,
            (&finding.path, finding.line),
            finding.advice.heading,
            &print::in_full(finding),
        )?;
    }
    text::summary(out, report, fail_on)
}

fn annotate(
    out: &mut dyn Write,
    level: &str,
    (path, line): (&Path, Option<u32>),
    title: &str,
    message: &str,
) -> io::Result<()> {
    // The log shows only the message, so that has the place too.
    let message = escaped(&format!("{}: {message}", print::place(path, line)));
    let file = escaped(&printable(&print::in_repository(path)))
        .replace(':', "%3A")
        .replace(',', "%2C");
    let line = line.map(|line| format!(",line={line}")).unwrap_or_default();
    writeln!(
        out,
        "::{level} file={file}{line},title=azbroker {title}::{message}"
    )
}

fn escaped(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}
