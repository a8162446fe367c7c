//! One run of `check`: what was read, what was found and what was left out. It is what `--json` prints.

use std::collections::HashSet;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::accept::AcceptedUnread;
use super::backend::{Backend, Stack, StackError};
use super::content::{Content, check_bytes};
use super::error::Unreadable;
use super::files::{self, Input, OnReadError};
use super::finding::{Finding, Findings, lossy, put_worst_first};
use super::lock;
use super::search::{self, Hit};
use super::terms::{FileKind, Omission, Origin};
use super::terraform::Modules;

#[derive(Default, Serialize)]
pub(crate) struct Report {
    pub files: Vec<File>,
    pub findings: Vec<Finding>,
    pub errors: Vec<FileError>,
    pub accepted: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    /// The folder that `~` stands for in the path of a kubeconfig.
    #[serde(skip)]
    home: Option<PathBuf>,
    #[serde(skip)]
    accepted_unread: AcceptedUnread,
    #[serde(skip)]
    seen: HashSet<PathBuf>,
    #[serde(skip)]
    modules: Modules,
}

#[derive(Serialize)]
pub(crate) struct File {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub format: FileKind,
}

#[derive(Serialize)]
pub(crate) struct FileError {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub cause: String,
    pub fix: String,
}

#[derive(Serialize)]
pub(crate) struct Skipped {
    pub reason: Omission,
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
}

impl Report {
    pub(crate) fn new(home: Option<PathBuf>, accept_unread: &[PathBuf]) -> Self {
        Self {
            home,
            accepted_unread: AcceptedUnread::new(accept_unread),
            ..Self::default()
        }
    }

    /// Checks a file, a folder or stdin. With `skip_unknown` it is no error if nothing there is ours.
    pub(crate) fn check_path(&mut self, path: &Path, skip_unknown: bool) {
        let mut has_verdict = skip_unknown;
        for hit in search::inputs(path, skip_unknown) {
            match hit {
                Hit::File(input) => {
                    has_verdict |= !self.seen.insert(input.path().to_owned()) || self.check(&input)
                }
                Hit::Omitted(path, reason) if self.seen.insert(path.clone()) => {
                    self.skipped.push(Skipped { path, reason })
                }
                Hit::Omitted(..) => {}
                Hit::Failed(path, why) => {
                    self.not_read(&path, &why, why.fix().to_owned());
                    has_verdict = true;
                }
            }
        }
        if !has_verdict {
            self.fail(path, &Unreadable::NothingFound);
        }
    }

    pub(crate) fn check_stack(&mut self, backend: &mut Backend, stack: &Stack) {
        match backend.check(stack) {
            Ok(findings) => self.add(findings),
            Err(why) => self.fail_stack(&stack.name, &why),
        }
    }

    pub(crate) fn fail_stack(&mut self, name: &str, why: &StackError) {
        self.error(Path::new(name), why, why.fix());
    }

    /// Puts the worst findings first.
    pub(crate) fn finish(&mut self) {
        put_worst_first(&mut self.findings);
    }

    /// Returns whether the file was judged one way or another.
    fn check(&mut self, input: &Input) -> bool {
        let (path, origin) = (input.path(), input.origin());
        let outcome = input.read(io::stdin()).and_then(|bytes| {
            check_bytes(
                &Content {
                    name: path,
                    bytes: &bytes,
                    origin,
                },
                &mut self.modules,
            )
        });
        match outcome.map_err(|why| (input.on_read_error(&why), why)) {
            Ok(findings) => self.add(findings),
            Err((OnReadError::Nothing, _)) => return false,
            Err((OnReadError::OtherContent, _)) => self.skipped.push(Skipped {
                path: path.to_owned(),
                reason: Omission::OtherContent,
            }),
            Err((OnReadError::Error, why)) => self.not_read(path, &why, input.fix(&why)),
        }
        if origin == Origin::InUse {
            match lock::find(path) {
                Ok(lock) => self.findings.extend(lock),
                Err(why) => self.fail(path, &why),
            }
        }
        true
    }

    fn add(&mut self, mut findings: Findings) {
        files::check_kubeconfigs(&mut findings, self.home.as_deref());
        let path = || findings.path.to_path_buf();
        self.files.push(File {
            path: path(),
            format: findings.format,
        });
        self.skipped
            .extend(findings.omissions.iter().map(|&reason| Skipped {
                path: path(),
                reason,
            }));
        self.accepted.append(&mut findings.accepted);
        for part in &findings.unread {
            if self.accepted_unread.contains(&findings.path) {
                self.accepted.push(Finding::unread(
                    findings.path.clone(),
                    part.line,
                    &part.name,
                    &part.why,
                ));
            } else {
                self.error(
                    &findings.path,
                    part,
                    AcceptedUnread::fix(&findings.path, &part.why),
                );
            }
        }
        // One file can have so many findings that a copy of them would count.
        if self.findings.is_empty() {
            self.findings = findings.list
        } else {
            self.findings.append(&mut findings.list)
        }
    }

    fn not_read(&mut self, path: &Path, why: &Unreadable, fix: String) {
        if self.accepted_unread.contains(path) {
            self.accepted
                .push(Finding::unread(path.into(), None, "file", why));
        } else {
            self.error(path, why, fix);
        }
    }

    fn fail(&mut self, path: &Path, why: &Unreadable) {
        self.error(path, why, why.fix().to_owned());
    }

    fn error(&mut self, path: &Path, cause: impl Display, fix: String) {
        self.errors.push(FileError {
            path: path.to_owned(),
            cause: cause.to_string(),
            fix,
        });
    }
}
