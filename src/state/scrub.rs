//! One run of `scrub` over the files that a path stands for.

use std::io;
use std::path::{Path, PathBuf};

use super::accept::AcceptedUnread;
use super::backups::Backups;
use super::content::{Content, Scrubbed, scrub_bytes};
use super::error::Unreadable;
use super::files::{Input, OnReadError};
use super::replace::{NotReplaced, Replaced, replace};
use super::search::{self, Hit};
use super::terms::Origin;
use super::terraform::Modules;
use crate::env::Env;

pub(crate) struct FileScrub<'a> {
    pub write: bool,
    pub all_providers: bool,
    pub accept_unread: &'a [PathBuf],
}

/// What became of one file.
pub(crate) enum Outcome {
    Read {
        original: Vec<u8>,
        scrubbed: Box<Scrubbed>,
        replaced: Option<Replaced>,
    },
    NotReplaced(NotReplaced),
    Unreadable {
        why: Unreadable,
        fix: String,
    },
}

impl FileScrub<'_> {
    /// Calls `tell` as soon as a file is done.
    pub(crate) fn run(&self, path: &Path, env: &Env, mut tell: impl FnMut(&Path, Outcome)) {
        if !self.write && path.as_os_str() != "-" && path.is_dir() {
            return tell(path, Unreadable::Folder.into());
        }
        // Without `write` nothing is accepted, since an empty stdout must never pass for the scrubbed file.
        let accepted = AcceptedUnread::new(if self.write { self.accept_unread } else { &[] });
        let (backups, mut modules) = (Backups::of(env), Modules::default());
        let mut has_verdict = false;
        for hit in search::inputs(path, false) {
            let (file, mut outcome) = match hit {
                // A backup is there to keep what it has.
                Hit::File(input) if input.origin() == Origin::Unused => continue,
                Hit::File(input) => match self.scrub(&input, &mut modules, &backups) {
                    Ok(outcome) => (input.path().to_owned(), outcome),
                    Err(why) => match input.on_read_error(&why) {
                        OnReadError::Nothing => continue,
                        OnReadError::OtherContent if self.write => {
                            has_verdict = true;
                            continue;
                        }
                        _ => (
                            input.path().to_owned(),
                            Outcome::Unreadable {
                                fix: input.fix(&why),
                                why,
                            },
                        ),
                    },
                },
                Hit::Failed(file, why) => (file, why.into()),
                Hit::Omitted(..) => continue,
            };
            has_verdict = true;
            match &mut outcome {
                Outcome::Unreadable { .. } if accepted.contains(&file) => continue,
                Outcome::Read { scrubbed, .. } if accepted.contains(&file) => {
                    scrubbed.unread.clear()
                }
                _ => {}
            }
            tell(&file, outcome);
        }
        if !has_verdict {
            tell(path, Unreadable::NothingFound.into());
        }
    }

    fn scrub(
        &self,
        input: &Input,
        modules: &mut Modules,
        backups: &Backups,
    ) -> Result<Outcome, Unreadable> {
        let (path, original) = (input.path(), input.read(io::stdin())?);
        let content = Content {
            name: path,
            bytes: &original,
            origin: input.origin(),
        };
        let scrubbed = Box::new(scrub_bytes(&content, modules, self.all_providers)?);
        let replaced = match &scrubbed.bytes {
            Some(new) if self.write => match replace(path, &original, new, backups) {
                Ok(replaced) => Some(replaced),
                Err(refusal) => return Ok(Outcome::NotReplaced(refusal)),
            },
            _ => None,
        };
        Ok(Outcome::Read {
            original,
            scrubbed,
            replaced,
        })
    }
}

impl From<Unreadable> for Outcome {
    fn from(why: Unreadable) -> Self {
        let fix = why.fix().to_owned();
        Self::Unreadable { why, fix }
    }
}
