//! Tells the JSON formats apart, in one pass that skips all but the providers and the backend.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::error::Unreadable;
use super::finding::Findings;
use super::go_json::{AnyCase, Kept, present};
use super::json::{self, JsonText};
use super::pulumi::{self, Checkpoint, Deployment};
use super::stack_config;
use super::terms::{FileKind, Location, Meaning, Origin};
use super::terraform::{backend_cache, plan, remote_state};

const OLDEST_VERSION: u32 = 3;
const NEWEST_VERSION: u32 = 4;
const NEWEST_CACHE_VERSION: u32 = 3;
const NEWEST_PLAN_VERSION: u32 = 1;

/// The top level. It is read with the real types first, and without them to explain a failure.
#[derive(Deserialize)]
#[serde(
    bound = "D: Deserialize<'de>, C: Deserialize<'de>, B: Deserialize<'de>, R: Deserialize<'de>"
)]
struct Root<'a, D, C, B, R> {
    #[serde(borrow)]
    version: Option<&'a RawValue>,
    /// The deployment is null for a stack that was never deployed.
    #[serde(default, deserialize_with = "present")]
    deployment: Option<Option<D>>,
    checkpoint: Option<C>,
    backend: Option<B>,
    resources: Option<R>,
    /// Terraform kept its resources here up to version 3.
    modules: Option<&'a RawValue>,
    terraform_version: Option<IgnoredAny>,
    lineage: Option<IgnoredAny>,
    encrypted_data: Option<IgnoredAny>,
    sops: Option<IgnoredAny>,
    format_version: Option<&'a RawValue>,
    /// A start time and a kind together mark an entry of a Pulumi stack's history.
    starttime: Option<IgnoredAny>,
    kind: Option<IgnoredAny>,
    config: Option<&'a RawValue>,
}

type Typed<'a> = Root<
    'a,
    AnyCase<Deployment<'a>>,
    AnyCase<Checkpoint<'a>>,
    AnyCase<backend_cache::Backend<'a>>,
    Kept<remote_state::Resource<'a>>,
>;
type Untyped<'a> = Root<'a, IgnoredAny, IgnoredAny, IgnoredAny, IgnoredAny>;

pub(super) fn read(name: &Path, text: &str, origin: Origin) -> Result<Findings, Unreadable> {
    match text.trim_start().as_bytes() {
        [b'{', ..] => {}
        [b'[', ..] => return Err(Unreadable::Unknown),
        _ => return Err(Unreadable::NotJson),
    }
    json::check_depth(text)?;
    let AnyCase::<Typed>(root) =
        serde_json::from_str(text).map_err(|error| explain(text, &error))?;
    let format = root.format()?;
    let origin = if format == FileKind::PulumiHistory {
        Origin::Unused
    } else {
        origin
    };
    let mut findings = Findings::new(name, format, origin);
    let source = JsonText::new(text);
    match findings.format {
        FileKind::TerraformPlan => plan::read(text, &mut findings)?,
        FileKind::PulumiHistory => {
            let config = source.object(root.config)?.settings;
            stack_config::judge(config, Location::Copy, Meaning::Known, &mut findings)?;
        }
        _ if let Some(Some(AnyCase(deployment))) = root.deployment => {
            pulumi::read_deployment(deployment, &source, &mut findings)?
        }
        _ if let Some(AnyCase(checkpoint)) = root.checkpoint => {
            pulumi::read_checkpoint(checkpoint, &source, &mut findings)?
        }
        _ => {
            if let Some(AnyCase(backend)) = root.backend {
                backend_cache::read(&backend, &source, &mut findings)?;
            }
            remote_state::read(
                root.resources.unwrap_or_default(),
                root.modules,
                &source,
                &mut findings,
            )?;
        }
    }
    Ok(findings)
}

impl<D, C, B, R> Root<'_, D, C, B, R> {
    fn format(&self) -> Result<FileKind, Unreadable> {
        let by_terraform = self.terraform_version.is_some() || self.lineage.is_some();
        let (format, newest) = match (&self.deployment, &self.checkpoint, &self.backend) {
            _ if self.sops.is_some() => return Err(Unreadable::Encrypted),
            (Some(_), None, None) => (FileKind::PulumiExport, NEWEST_VERSION),
            (None | Some(None), Some(_), None) => (FileKind::PulumiCheckpoint, NEWEST_VERSION),
            (None, None, None) if self.encrypted_data.is_some() => {
                return Err(Unreadable::Encrypted);
            }
            (None, None, None) if self.starttime.is_some() && self.kind.is_some() => {
                return Ok(FileKind::PulumiHistory);
            }
            (None, None, None) if !by_terraform => return Err(Unreadable::Unknown),
            (None, None, None) if self.format_version.is_some() => return self.plan_format(),
            (None, None, None) if self.resources.is_some() => {
                (FileKind::TerraformState, NEWEST_VERSION)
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

    /// `terraform show -json` has versions such as "1.2", of which the first part breaks compatibility.
    fn plan_format(&self) -> Result<FileKind, Unreadable> {
        let version = self.format_version.and_then(json::string);
        match version.and_then(|version| version.split('.').next()?.parse().ok()) {
            Some(..=NEWEST_PLAN_VERSION) => Ok(FileKind::TerraformPlan),
            Some(major) => Err(Unreadable::NewerVersion(major)),
            None => Err(Unreadable::NoVersion),
        }
    }
}

/// serde's messages quote values, so only the kind and the place of its error are used.
fn explain(text: &str, error: &serde_json::Error) -> Unreadable {
    let line = error.line();
    let error = match serde_json::from_str::<AnyCase<Untyped>>(text) {
        Ok(AnyCase(root)) => {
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
