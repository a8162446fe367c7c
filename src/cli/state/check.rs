use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

use super::stacks::{BACKEND, StackArgs};
use super::{ExitLevel, github, print, sarif, text};
use crate::config::parse_variant;
use crate::env::Env;
use crate::state::{Rank, Report};

/// Report Azure sign-in settings in the files of Pulumi, Terraform and Terragrunt, without printing any value
#[derive(clap::Args)]
#[command(after_help = "Examples:
  azbroker state check
  azbroker state check --stacks
  terraform state pull | azbroker state check -
  azbroker state check --fail-on pinned-endpoint --format github infra

A comment `# azbroker:accept KEY` on a finding's line, or just above it, accepts that finding.
Exits with 0 when clean, 1 with findings and 2 when a file or a stack that could hold a credential cannot be read.")]
pub(crate) struct Args {
    /// Files, folders to search, or - for stdin. The default is the working folder, unless stacks are taken
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The lowest rank that makes the exit code 1
    #[arg(long, value_name = "RANK", default_value = "notice", value_parser = rank_parser())]
    fail_on: Rank,
    /// How to print the report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Print one JSON object, as --format json does
    #[arg(long, conflicts_with = "format", hide_short_help = true)]
    json: bool,
    /// Pass over each named file that a search would not take
    #[arg(long, hide_short_help = true)]
    skip_unknown: bool,
    /// Let this file pass if it cannot be read, such as an encrypted state. It can be repeated
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    accept_unread: Vec<PathBuf>,
    #[command(flatten)]
    stacks: StackArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Github,
}

fn rank_parser() -> impl TypedValueParser<Value = Rank> {
    let worst_first = Rank::VARIANTS.iter().rev().map(|rank| rank.name());
    PossibleValuesParser::new(worst_first).try_map(|name| parse_variant(&name))
}

pub(crate) fn run(args: &Args, env: &Env) -> ExitLevel {
    let mut report = Report::new(env.home(), &args.accept_unread);
    if args.paths.is_empty() && !args.stacks.are_given() {
        report.check_path(Path::new("."), args.skip_unknown);
    }
    for path in &args.paths {
        report.check_path(path, args.skip_unknown);
    }
    let mut projects = Vec::from_iter(args.paths.iter().map(PathBuf::as_path));
    projects.retain(|path| path.as_os_str() != "-");
    if args.stacks.are_given()
        && let Err(why) = args.stacks.for_each(env, &projects, |backend, stack| {
            report.check_stack(backend, stack)
        })
    {
        report.fail_stack(BACKEND, &why);
    }
    report.finish();
    for error in &report.errors {
        print::error(&print::cannot_read(&error.path, &error.cause), &error.fix);
    }

    let exit = match report.findings.first() {
        _ if !report.errors.is_empty() => ExitLevel::BadInput,
        Some(worst) if worst.rank >= args.fail_on => ExitLevel::Failure,
        _ => ExitLevel::Success,
    };
    match write(&report, args) {
        // A reader that has seen enough, such as `head`, is no error and does not change the verdict.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            print::error(
                &format!("cannot write the result: {error}"),
                "check where stdout leads",
            );
            exit.max(ExitLevel::Failure)
        }
        _ => exit,
    }
}

/// A report can be many times the size of its input, so it is never built in memory.
fn write(report: &Report, args: &Args) -> io::Result<()> {
    let out = &mut BufWriter::new(io::stdout().lock());
    match if args.json { Format::Json } else { args.format } {
        Format::Text => text::write(out, report, args.fail_on)?,
        Format::Github => github::write(out, report, args.fail_on)?,
        Format::Sarif => sarif::write(out, report, args.fail_on)?,
        Format::Json => {
            serde_json::to_writer_pretty(&mut *out, report)?;
            writeln!(out)?;
        }
    }
    out.flush()
}
