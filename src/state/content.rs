//! Checks and scrubs the bytes of one file, whatever its kind.

use std::path::Path;

use super::error::Unreadable;
use super::finding::{Finding, Findings, Repairs, UnreadPart};
use super::packing::{self, Unpacked};
use super::syntax::{Name, Syntax};
use super::terms::{FileKind, Origin};
use super::terraform::{self, Modules};
use super::{accept, document, json, limits, plan_archive, shapes, sniff, stack_config, tree};

/// A state without its auth settings.
pub(crate) struct Scrubbed {
    /// The new content, with the input's compression and encoding. There is none when nothing was removed.
    pub bytes: Option<Vec<u8>>,
    pub format: FileKind,
    pub removed: Vec<Finding>,
    pub left: Vec<Finding>,
    pub unread: Vec<UnreadPart>,
    pub pending_operations: usize,
}

impl Scrubbed {
    pub(crate) fn is_clean(&self) -> bool {
        self.removed.is_empty() && self.left.is_empty() && self.unread.is_empty()
    }
}

/// A file's content, with what is known about where it is from.
pub(crate) struct Content<'a> {
    /// The name decides the syntax and labels the findings.
    pub name: &'a Path,
    pub bytes: &'a [u8],
    pub origin: Origin,
}

/// `modules` gives what the other files of a Terraform module declare.
pub(crate) fn check_bytes(
    content: &Content,
    modules: &mut Modules,
) -> Result<Findings, Unreadable> {
    read(content, modules).map(|(findings, _)| findings)
}

/// Scrubs a Pulumi state or a backend cache. Any other file keeps all of its findings.
pub(crate) fn scrub_bytes(
    content: &Content,
    modules: &mut Modules,
    all_providers: bool,
) -> Result<Scrubbed, Unreadable> {
    let (findings, unpacked) = read(content, modules)?;
    let Repairs {
        default,
        all_providers: for_all,
    } = findings.repairs;
    let edits = if all_providers { for_all } else { default };
    let bytes = match unpacked {
        Some(Unpacked { text, packing }) if !edits.is_empty() => {
            Some(packing.pack(&json::apply(&text, edits))?)
        }
        _ => None,
    };
    let (removed, left) = findings
        .list
        .into_iter()
        .partition(|finding| finding.advice.scrub.applies(all_providers));
    Ok(Scrubbed {
        bytes,
        format: findings.format,
        removed,
        left,
        unread: findings.unread,
        pending_operations: findings.pending_operations,
    })
}

/// A saved plan has no text to edit.
fn read<'a>(
    content: &Content<'a>,
    modules: &mut Modules,
) -> Result<(Findings, Option<Unpacked<'a>>), Unreadable> {
    let Content {
        name: path,
        bytes,
        origin,
    } = *content;
    if sniff::is_saved_plan(bytes) {
        return Ok((plan_archive::read(path, bytes, origin)?, None));
    }
    let name = Name::of(path);
    // A stack can have any name, such as `main.tf`.
    let syntax = if origin == Origin::Backend {
        Syntax::State
    } else {
        name.syntax()
    };
    let unpacked = packing::unpack(bytes, syntax.size_limit()).map_err(|why| match why {
        Unreadable::NotText if name.ends_with(&["tfplan"]) => Unreadable::NotAPlan,
        why => why,
    })?;
    let text = &*unpacked.text;
    let mut findings = match (read_text(content, syntax, text, modules), syntax.format()) {
        // An example's placeholders can break its syntax, but a credential keeps its shape.
        (Err(why), Some(format)) if name.is_example => {
            let mut findings = Findings::new(path, format, origin);
            shapes::find(text, &mut findings);
            if findings.list.is_empty() {
                return Err(why);
            }
            findings
        }
        (outcome, _) => outcome?,
    };
    if findings.format.is_source() {
        shapes::find(text, &mut findings);
        accept::apply_comments(text, &mut findings);
    }
    Ok((findings, Some(unpacked)))
}

fn read_text(
    content: &Content,
    syntax: Syntax,
    text: &str,
    modules: &mut Modules,
) -> Result<Findings, Unreadable> {
    let (path, origin, name) = (content.name, content.origin, Name::of(content.name));
    // An empty source is valid, but no JSON is empty.
    let may_be_empty =
        matches!(syntax, Syntax::Hcl(_)) || (syntax == Syntax::Yaml && name.is_pulumi_file);
    if !may_be_empty && text.trim_start().is_empty() {
        return Err(Unreadable::Empty);
    }
    let new = |format| Findings::new(path, format, origin);
    let pulumi_config = |tree: tree::Tree| {
        let mut findings = new(FileKind::PulumiConfig);
        stack_config::read(tree.root(), &mut findings).map(|()| findings)
    };
    let mut source = |syntax: Syntax, format| {
        let (module, mut findings) = (modules.of(path), new(format));
        terraform::source::read(
            terraform::parse_as(syntax, text)?.root(),
            &module,
            &mut findings,
        )
        .map(|()| findings)
    };
    Ok(match syntax {
        Syntax::Yaml => pulumi_config(tree::yaml::parse(text)?)?,
        Syntax::State => match document::read(path, text, origin) {
            Err(Unreadable::Unknown)
                if name.is_pulumi_file && text.len() as u64 > limits::SOURCE_BYTES =>
            {
                return Err(Unreadable::TooLarge(limits::SOURCE_BYTES));
            }
            Err(Unreadable::Unknown) if name.is_pulumi_file => {
                pulumi_config(tree::json::parse(text, 1)?)?
            }
            // `-backend-config` takes a file of any name.
            Err(Unreadable::Unknown | Unreadable::NotJson)
                if name.may_be_backend_config()
                    && text.len() as u64 <= limits::SOURCE_BYTES
                    && sniff::Start::of_content(text.as_bytes()).is_backend_config() =>
            {
                let syntax = if text.trim_start().starts_with('{') {
                    Syntax::HclJson
                } else {
                    Syntax::Hcl
                }(FileKind::TerraformBackendConfig);
                source(syntax, FileKind::TerraformBackendConfig)?
            }
            outcome => outcome?,
        },
        // No HCL file starts so, and a state can have any name.
        Syntax::Hcl(FileKind::TerraformBackendConfig) if text.trim_start().starts_with('{') => {
            document::read(path, text, origin)?
        }
        // The checkpoint of a stack named `main.tf` is `main.tf.json`.
        Syntax::HclJson(_)
            if let Ok(state) = document::read(path, text, origin)
                && state.format == FileKind::PulumiCheckpoint =>
        {
            state
        }
        Syntax::Hcl(format) | Syntax::HclJson(format) => source(syntax, format)?,
    })
}
