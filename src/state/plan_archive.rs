//! Judges a saved plan, which holds the program's sources, two states and the plan itself.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::Cursor;
use std::path::Path;

use super::error::Unreadable;
use super::finding::Findings;
use super::limits::{PLAN_BYTES, SOURCE_BYTES};
use super::syntax::Syntax;
use super::terms::{FileKind, Origin};
use super::terraform::{Module, parse_as, plan_message, saved_plan, source};
use super::{accept, document, packing, shapes};

const MESSAGE: &str = "tfplan";
const STATES: [&str; 2] = ["tfstate", "tfstate-prev"];
const SOURCES: &str = "tfconfig/m-";

/// The name and the text of each of a module's files.
type Sources<'a> = Vec<(&'a str, Cow<'a, str>)>;

pub(super) fn read(path: &Path, bytes: &[u8], origin: Origin) -> Result<Findings, Unreadable> {
    let is_wanted =
        |name: &str| name == MESSAGE || STATES.contains(&name) || name.starts_with(SOURCES);
    let mut files = BTreeMap::from_iter(saved_plan::files(
        Cursor::new(bytes),
        PLAN_BYTES,
        is_wanted,
    )?);
    let message = files.remove(MESSAGE).ok_or(Unreadable::Damaged("zip"))?;
    let mut findings = Findings::new(path, FileKind::TerraformPlan, origin);
    let mut modules: BTreeMap<_, Sources> = BTreeMap::new();
    for (name, bytes) in &files {
        match name
            .strip_prefix(SOURCES)
            .and_then(|rest| rest.split_once('/'))
        {
            // A module's key is longer than its caller's, so it is read first.
            Some((key, file)) => modules
                .entry((Reverse(key.len()), key))
                .or_default()
                .push((file, packing::unpack(bytes, SOURCE_BYTES)?.text)),
            None => findings.list.extend(
                document::read(path, &packing::unpack(bytes, PLAN_BYTES)?.text, origin)?.list,
            ),
        }
    }
    let mut called: HashMap<&str, HashMap<String, Module>> = HashMap::new();
    let mut root = Module::default();
    for ((_, key), sources) in modules {
        let module = read_module(
            key,
            &sources,
            called.remove(key).unwrap_or_default(),
            &mut findings,
        )?;
        match key.rsplit_once('.').unwrap_or(("", key)) {
            (_, "") => root = module,
            (caller, name) => {
                _ = called
                    .entry(caller)
                    .or_default()
                    .insert(name.to_owned(), module)
            }
        }
    }
    plan_message::read(message, &root, &mut findings)?;
    findings.keep_worst_of_each();
    for finding in findings.list.iter_mut().chain(&mut findings.accepted) {
        finding.line = None;
    }
    Ok(findings)
}

fn read_module(
    key: &str,
    sources: &Sources,
    called: HashMap<String, Module>,
    findings: &mut Findings,
) -> Result<Module, Unreadable> {
    let texts = || {
        sources
            .iter()
            .map(|(file, text)| (Syntax::of(Path::new(file)), text))
    };
    let module = Module::of_texts(texts, called);
    for (file, text) in sources {
        let mut found = findings.for_part();
        source::read(
            parse_as(Syntax::of(Path::new(file)), text)?.root(),
            &module,
            &mut found,
        )?;
        shapes::find(text, &mut found);
        accept::apply_comments(text, &mut found);
        match key {
            "" => findings.absorb(file, found),
            _ => findings.absorb(&format!("{file} of module {key}"), found),
        }
    }
    Ok(module)
}
