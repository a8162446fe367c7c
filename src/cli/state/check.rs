use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use super::{ExitLevel, inputs, print};
use crate::cli::output;
use crate::config::parse_variant;
use crate::env::Env;
use crate::state::{self, FileKind, Finding, Input, Rank, Unreadable};
use strum::VariantArray;

/// Report auth settings in state, stack config and .tf files, without printing any value
#[derive(clap::Args)]
#[command(after_help = "Examples:
  azbroker state check .
  pulumi stack export | azbroker state check -
  azbroker state check --fail-on encrypted-credential --json infra

Exits with 0 when clean, 1 with findings and 2 when some input cannot be read.")]
pub struct Args {
    /// Files, folders to search, or - for a state on stdin
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The lowest rank that makes the exit code 1
    #[arg(long, value_name = "RANK", default_value = "notice", value_parser = rank_parser())]
    fail_on: Rank,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn rank_parser() -> impl TypedValueParser<Value = Rank> {
    let worst_first = Rank::VARIANTS.iter().rev().map(|rank| rank.name());
    PossibleValuesParser::new(worst_first).try_map(|name| parse_variant(&name))
}

#[derive(Default, Serialize)]
struct CheckReport {
    files: Vec<File>,
    findings: Vec<Finding>,
    errors: Vec<FileError>,
}

#[derive(Serialize)]
struct File {
    path: String,
    format: FileKind,
}

#[derive(Serialize)]
struct FileError {
    path: String,
    cause: String,
    fix: &'static str,
}

pub fn run(args: &Args, env: &Env) -> ExitLevel {
    let mut report = CheckReport::default();
    let mut seen = HashSet::new();
    for path in &args.paths {
        let mut any = false;
        for input in inputs(path) {
            any |= match input {
                Ok(input) => !seen.insert(input.path().to_owned()) || report.check(&input, env),
                Err((path, why)) => {
                    report.fail(&path, &why);
                    true
                }
            };
        }
        if !any {
            report.fail(path, &Unreadable::NothingFound);
        }
    }
    report.findings.sort_by_key(|finding| Reverse(finding.rank));

    let failing = (report.findings.iter())
        .filter(|finding| finding.rank >= args.fail_on)
        .count();
    let exit = match (report.errors.len(), failing) {
        (0, 0) => ExitLevel::Success,
        (0, _) => ExitLevel::Failure,
        _ => ExitLevel::BadInput,
    };
    let text = match args.json {
        true => serde_json::to_string_pretty(&report).expect("the keys are text"),
        false => report.text(failing),
    };
    match output::print(text + "\n") {
        // A reader that has seen enough, such as `head`, is no error and does not change the verdict.
        Err(error) if !error.is_quiet() => {
            error.report();
            exit.max(ExitLevel::Failure)
        }
        _ => exit,
    }
}

impl CheckReport {
    /// Returns whether the file was one of ours.
    fn check(&mut self, input: &Input, env: &Env) -> bool {
        let (path, home) = (input.path(), env.home());
        let bytes = input.read(io::stdin());
        match bytes.and_then(|bytes| state::check_file(path, &bytes, home.as_deref())) {
            Ok(checked) => {
                self.files.push(File {
                    path: path.to_string_lossy().into_owned(),
                    format: checked.format,
                });
                self.findings.extend(checked.findings);
            }
            Err(why) if input.excuses(&why) => return false,
            Err(why) => self.fail(path, &why),
        }
        match state::find_lock(path) {
            Ok(lock) => self.findings.extend(lock),
            Err(why) => self.fail(path, &why),
        }
        true
    }

    fn fail(&mut self, path: &Path, why: &Unreadable) {
        print::unreadable(path, why);
        self.errors.push(FileError {
            path: path.to_string_lossy().into_owned(),
            cause: why.to_string(),
            fix: why.fix(),
        });
    }

    fn text(&self, failing: usize) -> String {
        let files = print::count(self.files.len(), "file");
        let mut summary = match (self.findings.len(), self.errors.len()) {
            (0, 0) => format!("clean: {files} checked"),
            (found, _) => format!("{} in {files} checked", print::count(found, "finding")),
        };
        if failing < self.findings.len() {
            summary += &format!("; {} below --fail-on", self.findings.len() - failing);
        }
        if !self.errors.is_empty() {
            summary += &format!("; {} could not be read", self.errors.len());
        }
        let blocks = self.findings.iter().map(print::finding);
        blocks.chain([summary]).collect::<Vec<_>>().join("\n\n")
    }
}
