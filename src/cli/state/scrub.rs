use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use super::{ExitLevel, inputs, print};
use crate::cli::output;
use crate::state::{
    self, FileKind, Finding, Input, NotReplaced, OwnCredentials, Rank, Replaced, Scrubbed, Syntax,
    Unreadable,
};

/// Remove auth settings from a Pulumi state or Terraform's backend cache, keeping every other byte
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pulumi stack export | azbroker state scrub - | pulumi stack import
  azbroker state scrub --write .terraform/terraform.tfstate

The state goes to stdout and the summary to stderr. YAML and .tf files are reported, and pass through unchanged.")]
pub struct Args {
    /// A state file, - for stdin, or with --write a folder to search
    path: PathBuf,
    /// Replace the file, and keep a backup beside it
    #[arg(long)]
    write: bool,
    /// Also scrub providers that have auxiliary tenants, or whose client or tenant ids differ
    #[arg(long)]
    all_providers: bool,
}

pub fn run(args: &Args) -> ExitLevel {
    let is_stdin = args.path.as_os_str() == "-";
    if is_stdin && args.write {
        print::error(
            "--write needs a file, and `-` is stdin",
            "leave out --write to get the result on stdout",
        );
        return ExitLevel::BadInput;
    }
    if !is_stdin && !args.write && state::is_folder(&args.path) {
        print::error(
            &format!("{} is a folder", print::path(&args.path)),
            "name one file, or add --write to scrub every state in the folder",
        );
        return ExitLevel::BadInput;
    }
    let unreadable = |path: &Path, why| {
        print::unreadable(path, &why);
        ExitLevel::BadInput
    };
    let exits = inputs(&args.path).into_iter().filter_map(|input| {
        Some(match input {
            Ok(input) => match scrub(&input, args) {
                Ok(exit) => exit,
                Err(why) if input.excuses(&why) => return None,
                Err(why) => unreadable(input.path(), why),
            },
            Err((path, why)) => unreadable(&path, why),
        })
    });
    (exits.max()).unwrap_or_else(|| unreadable(&args.path, Unreadable::NothingFound))
}

fn scrub(input: &Input, args: &Args) -> Result<ExitLevel, Unreadable> {
    let (path, old) = (input.path(), input.read(io::stdin())?);
    if Syntax::of(path) != Syntax::State {
        let findings = state::check_bytes(path, &old)?.findings;
        // With nothing on stdout, `scrub FILE > new && mv new FILE` would empty the file.
        if !args.write
            && let Err(outcome) = to_stdout(&old)
        {
            return Ok(outcome);
        }
        return Ok(report_source(path, &findings));
    }
    let scrubbed = state::scrub_bytes(path, &old, args.all_providers)?;
    let replaced = match (&scrubbed.bytes, args.write) {
        (None, true) => None,
        (Some(new), true) => match state::replace(path, &old, new) {
            Ok(replaced) => Some(replaced),
            Err(refusal) => return Ok(refuse(path, &refusal)),
        },
        (new, false) => {
            if let Err(outcome) = to_stdout(new.as_deref().unwrap_or(&old)) {
                return Ok(outcome);
            }
            None
        }
    };
    print::stderr(&summary(path, &scrubbed, replaced.as_ref()).join("\n"));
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

fn report_source(path: &Path, findings: &[Finding]) -> ExitLevel {
    for finding in findings {
        print::stderr(&(print::finding(finding) + "\n"));
    }
    print::stderr(&format!(
        "{} in {}; a source file is only reported, never rewritten",
        print::count(findings.len(), "finding"),
        print::path(path),
    ));
    match findings {
        [] => ExitLevel::Success,
        _ => ExitLevel::Failure,
    }
}

fn refuse(path: &Path, refusal: &NotReplaced) -> ExitLevel {
    let fix = match refusal {
        NotReplaced::Locked(lock) => {
            print::stderr(&(print::finding(lock) + "\n"));
            "scrub again once the lock is gone; azbroker never removes one"
        }
        NotReplaced::Changed => "wait for whatever is writing it, then scrub again",
        NotReplaced::Unreadable(why) => why.fix(),
        NotReplaced::Io(_) => {
            "its folder must be writable, with room for two more copies of the file"
        }
    };
    let message = format!("{} was not replaced: {refusal}", print::path(path));
    print::error(&message, fix);
    ExitLevel::Failure
}

fn summary(path: &Path, scrubbed: &Scrubbed, replaced: Option<&Replaced>) -> Vec<String> {
    let Scrubbed { removed, left, .. } = scrubbed;
    let is_cache = scrubbed.format == FileKind::TerraformBackendCache;
    let verb = if is_cache { "nulled" } else { "removed" };
    let file = print::path(path);
    let mut lines = vec![match removed.len() {
        0 => format!("nothing to remove from {file}"),
        number => format!("{verb} {} in {file}", print::count(number, "setting")),
    }];
    lines.extend(by_provider(removed).map(|(_, keys)| format!("  {verb} {keys}")));
    lines.extend(by_provider(left).map(|(first, keys)| {
        let why = match first.own_credentials {
            Some(OwnCredentials::AuxiliaryTenants) => "it has auxiliary tenants",
            Some(OwnCredentials::ClientIdsDiffer) => "the providers' client ids differ",
            Some(OwnCredentials::TenantIdsDiffer) => "the providers' tenant ids differ",
            None => "never rewritten; `azbroker state check` gives the fix",
        };
        format!("  left {keys}: {why}")
    }));
    if let Some(replaced) = replaced {
        lines.push(format!("backup: {}", print::path(&replaced.backup)));
    }

    let any_removed = |test: fn(&Finding) -> bool| removed.iter().any(test);
    let notes = [
        (
            left.iter().any(|finding| finding.own_credentials.is_some()),
            "providers that may need their own credentials were left; --all-providers scrubs them too",
        ),
        (
            scrubbed.encrypted_ids,
            "encrypted ids cannot be compared, so those providers were scrubbed, encrypted client \
             ids included; if they were different identities, do not use this result",
        ),
        (
            any_removed(|finding| finding.rank == Rank::ClearCredential),
            "a credential was in clear text: rotate it",
        ),
        (
            any_removed(|finding| matches!(&*finding.key, "access_key" | "sas_token")),
            "without its key the backend needs use_azuread_auth, or the right to list the account's keys",
        ),
        (
            !removed.is_empty(),
            match (is_cache, replaced.is_some()) {
                (false, true) => {
                    "the backup and Pulumi's history still hold the secrets and settings"
                }
                (false, false) => {
                    "the input and Pulumi's history still hold the secrets and settings"
                }
                (true, true) => {
                    "the backup and any saved plans still hold the secrets and settings"
                }
                (true, false) => {
                    "the input and any saved plans still hold the secrets and settings"
                }
            },
        ),
        (
            replaced.is_some_and(|replaced| replaced.hard_linked),
            "another hard link to this file still has the old content",
        ),
        (
            !removed.is_empty(),
            match is_cache {
                true => {
                    "the next `init` puts back whatever the backend block or -backend-config sets"
                }
                false => {
                    "the next `pulumi up` puts back whatever the program or the stack config sets"
                }
            },
        ),
    ];
    let notes = notes.into_iter().filter(|(applies, _)| *applies);
    lines.extend(notes.map(|(_, note)| format!("note: {note}")));
    lines
}

/// Groups neighbouring findings by provider and outcome, and words each group as "a, b in NAME".
fn by_provider(findings: &[Finding]) -> impl Iterator<Item = (&Finding, String)> {
    findings
        .chunk_by(|a, b| a.provider == b.provider && a.own_credentials == b.own_credentials)
        .map(|run| {
            let keys: Vec<_> = run.iter().map(|finding| finding.key.as_str()).collect();
            let provider = state::printable(&run[0].provider);
            (&run[0], format!("{} in {provider}", keys.join(", ")))
        })
}
