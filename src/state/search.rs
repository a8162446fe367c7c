//! Which files in a folder are ours to read.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::error::Unreadable;
use super::files::{Evidence, Input};
use super::sniff::Start;
use super::syntax::{Name, Syntax};
use super::terms::{FileKind, Omission, Origin};
use crate::model::fits_wildcards;

const DOWNLOADED: &[&str] = &["node_modules", ".venv", "venv"];
/// The folders of a Pulumi backend that hold earlier states and config.
const PULUMI_COPIES: &[&str] = &[".pulumi/history", ".pulumi/backups"];
/// A YAML program can keep its resources in this file.
const YAML_PROGRAM: &str = "Main.yaml";
/// The endings of other tools' HCL files.
const OTHER_HCL: &[&str] = &[
    ".pkr.hcl",
    ".pkrvars.hcl",
    ".nomad.hcl",
    "docker-bake.hcl",
    ".terraform.lock.hcl",
    ".tflint.hcl",
];

pub(crate) enum Hit {
    File(Input),
    Omitted(PathBuf, Omission),
    Failed(PathBuf, Unreadable),
}

/// What one argument stands for: stdin, a file, or the files under a folder.
///
/// With `skip_unknown`, a file is taken only if a search would have taken it.
pub(super) fn inputs(path: &Path, skip_unknown: bool) -> Vec<Hit> {
    if path.as_os_str() == "-" {
        return vec![Hit::File(Input::Stdin)];
    }
    if path.is_dir() {
        return walk(path, |_| true).collect();
    }
    // The shells of Windows leave wildcards to the program.
    if cfg!(windows)
        && let Some(matches) = matching(path).filter(|matches| !matches.is_empty())
    {
        return matches
            .iter()
            .flat_map(|path| inputs(path, skip_unknown))
            .collect();
    }
    // The rest of a URL can hold a password or a SAS.
    if let Some((scheme, _)) = path.to_str().and_then(|text| text.split_once("://"))
        && !path.exists()
    {
        return vec![Hit::Failed(
            format!("{scheme}://...").into(),
            Unreadable::BackendUrl,
        )];
    }
    if !skip_unknown || path.symlink_metadata().is_err() {
        return vec![Hit::File(Input::Named(path.to_owned()))];
    }
    let real = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    match path
        .ancestors()
        .skip(1)
        .find(|folder| is_downloaded(folder))
    {
        Some(folder) => vec![Hit::Omitted(folder.to_owned(), Omission::DownloadedCode)],
        None => Vec::from_iter(recognise(path, &real, is_among_copies(&real)).map(Hit::File)),
    }
}

/// The files that a last part with `*` or `?` stands for, in any case.
fn matching(pattern: &Path) -> Option<Vec<PathBuf>> {
    let name = pattern
        .file_name()?
        .to_str()
        .filter(|name| name.contains(['*', '?']))?;
    let entries = Path::new(".")
        .join(pattern.parent()?)
        .read_dir()
        .ok()?
        .flatten()
        .map(|entry| entry.file_name());
    let mut found = Vec::from_iter(
        entries
            .filter(|entry| fits_wildcards(name, &entry.to_string_lossy()))
            .map(|entry| pattern.with_file_name(entry)),
    );
    found.sort();
    Some(found)
}

/// The folder's own files, its backend cache, and the stacks of a backend that is kept in it.
pub(super) fn search_shallow(folder: &Path) -> impl Iterator<Item = Hit> + use<> {
    walk(folder, |entry| match entry.depth() {
        1 => entry.file_name() == ".terraform" || entry.file_name() == ".pulumi",
        _ => !is_among_copies(entry.path()),
    })
}

/// Goes by name. Links to files are followed, and links to folders are not.
fn walk(folder: &Path, enter: fn(&DirEntry) -> bool) -> impl Iterator<Item = Hit> + use<> {
    let root = folder.to_owned();
    // The rules depend on folder names, which a path such as `.` hides.
    let real_root = folder.canonicalize().unwrap_or_else(|_| root.clone());
    // Someone who names the history wants it treated like any state.
    let was_named = is_among_copies(&real_root);
    let real = move |path: &Path| real_root.join(path.strip_prefix(&root).unwrap_or(path));
    let mut entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let next = move || {
        let entry = match entries.next()? {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().unwrap_or(Path::new("")).to_owned();
                return Some(
                    error
                        .into_io_error()
                        .map(|cause| Hit::Failed(path, cause.into())),
                );
            }
        };
        let (path, real) = (entry.path(), real(entry.path()));
        let omitted = |why| Some(Hit::Omitted(path.to_owned(), why));
        let is_folder = entry.file_type().is_dir();
        Some(if entry.depth() == 0 {
            None
        } else if is_folder
            && (!enter(&entry) || real.ends_with(".git") || real.ends_with(".pulumi/locks"))
        {
            entries.skip_current_dir();
            None
        } else if is_folder && is_downloaded(&real) {
            entries.skip_current_dir();
            omitted(Omission::DownloadedCode)
        } else if is_folder {
            None
        } else if entry.path_is_symlink() && path.is_dir() {
            omitted(Omission::LinkedFolder)
        } else {
            recognise(path, &real, !was_named && is_among_copies(&real)).map(Hit::File)
        })
    };
    std::iter::from_fn(next).flatten()
}

/// Such code is not the user's to change.
fn is_downloaded(folder: &Path) -> bool {
    let parent = folder.parent().unwrap_or(folder);
    let holds_states = folder.ends_with("stacks") || is_among_copies(folder);
    DOWNLOADED.iter().any(|name| folder.ends_with(name))
        || parent.ends_with(".terraform")
        || (parent.ends_with(".pulumi") && !holds_states)
}

fn is_among_copies(path: &Path) -> bool {
    path.ancestors()
        .any(|folder| PULUMI_COPIES.iter().any(|copies| folder.ends_with(copies)))
}

fn recognise(path: &Path, real: &Path, is_in_history: bool) -> Option<Input> {
    let name = Name::of(path);
    let is_unused = name.is_copy || is_in_history;
    let evidence = match name.syntax() {
        Syntax::Hcl(format) => evidence_of_hcl(path, &name, format)?,
        Syntax::HclJson(_) => Evidence::Name,
        Syntax::Yaml if name.is_pulumi_file || path.ends_with(YAML_PROGRAM) => Evidence::Name,
        Syntax::Yaml => return None,
        Syntax::State => evidence_of_other(path, real, &name)?,
    };
    Some(Input::Found {
        path: path.to_owned(),
        origin: if is_unused {
            Origin::Unused
        } else {
            Origin::InUse
        },
        // An example's placeholders often break its syntax.
        evidence: if name.is_example {
            Evidence::Hint
        } else {
            evidence
        },
    })
}

fn evidence_of_hcl(path: &Path, name: &Name, format: FileKind) -> Option<Evidence> {
    // Terraform passes over hidden sources. Any other hidden file can be named in a flag or an include.
    let is_passed_over = name.base.starts_with(".#")
        || (name.base.starts_with('.') && format == FileKind::TerraformSource);
    match format {
        _ if is_passed_over || name.ends_with(OTHER_HCL) => None,
        FileKind::TerraformBackendConfig if !name.ends_with(&[".tfbackend"]) => {
            match Start::of(path, true) {
                Ok(start) if !start.is_backend_config() => None,
                Ok(start) if start.opens_as_hcl || name.may_be_backend_config() => {
                    Some(Evidence::Content)
                }
                Ok(_) => Some(Evidence::Hint),
                Err(_) => name.may_be_backend_config().then_some(Evidence::Name),
            }
        }
        FileKind::TerragruntConfig if !name.is_terragrunt_file() => match Start::of(path, true) {
            Ok(start) if !start.may_hold_settings() => Some(Evidence::Hint),
            _ => Some(Evidence::Name),
        },
        _ => Some(Evidence::Name),
    }
}

/// A state, a plan and a backend's settings can have any name.
fn evidence_of_other(path: &Path, real: &Path, name: &Name) -> Option<Evidence> {
    let is_json = name.ends_with(&[".json"]);
    let in_backend = (real.ancestors().skip(1).take(2)).any(|up| up.ends_with(".pulumi/stacks"));
    if real.ends_with(".terraform/terraform.tfstate") || (is_json && in_backend && !name.is_copy) {
        return Some(Evidence::Place);
    }
    if name.is_state_or_plan()
        || (is_json && (name.is_pulumi_file || in_backend || is_among_copies(real)))
    {
        return Some(Evidence::Name);
    }
    let Ok(start) = Start::of(path, name.may_be_backend_config()) else {
        // A file that cannot be opened counts as a possible state, so that it is not called clean.
        return (is_json || name.ends_with(&["tfplan"]) || name.may_be_backend_config())
            .then_some(Evidence::Content);
    };
    if start.is_saved_plan
        || start.is_tools_json()
        || (is_json && (start.is_pulumi_state() || start.is_opaque))
    {
        Some(Evidence::Content)
    } else if !name.may_be_backend_config() || !start.is_backend_config() {
        None
    } else if is_json || start.opens_as_hcl {
        Some(Evidence::Content)
    } else {
        Some(Evidence::Hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_the_files_that_fit_it_in_any_case() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["A.TF", "ab.tf", "b.tfvars"].map(|name| folder.path().join(name));
        files
            .iter()
            .for_each(|file| std::fs::write(file, "").unwrap());
        let found = |pattern| matching(&folder.path().join(pattern));
        assert_eq!(found("*.tf").unwrap(), files[..2]);
        assert_eq!(
            found("?.tf*").unwrap(),
            [files[0].clone(), files[2].clone()]
        );
        assert_eq!((found("c*"), found("ab.tf")), (Some(Vec::new()), None));
    }
}
