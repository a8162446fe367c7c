//! Checks and scrubs the stacks of a Pulumi backend of any kind, through the user's own `pulumi`.

mod cli;
mod error;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

pub(crate) use error::StackError;

use super::content::{Content, Scrubbed, check_bytes, scrub_bytes};
use super::finding::Findings;
use super::replace::{keep_backup, write_private};
use super::terms::Origin;
use super::terraform::Modules;
use crate::env::Env;
use crate::os::files::create_private_dir;
use cli::Pulumi;

const NOT_IN_FILE_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Deserialize)]
pub(crate) struct Stack {
    pub name: String,
    /// Only Pulumi's cloud tells. A self-managed backend refuses the import instead.
    #[serde(default, rename = "updateInProgress")]
    is_updating: bool,
}

pub(crate) struct Backend {
    pulumi: Pulumi,
    backups: Option<PathBuf>,
}

impl Backend {
    /// `time_limit` holds for each run of `pulumi`.
    pub(crate) fn open(env: &Env, time_limit: Duration) -> Result<Self, StackError> {
        let backups = env.data_folder().map(|folder| folder.join("backups"));
        Ok(Self {
            pulumi: Pulumi::find(env, time_limit)?,
            backups,
        })
    }

    /// The stacks that are `named`, or else all that the backend has.
    pub(crate) fn stacks(&mut self, named: &[String]) -> Result<Vec<Stack>, StackError> {
        if !named.is_empty() {
            return Ok(named
                .iter()
                .map(|name| Stack {
                    name: name.clone(),
                    is_updating: false,
                })
                .collect());
        }
        let stacks: Vec<Stack> =
            serde_json::from_slice(&self.pulumi.list()?).map_err(|_| StackError::NotAList)?;
        Some(stacks)
            .filter(|stacks| !stacks.is_empty())
            .ok_or(StackError::NoStacks)
    }

    pub(crate) fn was_interrupted(&mut self) -> bool {
        self.pulumi.was_interrupted()
    }

    pub(super) fn check(&mut self, stack: &Stack) -> Result<Findings, StackError> {
        let export = self.pulumi.export(&stack.name, true)?;
        Ok(check_bytes(
            &content(stack, &export),
            &mut Modules::default(),
        )?)
    }

    /// Returns the backup too, if the stack was changed. Without `write` it never is.
    pub(crate) fn scrub(
        &mut self,
        stack: &Stack,
        all_providers: bool,
        write: bool,
    ) -> Result<(Scrubbed, Option<PathBuf>), StackError> {
        let old = self.pulumi.export(&stack.name, true)?;
        let scrubbed = scrub_bytes(
            &content(stack, &old),
            &mut Modules::default(),
            all_providers,
        )?;
        let backup = match &scrubbed.bytes {
            Some(_) if stack.is_updating => {
                return Err(StackError::Locked {
                    stack: stack.name.clone(),
                });
            }
            Some(_) if scrubbed.pending_operations > 0 => return Err(StackError::Pending),
            Some(new) if write => Some(self.replace(stack, &old, new, all_providers)?),
            _ => None,
        };
        Ok((scrubbed, backup))
    }

    fn replace(
        &mut self,
        stack: &Stack,
        old: &[u8],
        new: &[u8],
        all_providers: bool,
    ) -> Result<PathBuf, StackError> {
        let write_files = || {
            let folder = self
                .backups
                .as_ref()
                .ok_or_else(|| io::Error::other("there is no home folder"))?;
            create_private_dir(folder)?;
            let name = folder.join(format!(
                "{}.json",
                utf8_percent_encode(&stack.name, NOT_IN_FILE_NAMES)
            ));
            Ok((
                keep_backup(write_private(folder, old)?, &name)?,
                write_private(folder, new)?.into_temp_path(),
            ))
        };
        let (mut backup, import) = write_files().map_err(StackError::Backup)?;
        // An import overwrites whatever is there, so look once more just before it.
        if self.pulumi.export(&stack.name, true)? != old {
            return Err(StackError::Changed);
        }
        let outcome = self.pulumi.import(&stack.name, &import);
        drop(import);
        if let Err(locked @ StackError::Locked { .. }) = outcome {
            return Err(locked);
        }
        backup.disable_cleanup(true);
        match outcome.and_then(|()| self.verify(stack, new, all_providers)) {
            Ok(()) => Ok(backup.to_path_buf()),
            Err(cause) => Err(StackError::Unsure {
                cause: cause.into(),
                stack: stack.name.clone(),
                backup: backup.to_path_buf(),
            }),
        }
    }

    /// An import encrypts each secret anew, so the texts cannot be compared.
    fn verify(
        &mut self,
        stack: &Stack,
        imported: &[u8],
        all_providers: bool,
    ) -> Result<(), StackError> {
        let now = self.pulumi.export(&stack.name, false)?;
        let is_clean = scrub_bytes(
            &content(stack, &now),
            &mut Modules::default(),
            all_providers,
        )?
        .removed
        .is_empty();
        let is_whole =
            resources_of(&now).is_some_and(|resources| Some(resources) == resources_of(imported));
        (is_clean && is_whole)
            .then_some(())
            .ok_or(StackError::Differs)
    }
}

fn content<'a>(stack: &'a Stack, export: &'a [u8]) -> Content<'a> {
    Content {
        name: Path::new(&stack.name),
        bytes: export,
        origin: Origin::Backend,
    }
}

/// The URN and the id of each resource, sorted.
fn resources_of(export: &[u8]) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct Export {
        deployment: Deployment,
    }
    #[derive(Deserialize)]
    struct Deployment {
        resources: Vec<Resource>,
    }
    #[derive(Deserialize)]
    struct Resource {
        urn: String,
        #[serde(default)]
        id: String,
    }
    let resources = serde_json::from_slice::<Export>(export)
        .ok()?
        .deployment
        .resources;
    let mut names = Vec::from_iter(
        resources
            .iter()
            .map(|Resource { urn, id }| format!("{urn}::{id}")),
    );
    names.sort();
    Some(names)
}
