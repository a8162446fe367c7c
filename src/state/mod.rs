//! Finds and removes auth settings in Pulumi and Terraform files. Uses no network.
//!
//! [`check_bytes`] and [`scrub_bytes`] work on bytes alone. [`check_file`], [`search`],
//! [`replace`] and [`survey`] add the file system.

mod advice;
mod backend_cache;
mod document;
mod error;
mod files;
mod finding;

mod json;
mod kubeconfig;
mod limits;
mod lock;
mod mentions;
mod packing;

mod program;
mod pulumi;
mod replace;
mod rules;
mod search;
mod shell;
mod stack_config;
mod survey;
mod terraform;
mod tree;
mod yaml;

use std::path::Path;

pub use error::Unreadable;
pub use files::{Input, check_file};
pub use finding::{FileKind, Finding, Rank, Removal};
pub use lock::find as find_lock;
pub use mentions::Mention;
pub use packing::is_compressed;
pub use program::{Hints, Program, Tool, look};
pub use pulumi::OwnCredentials;
pub use replace::{NotReplaced, Replaced, replace};
pub use search::{Syntax, is_folder, search};
pub use shell::printable;
pub use survey::survey;

use finding::Findings;
use packing::Unpacked;

/// What one file holds.
pub struct Checked {
    pub format: FileKind,
    pub findings: Vec<Finding>,
    /// Kubeconfigs named by path, each with the finding that holds if that file has a credential.
    kubeconfig_files: Vec<(String, Finding)>,
}

/// A state without its auth settings.
pub struct Scrubbed {
    /// These have the input's compression and encoding. There are none when nothing was removed.
    pub bytes: Option<Vec<u8>>,
    pub format: FileKind,
    pub removed: Vec<Finding>,
    pub left: Vec<Finding>,
    /// A provider was scrubbed although its client or tenant id could not be compared.
    pub encrypted_ids: bool,
}

/// Checks the content of a file. `name` decides the syntax and labels the findings.
pub fn check_bytes(name: &Path, bytes: &[u8]) -> Result<Checked, Unreadable> {
    let syntax = Syntax::of(name);
    let Unpacked { text, .. } = packing::unpack(bytes, syntax.size_limit())?;
    let findings = match syntax {
        Syntax::State => document::read(name, &text)?,
        Syntax::Yaml => stack_config::read(name, &text)?,
        Syntax::Hcl => terraform::read(name, &text)?,
    };
    Ok(Checked {
        format: findings.format,
        findings: findings.list,
        kubeconfig_files: findings.kubeconfig_files,
    })
}

/// Scrubs a Pulumi state or a backend cache. `name` labels the findings.
pub fn scrub_bytes(name: &Path, bytes: &[u8], all_providers: bool) -> Result<Scrubbed, Unreadable> {
    let Unpacked { text, packing } = packing::unpack(bytes, limits::STATE_BYTES)?;
    let Findings {
        format,
        list,
        repairs,
        ..
    } = document::read(name, &text)?;
    let wanted = |removal| match removal {
        Removal::Default => true,
        Removal::AllProviders => all_providers,
        Removal::Never => false,
    };
    let repairs: Vec<_> = repairs.into_iter().filter(|r| wanted(r.removal)).collect();
    let encrypted_ids = repairs.iter().any(|repair| repair.encrypted_ids);
    let edits: Vec<_> = repairs.into_iter().flat_map(|r| r.edits).collect();
    let bytes = (!edits.is_empty())
        .then(|| packing.pack(&json::apply(&text, edits)))
        .transpose()?;
    let (removed, left) = list.into_iter().partition(|finding| wanted(finding.scrub));
    Ok(Scrubbed {
        bytes,
        format,
        removed,
        left,
        encrypted_ids,
    })
}
