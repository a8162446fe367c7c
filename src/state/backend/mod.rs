//! Checks and scrubs the stacks of a Pulumi backend of any kind, through the user's own `pulumi`.

mod cli;
mod error;
mod history;
mod projects;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

pub(crate) use error::StackError;

use super::backups::Backups;
use super::content::{Content, Scrubbed, check_bytes, scrub_bytes};
use super::finding::Findings;
use super::quoting;
use super::terms::{Origin, Removal};
use super::terraform::Modules;
use crate::env::Env;

use cli::Pulumi;

#[derive(Deserialize)]
pub(crate) struct Stack {
    pub name: String,
    /// Only Pulumi's cloud tells. A self-managed backend refuses the import instead.
    #[serde(default, rename = "updateInProgress")]
    is_updating: bool,
    /// `pulumi` runs in this folder, since a project can name its own backend.
    #[serde(skip)]
    project: Option<PathBuf>,
}

impl Stack {
    fn flag(&self) -> String {
        format!("--stack={}", self.name)
    }
}

pub(crate) struct Backend {
    pulumi: Pulumi,
    backups: Backups,
}

impl Backend {
    /// `time_limit` holds for each run of `pulumi`.
    pub(crate) fn open(env: &Env, time_limit: Duration) -> Result<Self, StackError> {
        Ok(Self {
            pulumi: Pulumi::find(env, time_limit)?,
            backups: Backups::of(env),
        })
    }

    /// The stacks that are `named`, or else those of the projects at `paths`, or else all that the backend has.
    pub(crate) fn stacks(
        &mut self,
        named: &[String],
        paths: &[&Path],
    ) -> Result<Vec<Stack>, StackError> {
        let projects = projects::folders(paths)?;
        if !named.is_empty() {
            if projects.len() > 1 {
                return Err(StackError::SeveralProjects(projects.len()));
            }
            let stack = |name: &String| Stack {
                name: name.clone(),
                is_updating: false,
                project: projects.first().cloned(),
            };
            return Ok(named.iter().map(stack).collect());
        }
        let mut stacks = if paths.is_empty() {
            self.pulumi.list(None)?
        } else {
            Vec::new()
        };
        for project in projects {
            let listed = self
                .pulumi
                .list(Some(&project))
                .map_err(|cause| StackError::InProject(project.clone(), cause.into()))?;
            stacks.extend(listed.into_iter().map(|stack| Stack {
                project: Some(project.clone()),
                ..stack
            }));
        }
        if stacks.is_empty() {
            return Err(StackError::NoStacks);
        }
        Ok(stacks)
    }

    pub(crate) fn was_interrupted(&mut self) -> bool {
        self.pulumi.was_interrupted()
    }

    pub(super) fn check(&mut self, stack: &Stack) -> Result<Findings, StackError> {
        let export = self.pulumi.export(stack, true)?;
        let mut findings = check_bytes(&content(stack, &export), &mut Modules::default())?;
        let command =
            quoting::scrub_stack_command(Path::new(&stack.name), stack.project.as_deref());
        for finding in &mut findings.list {
            if finding.advice.scrub == Removal::Default {
                Arc::make_mut(&mut finding.advice)
                    .command
                    .clone_from(&command);
            }
        }
        Ok(findings)
    }

    /// Returns the backup too, if the stack was changed. Without `write` it never is.
    pub(crate) fn scrub(
        &mut self,
        stack: &Stack,
        all_providers: bool,
        write: bool,
    ) -> Result<(Scrubbed, Option<PathBuf>), StackError> {
        let old = self.pulumi.export(stack, true)?;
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
        let mut backup = self
            .backups
            .keep(&format!("{}.json", stack.name), old)
            .map_err(StackError::Backup)?;
        let import = self
            .backups
            .write_temporary(new)
            .map_err(StackError::Backup)?
            .into_temp_path();
        let updates = self.pulumi.history(stack, true)?;
        // An import overwrites whatever is there, so look once more just before it.
        if self.pulumi.export(stack, true)? != old {
            return Err(StackError::Changed);
        }
        let outcome = self.pulumi.import(stack, &import);
        drop(import);
        if let Err(locked @ StackError::Locked { .. }) = outcome {
            return Err(locked);
        }
        backup.disable_cleanup(true);
        // Pulumi has no import that is conditional, so an update in between can only be noticed afterwards.
        let intruder = self
            .pulumi
            .history(stack, false)
            .map(|now| history::intruder(&updates, &now).map(|update| update.version));
        if let (Ok(()), Ok(Some(version))) = (&outcome, &intruder) {
            return Err(StackError::Overwrote {
                stack: stack.name.clone(),
                version: *version,
                backup: backup.to_path_buf(),
            });
        }
        match outcome
            .and(intruder)
            .and_then(|_| self.verify(stack, new, all_providers))
        {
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
        let now = self.pulumi.export(stack, false)?;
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
