//! Tells the JSON formats apart, in one pass that skips all but the providers and the backend.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::backend_cache::{self, Backend};
use super::error::Unreadable;
use super::finding::{FileKind, Findings};
use super::json::{self, JsonText};
use super::pulumi::{self, Checkpoint, Deployment};

const OLDEST_VERSION: u32 = 3;
const NEWEST_PULUMI_VERSION: u32 = 4;
const NEWEST_CACHE_VERSION: u32 = 3;

/// The top level. It is read with the real types first, and without them to explain a failure.
#[derive(Deserialize)]
struct Root<'a, D, C, B> {
    #[serde(borrow)]
    version: Option<&'a RawValue>,
    deployment: Option<D>,
    checkpoint: Option<C>,
    backend: Option<B>,
    terraform_version: Option<IgnoredAny>,
    lineage: Option<IgnoredAny>,
    resources: Option<IgnoredAny>,
}

pub fn read(name: &Path, text: &str) -> Result<Findings, Unreadable> {
    match text.trim_start().as_bytes() {
        [b'{', ..] => {}
        [b'[', ..] => return Err(Unreadable::Unknown),
        _ => return Err(Unreadable::NotJson),
    }
    json::check_depth(text)?;
    let root: Root<Deployment, Checkpoint, Backend> =
        serde_json::from_str(text).map_err(|error| explain(text, &error))?;
    let mut findings = Findings::new(name, root.format()?);
    let source = JsonText::new(text);
    if let Some(deployment) = root.deployment {
        pulumi::read_deployment(deployment, &source, &mut findings)?;
    } else if let Some(checkpoint) = root.checkpoint {
        pulumi::read_checkpoint(checkpoint, &source, &mut findings)?;
    } else if let Some(backend) = root.backend {
        backend_cache::read(&backend, &source, &mut findings)?;
    }
    Ok(findings)
}

impl<D, C, B> Root<'_, D, C, B> {
    fn format(&self) -> Result<FileKind, Unreadable> {
        let by_terraform = self.terraform_version.is_some() || self.lineage.is_some();
        let (format, newest) = match (&self.deployment, &self.checkpoint, &self.backend) {
            (Some(_), None, None) => (FileKind::PulumiExport, NEWEST_PULUMI_VERSION),
            (None, Some(_), None) => (FileKind::PulumiCheckpoint, NEWEST_PULUMI_VERSION),
            (None, None, None) if !by_terraform => return Err(Unreadable::Unknown),
            (None, None, None) if self.resources.is_some() => {
                return Err(Unreadable::ResourceState);
            }
            // The cache has no backend once a module has gone back to local state.
            (None, None, _) => (FileKind::TerraformBackendCache, NEWEST_CACHE_VERSION),
            _ => return Err(Unreadable::Unknown),
        };
        let version = self.version.and_then(|raw| raw.get().parse().ok());
        let version: u32 = version.ok_or(Unreadable::NoVersion)?;
        match version {
            ..OLDEST_VERSION => Err(Unreadable::OlderVersion(version)),
            _ if version > newest => Err(Unreadable::NewerVersion(version)),
            _ => Ok(format),
        }
    }
}

/// serde's messages quote values, so only the kind and the place of its error are used.
fn explain(text: &str, error: &serde_json::Error) -> Unreadable {
    let line = error.line();
    let error = match serde_json::from_str::<Root<IgnoredAny, IgnoredAny, IgnoredAny>>(text) {
        Ok(root) => {
            return root
                .format()
                .err()
                .unwrap_or(Unreadable::Malformed { line });
        }
        Err(error) => error,
    };
    let (line, column) = (error.line(), error.column());
    match error.classify() {
        Category::Eof => Unreadable::Truncated { line },
        Category::Data => Unreadable::Malformed { line },
        Category::Syntax | Category::Io => Unreadable::Syntax {
            language: "JSON",
            line,
            column,
        },
    }
}
