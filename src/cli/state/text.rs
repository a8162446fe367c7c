//! The report for people: one line for each finding, each explanation once, and then what was read.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use strum::VariantArray;

use super::print;
use crate::state::{FileKind, Finding, Omission, Rank, Report};

/// `--json` has all the paths that were left out for one reason.
const PATHS_SHOWN: usize = 3;

pub(crate) fn write(out: &mut dyn Write, report: &Report, fail_on: Rank) -> io::Result<()> {
    findings(out, &report.findings)?;
    summary(out, report, fail_on)
}

pub(crate) fn findings(out: &mut dyn Write, findings: &[Finding]) -> io::Result<()> {
    let (mut numbers, mut notes) = (HashMap::new(), Vec::new());
    for finding in findings {
        let [breaks, fix] =
            [("", &finding.advice.breaks), ("Fix: ", &finding.advice.fix)].map(|(label, note)| {
                *numbers.entry(note).or_insert_with(|| {
                    notes.push((label, note));
                    notes.len()
                })
            });
        let place = print::place(&finding.path, finding.line);
        writeln!(
            out,
            "{place}: {}: {} [{breaks}, {fix}]",
            finding.advice.heading,
            print::subject(finding)
        )?;
    }
    if findings.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    for ((label, note), number) in notes.iter().zip(1..) {
        writeln!(out, "[{number}] {label}{note}")?;
    }
    let mut seen = HashSet::new();
    let commands = findings
        .iter()
        .filter_map(|finding| finding.advice.command.as_ref());
    for command in commands.filter(|command| seen.insert(*command)) {
        writeln!(out, "run: {command}")?;
    }
    writeln!(out)
}

pub(crate) fn summary(out: &mut dyn Write, report: &Report, fail_on: Rank) -> io::Result<()> {
    let counts = Vec::from_iter(FileKind::VARIANTS.iter().filter_map(|&format| {
        let count = report
            .files
            .iter()
            .filter(|file| file.format == format)
            .count();
        (count > 0).then(|| format!("{count} {}", <&str>::from(format)))
    }));
    if !counts.is_empty() {
        writeln!(out, "read: {}", counts.join(", "))?;
    }
    for &reason in Omission::VARIANTS {
        let group = Vec::from_iter(
            report
                .skipped
                .iter()
                .filter(|skipped| skipped.reason == reason),
        );
        if group.is_empty() {
            continue;
        }
        let mut paths = Vec::from_iter(
            group
                .iter()
                .take(PATHS_SHOWN)
                .map(|skipped| print::path(&skipped.path)),
        )
        .join(", ");
        if group.len() > PATHS_SHOWN {
            paths += &format!(" and {} more", group.len() - PATHS_SHOWN);
        }
        writeln!(out, "not read: {} {paths}", words_for(reason))?;
    }
    writeln!(out, "{}", verdict(report, fail_on))
}

fn words_for(reason: Omission) -> &'static str {
    match reason {
        Omission::DownloadedCode => "downloaded code in",
        Omission::LinkedFolder => "what is behind the link",
        Omission::OtherContent => "another program's content in",
        Omission::ProgramCode => "the program's code beside",
        Omission::EscEnvironment => "the ESC environments named in",
        Omission::PlanBackend => {
            "the backend's settings, which are in the saved plan itself and not in"
        }
    }
}

fn verdict(report: &Report, fail_on: Rank) -> String {
    let unread = report
        .accepted
        .iter()
        .filter(|finding| finding.is_unread())
        .count();
    let files = print::count(report.files.len(), "file");
    let mut verdict = match (
        report.findings.len() + report.errors.len(),
        report.files.len(),
    ) {
        (0, 0) => "nothing to check".to_owned(),
        (0, _) => format!("clean: {files} checked"),
        _ => format!(
            "{} in {files} checked",
            print::count(report.findings.len(), "finding")
        ),
    };
    for (count, words) in [
        (
            report
                .findings
                .iter()
                .filter(|finding| finding.rank < fail_on)
                .count(),
            "below --fail-on",
        ),
        (report.accepted.len() - unread, "accepted by a comment"),
        (unread, "accepted unread"),
        (report.errors.len(), "could not be read"),
    ] {
        if count > 0 {
            verdict += &format!("; {count} {words}");
        }
    }
    verdict
}
