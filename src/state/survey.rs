//! A quick look at one folder, for `doctor`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::error::Unreadable;
use super::files::Input;
use super::finding::Finding;
use super::limits::MIB;
use super::{check_bytes, lock, search};

const MOST_FILES: usize = 100;
const LARGEST_FILE: u64 = 32 * MIB;

/// Every path in it is relative to the folder.
#[derive(Debug, Default)]
pub struct Survey {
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
pub fn survey(folder: &Path, time: Duration) -> Survey {
    let deadline = Instant::now() + time;
    let (sender, steps) = mpsc::channel();
    let folder = folder.to_owned();
    // This runs on its own thread, because a read from a dead mount cannot be given a timeout.
    let worker = thread::Builder::new().spawn(move || {
        for (count, found) in search::search_shallow(&folder).enumerate() {
            let step = match found {
                _ if count == MOST_FILES => Some(Progress::Skipped),
                Ok(input) => look_at(&input, &folder),
                Err((path, error)) => Some(Progress::Unreadable(relative(&path, &folder), error)),
            };
            if step.is_some_and(|step| sender.send(step).is_err()) || count == MOST_FILES {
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
    (survey.findings).sort_by_key(|finding| std::cmp::Reverse(finding.rank));
    survey
}

fn look_at(input: &Input, folder: &Path) -> Option<Progress> {
    let (path, name) = (input.path(), relative(input.path(), folder));
    if path.metadata().is_ok_and(|file| file.len() > LARGEST_FILE) {
        return Some(Progress::Skipped);
    }
    let findings = input.read(io::empty()).and_then(|bytes| {
        let mut findings = check_bytes(&name, &bytes)?.findings;
        findings.extend(lock::find(path)?.map(|lock| Finding {
            path: name.clone(),
            ..lock
        }));
        Ok(findings)
    });
    match findings {
        Ok(findings) => Some(Progress::Checked(findings)),
        Err(error) if input.excuses(&error) => None,
        Err(error) => Some(Progress::Unreadable(name, error)),
    }
}

fn relative(path: &Path, folder: &Path) -> PathBuf {
    path.strip_prefix(folder).unwrap_or(path).to_owned()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::state::Rank;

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
            .map(|finding| (finding.path.as_path(), finding.rank))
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
