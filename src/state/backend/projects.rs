//! The Pulumi projects that paths on the command line stand for.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::StackError;
use crate::state::content::{Content, check_bytes};
use crate::state::error::Unreadable;
use crate::state::files::Input;
use crate::state::search::{self, Hit};
use crate::state::terraform::Modules;

const PROJECT_FILES: [&str; 3] = ["Pulumi.yaml", "Pulumi.yml", "Pulumi.json"];

/// The folders of the projects under each path. A path with none stands for the project that it lies in.
pub(super) fn folders(paths: &[&Path]) -> Result<Vec<PathBuf>, StackError> {
    let mut folders = Vec::new();
    for &path in paths {
        let hits = search::inputs(path, true);
        let below = Vec::from_iter(hits.iter().filter_map(|hit| {
            match hit {
                Hit::File(input) if is_project(input) => Some(
                    Path::new(".")
                        .join(input.path().parent()?)
                        .components()
                        .collect(),
                ),
                _ => None,
            }
        }));
        if below.is_empty() {
            // The search gives a URL without its secrets.
            let shown = if let [Hit::Failed(shown, _)] = &hits[..] {
                shown
            } else {
                path
            };
            folders.push(enclosing(path).ok_or_else(|| StackError::NoProject(shown.into()))?);
        }
        folders.extend(below);
    }
    let mut seen = HashSet::new();
    folders.retain(|folder| seen.insert(folder.canonicalize().ok()));
    Ok(folders)
}

/// Other programs have files of that name too. One that is only broken is left for `pulumi` to refuse.
fn is_project(input: &Input) -> bool {
    let (name, origin) = (input.path(), input.origin());
    let check = |bytes: Vec<u8>| {
        check_bytes(
            &Content {
                name,
                bytes: &bytes,
                origin,
            },
            &mut Modules::default(),
        )
    };
    PROJECT_FILES.iter().any(|file| name.ends_with(file))
        && !matches!(
            input.read(io::empty()).and_then(check),
            Err(Unreadable::Unknown)
        )
}

fn enclosing(path: &Path) -> Option<PathBuf> {
    let has_project = |folder: &&Path| PROJECT_FILES.iter().any(|file| folder.join(file).is_file());
    dunce::canonicalize(path)
        .ok()?
        .ancestors()
        .find(has_project)
        .map(Path::to_owned)
}
