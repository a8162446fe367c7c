//! Which files in a folder are ours to read.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem;
use walkdir::{DirEntry, WalkDir};

use super::error::Unreadable;
use super::files::Input;
use super::limits::{MIB, SOURCE_BYTES, STATE_BYTES};
use super::packing;

const SKIPPED_FOLDERS: &[&str] = &[".git", "node_modules", ".venv", "venv"];
const PEEKED_TEXT: u64 = 16 * 1024;
/// zstd yields nothing until it has filled its window, so the start that is read must be long.
const PEEKED_COMPRESSED: u64 = 16 * MIB;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// JSON, whose content tells which kind of state it is.
    State,
    Yaml,
    Hcl,
}

impl Syntax {
    pub fn of(path: &Path) -> Self {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        match ending.to_str() {
            Some("tf" | "tofu") => Self::Hcl,
            Some("yaml" | "yml") => Self::Yaml,
            _ => Self::State,
        }
    }

    pub(super) fn size_limit(self) -> u64 {
        match self {
            Self::State => STATE_BYTES,
            Self::Yaml | Self::Hcl => SOURCE_BYTES,
        }
    }
}

pub type SearchHit = Result<Input, (PathBuf, Unreadable)>;

pub fn is_folder(path: &Path) -> bool {
    path.is_dir()
}

/// The files under `folder`, by name. Links to files are followed, and links to folders are not.
pub fn search(folder: &Path) -> impl Iterator<Item = SearchHit> + use<> {
    walk(folder, |_| true)
}

/// The folder's own files, its backend cache, and the stacks of a backend that is kept in it.
pub(super) fn search_shallow(folder: &Path) -> impl Iterator<Item = SearchHit> + use<> {
    walk(folder, |entry| {
        entry.depth() > 1 || entry.file_name() == ".terraform" || entry.file_name() == ".pulumi"
    })
}

fn walk(folder: &Path, enter: fn(&DirEntry) -> bool) -> impl Iterator<Item = SearchHit> + use<> {
    let root = folder.to_owned();
    // The rules depend on folder names, which a path such as `.` hides.
    let real_root = folder.canonicalize().unwrap_or_else(|_| root.clone());
    let real = move |entry: &DirEntry| {
        real_root.join(entry.path().strip_prefix(&root).unwrap_or(entry.path()))
    };
    let real_of_folder = real.clone();
    (WalkDir::new(folder).sort_by_file_name().into_iter())
        .filter_entry(move |entry| {
            entry.depth() == 0
                || !entry.file_type().is_dir()
                || (enter(entry) && !is_skipped(&real_of_folder(entry)))
        })
        .filter_map(move |entry| match entry {
            Ok(entry) if entry.path().is_dir() => None,
            Ok(entry) => recognise(entry.path(), &real(&entry)).map(Ok),
            Err(error) => {
                let path = error.path().unwrap_or(Path::new("")).to_owned();
                let cause = error.into_io_error()?;
                Some(Err((path, cause.into())))
            }
        })
}

/// Downloaded code is not the user's to change, and Pulumi's history is never read by a run.
fn is_skipped(folder: &Path) -> bool {
    let parent = folder.parent().unwrap_or(folder);
    SKIPPED_FOLDERS.iter().any(|name| folder.ends_with(name))
        || parent.ends_with(".terraform")
        || (parent.ends_with(".pulumi") && !folder.ends_with("stacks"))
}

fn recognise(path: &Path, real: &Path) -> Option<Input> {
    let name = path.file_name()?.to_string_lossy();
    // The capital letter matters, because `pulumi.yml` is a common name for a CI workflow.
    let is_pulumi_file = name.starts_with("Pulumi.");
    let name = name.to_ascii_lowercase();
    let is_json = [".json", ".json.gz", ".json.zst"]
        .iter()
        .any(|ending| name.ends_with(ending));
    let in_backend = (real.ancestors().skip(1).take(2)).any(|up| up.ends_with(".pulumi/stacks"));
    let certain = match Syntax::of(path) {
        // Terraform passes over hidden files, such as an editor's locks.
        Syntax::Hcl => !name.starts_with('.'),
        Syntax::Yaml => is_pulumi_file && !name.ends_with(".deploy.yaml"),
        Syntax::State => real.ends_with(".terraform/terraform.tfstate") || (is_json && in_backend),
    };
    (certain || (is_json && may_be_pulumi_state(path))).then(|| Input::Found {
        path: path.to_owned(),
        certain,
    })
}

/// An export can have any name, and most JSON files are not one. Its start gives it away, even
/// when the rest is lost.
fn may_be_pulumi_state(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| {
        (&file).take(PEEKED_TEXT).read_to_end(&mut start)?;
        let more = u64::from(packing::is_compressed(&start)) * PEEKED_COMPRESSED;
        file.take(more).read_to_end(&mut start)
    });
    let ascii = packing::peek_ascii(&start, PEEKED_TEXT);
    let has = |text: &str| memmem::find(&ascii, text.as_bytes()).is_some();
    let has_body = has(r#""deployment":{"#) || has(r#""checkpoint":{"#);
    let has_mark = has("urn:pulumi:")
        || has(r#""manifest":{"#)
        || ascii.starts_with(br#"{"version":3,"deployment""#)
        || ascii.starts_with(br#"{"version":3,"checkpoint""#);
    // A file that we cannot inspect counts as a possible state, so that it is reported and not called clean.
    let is_opaque = read.is_err() || (packing::is_compressed(&start) && ascii.is_empty());
    (has_body && has_mark) || is_opaque
}
