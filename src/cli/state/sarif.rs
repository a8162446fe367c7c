//! The report as SARIF 2.1.0, with one rule for each rank.

use std::io::{self, Write};
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use super::print;
use crate::state::{Finding, Rank, Report};

const NOT_IN_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

pub(crate) fn write(out: &mut dyn Write, report: &Report, fail_on: Rank) -> io::Result<()> {
    let rules = Rank::VARIANTS
        .iter()
        .map(|&rank| json!({"id": rank.name(), "shortDescription": {"text": meaning(rank)}}));
    let tool = json!({"driver": {"name": "azbroker", "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules)}});
    let errors = report.errors.iter().map(|error| {
        let text = format!("{}. Fix: {}", print::cannot_read(&error.path, &error.cause), error.fix);
        json!({"level": "error", "message": message(&text), "locations": locations(&error.path, None)})
    });
    let invocation = json!({"executionSuccessful": report.errors.is_empty(), "toolExecutionNotifications": Value::from_iter(errors)});

    // The results are written one by one, because there can be very many.
    write!(
        out,
        r#"{{"version":"2.1.0","runs":[{{"tool":{tool},"invocations":[{invocation}],"results":["#
    )?;
    let open = report.findings.iter().map(|finding| (finding, false));
    let accepted = report.accepted.iter().map(|finding| (finding, true));
    for (index, (finding, is_accepted)) in open.chain(accepted).enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(
            out,
            "{separator}\n{}",
            result(finding, is_accepted, fail_on)
        )?;
    }
    writeln!(out, "\n]}}]}}")
}

fn result(finding: &Finding, is_accepted: bool, fail_on: Rank) -> Value {
    let level = match finding.rank {
        _ if is_accepted => "note",
        rank if rank >= fail_on => "error",
        Rank::Info => "note",
        _ => "warning",
    };
    let accepted_where = if finding.is_unread() && finding.line.is_none() {
        "external"
    } else {
        "inSource"
    };
    json!({
        "ruleId": finding.rank.name(),
        "level": level,
        "message": message(&print::in_full(finding)),
        "locations": locations(&finding.path, finding.line),
        "suppressions": Value::from_iter(is_accepted.then(|| json!({"kind": accepted_where}))),
    })
}

/// In a message, square brackets make a link and curly ones a placeholder.
fn message(text: &str) -> Value {
    let text = text
        .replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn locations(path: &Path, line: Option<u32>) -> Value {
    let uri = match url::Url::from_file_path(path) {
        Ok(absolute) => absolute.into(),
        Err(()) => utf8_percent_encode(&print::in_repository(path), NOT_IN_URI).to_string(),
    };
    json!([{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line.unwrap_or(1)}}}])
}

fn meaning(rank: Rank) -> &'static str {
    match rank {
        Rank::ClearCredential => "A credential in clear text",
        Rank::EncryptedCredential => "An encrypted credential that bypasses the broker",
        Rank::PinnedEndpoint => "A setting that sends sign-in past the broker",
        Rank::PinnedIdentity => "A setting that fixes the identity or the way to sign in",
        Rank::Notice => "Something that the broker cannot serve, or a lock",
        Rank::Info => {
            "A setting that does not fail the gate by default, or a file that is accepted unread"
        }
    }
}
