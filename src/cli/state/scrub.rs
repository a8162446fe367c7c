use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use super::stacks::{BACKEND, StackArgs};
use super::{ExitLevel, print, summary, text};
use crate::cli::output;
use crate::env::Env;
use crate::log::tell;
use crate::state::{
    self, Content, Finding, Hit, Input, Modules, NotReplaced, OnReadError, Origin, Rank,
    Unreadable, printable,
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
    /// A state file, - for stdin, or with --write a folder to search
    #[arg(required_unless_present_any = ["stacks", "stack"], conflicts_with_all = ["stacks", "stack"])]
    path: Option<PathBuf>,
    /// Replace the file or import each stack, and keep a backup
    #[arg(long)]
    write: bool,
    /// Also scrub providers that have auxiliary tenants, or whose client or tenant ids differ
    #[arg(long)]
    all_providers: bool,
    #[command(flatten)]
    stacks: StackArgs,
}

pub(crate) fn run(args: &Args, env: &Env) -> ExitLevel {
    match &args.path {
        Some(path) => scrub_path(path, args),
        None => scrub_stacks(args, env),
    }
}

fn scrub_stacks(args: &Args, env: &Env) -> ExitLevel {
    let (mut exit, mut notes) = (ExitLevel::Success, Vec::new());
    let (mut changed, mut clean, mut failed) = (0, 0, 0);
    let outcome = args.stacks.for_each(env, |backend, stack| {
        match backend.scrub(stack, args.all_providers, args.write) {
            Ok((scrubbed, backup)) => {
                *(if scrubbed.removed.is_empty() {
                    &mut clean
                } else {
                    &mut changed
                }) += 1;
                let name = format!("stack {}", printable(&stack.name));
                summary::outcome(&name, &scrubbed, backup.as_deref(), !args.write);
                notes.extend(summary::notes(&scrubbed, backup.is_some(), false));
            }
            Err(why) => {
                print::error(
                    &format!("stack {} was not scrubbed: {why}", printable(&stack.name)),
                    &why.fix(),
                );
                failed += 1;
                exit = exit.max(if why.was_read() {
                    ExitLevel::Failure
                } else {
                    ExitLevel::BadInput
                });
            }
        }
    });
    summary::print_notes(notes);
    if changed + clean + failed > 0 {
        let verb = if args.write {
            "scrubbed"
        } else {
            "to scrub with --write"
        };
        print::stderr(&format!(
            "{} {verb}, {clean} with nothing to remove, {failed} not scrubbed",
            print::count(changed, "stack")
        ));
    }
    if let Err(why) = outcome {
        print::error(&format!("cannot go through {BACKEND}: {why}"), &why.fix());
        return ExitLevel::BadInput;
    }
    exit
}

fn scrub_path(path: &Path, args: &Args) -> ExitLevel {
    let is_stdin = path.as_os_str() == "-";
    if is_stdin && args.write {
        print::error(
            "--write needs a file, and `-` is stdin",
            "leave out --write to get the result on stdout",
        );
        return ExitLevel::BadInput;
    }
    if !is_stdin && !args.write && state::is_folder(path) {
        print::error(
            &format!("{} is a folder", print::path(path)),
            "name one file, or add --write to scrub every state in the folder",
        );
        return ExitLevel::BadInput;
    }
    let unreadable = |path: &Path, why| {
        print::unreadable(path, &why);
        ExitLevel::BadInput
    };
    let mut modules = Modules::default();
    let exits = state::inputs(path, false)
        .into_iter()
        .filter_map(|hit| match hit {
            // A backup is there to keep what it has.
            Hit::File(input) if input.origin() == Origin::Copy => None,
            Hit::File(input) => scrub(&input, args, &mut modules).map_or_else(
                |why| match input.on_read_error(&why) {
                    OnReadError::Nothing => None,
                    OnReadError::OtherContent if args.write => Some(ExitLevel::Success),
                    OnReadError::Unread => {
                        tell(print::cannot_read(input.path(), why));
                        None
                    }
                    _ => Some(unreadable(input.path(), why)),
                },
                Some,
            ),
            Hit::Failed(path, why, Origin::Strict) => Some(unreadable(&path, why)),
            Hit::Failed(..) | Hit::Omitted(..) => None,
        });
    (exits.max()).unwrap_or_else(|| unreadable(path, Unreadable::NothingFound))
}

fn scrub(input: &Input, args: &Args, modules: &mut Modules) -> Result<ExitLevel, Unreadable> {
    let (path, old) = (input.path(), input.read(io::stdin())?);
    let content = Content {
        name: path,
        bytes: &old,
        origin: input.origin(),
    };
    let scrubbed = state::scrub_bytes(&content, modules, args.all_providers)?;
    let replaced = match (&scrubbed.bytes, args.write) {
        (None, true) => None,
        (Some(new), true) => match state::replace(path, &old, new) {
            Ok(replaced) => Some(replaced),
            Err(refusal) => return Ok(refuse(path, &refusal)),
        },
        // A file that is only reported passes through too, or `scrub FILE > new && mv new FILE` would empty it.
        (new, false) => {
            if let Err(outcome) = to_stdout(new.as_deref().unwrap_or(&old)) {
                return Ok(outcome);
            }
            None
        }
    };
    if !scrubbed.format.is_scrubbed() {
        return Ok(only_report(path, &scrubbed.left));
    }
    summary::outcome(
        &print::path(path),
        &scrubbed,
        replaced.as_ref().map(|replaced| &*replaced.backup),
        false,
    );
    summary::print_notes(summary::notes(
        &scrubbed,
        replaced.is_some(),
        replaced.is_some_and(|replaced| replaced.hard_linked),
    ));
    Ok(ExitLevel::Success)
}

fn to_stdout(bytes: &[u8]) -> Result<(), ExitLevel> {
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
    let fix = match refusal {
        NotReplaced::Locked(lock) => {
            let _ = text::findings(&mut io::stderr(), std::slice::from_ref(lock));
            "scrub again once the lock is gone; azbroker never removes one"
        }
        NotReplaced::Changed => "wait for whatever is writing it, then scrub again",
        NotReplaced::Interrupted => "scrub again",
        NotReplaced::Unreadable(why) => why.fix(),
        NotReplaced::Io(error) if cfg!(windows) && matches!(error.raw_os_error(), Some(5 | 32)) => {
            "close any program that has the file open, and check that its folder is writable"
        }
        NotReplaced::Io(_) => {
            "its folder must be writable, with room for two more copies of the file"
        }
    };
    let message = format!("{} was not replaced: {refusal}", print::path(path));
    print::error(&message, fix);
    ExitLevel::Failure
}
