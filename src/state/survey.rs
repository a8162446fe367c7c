//! A quick look at one folder, for `doctor`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::content::{Content, check_bytes};
use super::error::Unreadable;
use super::files::{Input, OnReadError};
use super::finding::{Finding, put_worst_first};
use super::limits::MIB;
use super::lock;
use super::search::{self, Hit};
use super::terms::{Origin, Rank};
use super::terraform::Modules;

const MOST_FILES: usize = 100;
const LARGEST_FILE: u64 = 32 * MIB;

/// Every path in it is relative to the folder.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// How many files were checked.
    pub files: usize,
    /// The worst first.
    pub findings: Vec<Finding>,
    pub unreadable: Vec<(PathBuf, Unreadable)>,
    /// A bound was reached, so `state check` may find more.
    pub partial: bool,
}

enum Progress {
    Checked(Vec<Finding>),
    Unreadable(PathBuf, Unreadable),
    Skipped,
}

/// Checks the folder's own files, its backend cache and its `.pulumi/stacks`. Returns within `time`.
pub(crate) fn survey(folder: &Path, time: Duration) -> Survey {
    let deadline = Instant::now() + time;
    let (sender, steps) = mpsc::channel();
    let folder = folder.to_owned();
    // The survey has its own thread, because a read from a dead mount cannot be given a timeout.
    let worker = thread::Builder::new().spawn(move || {
        let mut modules = Modules::until(deadline);
        // No run uses a backup, so it cannot explain a failure.
        let in_use = search::search_shallow(&folder).filter(|hit| match hit {
            Hit::File(input) => input.origin() != Origin::Unused,
            Hit::Omitted(..) => false,
            Hit::Failed(..) => true,
        });
        for (count, found) in in_use.enumerate() {
            let is_last = count == MOST_FILES || Instant::now() >= deadline;
            let step = match found {
                _ if is_last => Some(Progress::Skipped),
                Hit::File(input) => look_at(&input, &folder, &mut modules),
                Hit::Omitted(..) => None,
                Hit::Failed(path, error) => {
                    Some(Progress::Unreadable(relative(&path, &folder), error))
                }
            };
            if step.is_some_and(|step| sender.send(step).is_err()) || is_last {
                break;
            }
        }
    });
    let mut survey = Survey {
        partial: worker.is_err(),
        ..Survey::default()
    };
    loop {
        match steps.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Progress::Checked(findings)) => {
                survey.files += 1;
                survey.findings.extend(findings);
            }
            Ok(Progress::Unreadable(path, error)) => survey.unreadable.push((path, error)),
            Ok(Progress::Skipped) => survey.partial = true,
            Err(end) => {
                survey.partial |= end == RecvTimeoutError::Timeout;
                break;
            }
        }
    }
    put_worst_first(&mut survey.findings);
    survey
}

fn look_at(input: &Input, folder: &Path, modules: &mut Modules) -> Option<Progress> {
    let (path, name) = (input.path(), relative(input.path(), folder));
    if path.metadata().is_ok_and(|file| file.len() > LARGEST_FILE) {
        return Some(Progress::Skipped);
    }
    let findings = input.read(io::empty()).and_then(|bytes| {
        let mut findings = check_bytes(
            &Content {
                name: path,
                bytes: &bytes,
                origin: input.origin(),
            },
            modules,
        )?
        .list;
        findings.extend(lock::find(path)?);
        findings.retain(|finding| finding.rank > Rank::Info);
        findings
            .iter_mut()
            .for_each(|finding| finding.path = name.as_path().into());
        Ok(findings)
    });
    match findings {
        Ok(findings) => Some(Progress::Checked(findings)),
        Err(error) => matches!(input.on_read_error(&error), OnReadError::Error)
            .then(|| Progress::Unreadable(name, error)),
    }
}

fn relative(path: &Path, folder: &Path) -> PathBuf {
    path.strip_prefix(folder).unwrap_or(path).to_owned()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const AMPLE: Duration = Duration::from_secs(120);
    const PINNED: &str = "provider \"azurerm\" {\n  use_msi = true\n}\n";

    fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        folder
    }

    #[test]
    fn stays_shallow_and_gives_relative_paths_worst_first() {
        let cache = r#"{"version":3,"backend":{"type":"azurerm","config":{"access_key":"k"}}}"#;
        let folder = folder_with(&[
            ("main.tf", PINNED),
            ("broken.tf", "provider {"),
            ("modules/deep.tf", PINNED),
            (".terraform/terraform.tfstate", cache),
            (
                ".pulumi/stacks/a/b.json",
                r#"{"version":3,"checkpoint":{}}"#,
            ),
            (".pulumi/locks/organization/a/b/1.json", "{}"),
        ]);
        let survey = survey(folder.path(), AMPLE);
        let found: Vec<_> = (survey.findings.iter())
            .map(|finding| (&*finding.path, finding.rank))
            .collect();
        let expected = [
            (".terraform/terraform.tfstate", Rank::ClearCredential),
            ("main.tf", Rank::PinnedIdentity),
            (".pulumi/stacks/a/b.json", Rank::Notice),
        ];
        assert_eq!(found, expected.map(|(path, rank)| (Path::new(path), rank)));
        assert_eq!(survey.unreadable[0].0, Path::new("broken.tf"));
        assert_eq!((survey.files, survey.partial), (3, false));
    }

    #[test]
    fn says_when_it_stopped_at_a_bound() {
        let folder = folder_with(&[]);
        for number in 0..MOST_FILES + 5 {
            fs::write(folder.path().join(format!("{number}.tf")), PINNED).unwrap();
        }
        let by_count = survey(folder.path(), AMPLE);
        assert_eq!((by_count.files, by_count.partial), (MOST_FILES, true));
        assert!(survey(folder.path(), Duration::ZERO).partial);
    }
}
