use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use super::stacks::{BACKEND, StackArgs};
use super::{ExitLevel, print, summary, text};
use crate::cli::output;
use crate::env::Env;

use crate::state::{
    self, FileKind, FileScrub, Finding, NotReplaced, Outcome, Rank, Replaced, Scrubbed, StackError,
    printable,
};

/// Remove auth settings from a Pulumi state or Terraform's backend cache, keeping every other byte
#[derive(clap::Args)]
#[command(after_help = "Examples:
  azbroker state scrub --stacks --write
  pulumi stack export --stack prod | azbroker state scrub - | pulumi stack import --stack prod
  azbroker state scrub --write .terraform/terraform.tfstate

The state goes to stdout and the summary to stderr. Other files are reported, and pass through unchanged.
Without --write, --stacks only says what it would remove.")]
pub(crate) struct Args {
    /// A state file, - for stdin, with --write a folder to search, or with --stacks the folder of Pulumi projects
    #[arg(required_unless_present_any = ["stacks", "stack"])]
    path: Option<PathBuf>,
    /// Replace the file or import each stack, and keep a backup
    #[arg(long)]
    write: bool,
    /// Also scrub providers that have auxiliary tenants, or whose client or tenant ids differ or cannot be compared
    #[arg(long)]
    all_providers: bool,
    /// Let this file pass if it cannot be read, such as an encrypted state. It can be repeated
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    accept_unread: Vec<PathBuf>,
    #[command(flatten)]
    stacks: StackArgs,
}

pub(crate) fn run(args: &Args, env: &Env) -> ExitLevel {
    match &args.path {
        Some(path) if !args.stacks.are_given() => scrub_path(path, args, env),
        _ => scrub_stacks(args, env),
    }
}

fn scrub_stacks(args: &Args, env: &Env) -> ExitLevel {
    let (mut exit, mut notes) = (ExitLevel::Success, Vec::new());
    let (mut changed, mut clean, mut left) = (0, 0, 0);
    let outcome =
        args.stacks.for_each(
            env,
            args.path.as_deref().as_slice(),
            |backend, stack| match backend.scrub(stack, args.all_providers, args.write) {
                Ok((scrubbed, backup)) => {
                    match (&scrubbed.removed[..], &scrubbed.left[..]) {
                        ([], []) => clean += 1,
                        ([], _) => left += 1,
                        _ => changed += 1,
                    }
                    let name = format!("stack {}", printable(&stack.name));
                    summary::outcome(&name, &scrubbed, backup.as_deref(), !args.write);
                    notes.extend(summary::notes(&scrubbed, backup.is_some(), false));
                }
                Err(why) => {
                    print::error(
                        &format!("stack {} was not scrubbed: {why}", printable(&stack.name)),
                        &why.fix(),
                    );
                    left += 1;
                    exit = exit.max(if why.was_read() {
                        ExitLevel::Failure
                    } else {
                        ExitLevel::BadInput
                    });
                }
            },
        );
    summary::print_notes(notes);
    if changed + clean + left > 0 {
        let verb = if args.write {
            "scrubbed"
        } else {
            "to scrub with --write"
        };
        print::stderr(&format!(
            "{} {verb}, {clean} with nothing to remove, {left} not scrubbed",
            print::count(changed, "stack")
        ));
    }
    if let Err(why) = outcome {
        print::error(&format!("cannot go through {BACKEND}: {why}"), &why.fix());
        return ExitLevel::BadInput;
    }
    exit
}

fn scrub_path(path: &Path, args: &Args, env: &Env) -> ExitLevel {
    if path.as_os_str() == "-" && args.write {
        print::error(
            "--write needs a file, and `-` is stdin",
            "leave out --write to get the result on stdout",
        );
        return ExitLevel::BadInput;
    }
    let scrub = FileScrub {
        write: args.write,
        all_providers: args.all_providers,
        accept_unread: &args.accept_unread,
    };
    let (mut worst, mut clean) = (ExitLevel::Success, 0);
    scrub.run(path, env, |file, outcome| {
        let exit = match outcome {
            Outcome::Unreadable { why, fix } => not_read(file, why, &fix),
            Outcome::NotReplaced(refusal) => refuse(file, &refusal),
            // A search only counts the files that have nothing to report.
            Outcome::Read { scrubbed, .. } if args.write && file != path && scrubbed.is_clean() => {
                clean += 1;
                ExitLevel::Success
            }
            Outcome::Read {
                scrubbed, replaced, ..
            } if args.write => summarize(file, &scrubbed, replaced),
            Outcome::Read {
                original, scrubbed, ..
            } => match to_stdout(file, &original, &scrubbed) {
                Ok(()) => summarize(file, &scrubbed, None),
                Err(exit) => exit,
            },
        };
        worst = worst.max(exit);
    });
    if clean > 0 {
        print::stderr(&format!(
            "nothing to remove from {}",
            print::count(clean, "file")
        ));
    }
    worst
}

fn not_read(path: &Path, cause: impl Display, fix: &str) -> ExitLevel {
    print::error(&print::cannot_read(path, cause), fix);
    ExitLevel::BadInput
}

fn summarize(path: &Path, scrubbed: &Scrubbed, replaced: Option<Replaced>) -> ExitLevel {
    if !scrubbed.format.is_scrubbed() {
        let exit = only_report(path, &scrubbed.left);
        let unread = scrubbed
            .unread
            .iter()
            .map(|part| not_read(path, part, part.why.fix()));
        return unread.fold(exit, ExitLevel::max);
    }
    let backup = replaced.as_ref().map(|replaced| &*replaced.backup);
    let is_hard_linked = replaced
        .as_ref()
        .is_some_and(|replaced| replaced.hard_linked);
    summary::outcome(&print::path(path), scrubbed, backup, false);
    summary::print_notes(summary::notes(scrubbed, backup.is_some(), is_hard_linked));
    let Some(update) = replaced.and_then(|replaced| replaced.overwritten) else {
        return ExitLevel::Success;
    };
    print::error(
        &format!(
            "another program wrote {} just before it was replaced",
            print::path(path)
        ),
        &format!(
            "copy what it wrote back from {}, then scrub again",
            print::path(&update)
        ),
    );
    ExitLevel::Failure
}

fn to_stdout(path: &Path, original: &[u8], scrubbed: &Scrubbed) -> Result<(), ExitLevel> {
    if scrubbed.format == FileKind::PulumiExport && scrubbed.pending_operations > 0 {
        let why = StackError::Pending;
        print::error(
            &format!("{} was not scrubbed: {why}", print::path(path)),
            &why.fix(),
        );
        return Err(ExitLevel::Failure);
    }
    // A file that is only reported passes through too, or `scrub FILE > new && mv new FILE` would empty it.
    let bytes = scrubbed.bytes.as_deref().unwrap_or(original);
    if state::is_compressed(bytes) && io::stdout().is_terminal() {
        print::error(
            "the result is compressed, and stdout is a terminal",
            "redirect it to a file, or add --write",
        );
        return Err(ExitLevel::BadInput);
    }
    output::print(bytes).map_err(|error| {
        error.report();
        print::error(
            "the result on stdout is incomplete",
            "do not use it; the input is unchanged",
        );
        ExitLevel::Failure
    })
}

fn only_report(path: &Path, findings: &[Finding]) -> ExitLevel {
    let _ = text::findings(&mut io::BufWriter::new(io::stderr()), findings);
    print::stderr(&format!(
        "{} in {}; such a file is only reported, never rewritten",
        print::count(findings.len(), "finding"),
        print::path(path)
    ));
    if findings.iter().any(|finding| finding.rank > Rank::Info) {
        ExitLevel::Failure
    } else {
        ExitLevel::Success
    }
}

fn refuse(path: &Path, refusal: &NotReplaced) -> ExitLevel {
    if let NotReplaced::Locked(lock) = refusal {
        let _ = text::findings(&mut io::stderr(), std::slice::from_ref(lock));
    }
    let message = format!("{} was not replaced: {refusal}", print::path(path));
    print::error(&message, refusal.fix());
    ExitLevel::Failure
}
