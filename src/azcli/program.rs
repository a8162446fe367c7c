//! Finds the real program behind our stand-in, and keeps it from calling a broker.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::env::Env;
use crate::model::Failure;
use crate::os::process::{is_own_program, program_in};
use crate::os::{blocking, files};
use crate::vars::{self, Role};

/// This file marks a folder on `PATH` as one that we put there.
pub(crate) const STAND_IN_MARKER: &str = ".azbroker-stand-in";

pub(crate) async fn is_stand_in_folder(folder: &Path) -> bool {
    // Our folders all have our name in their path. No other entry is touched, since it may be stalled.
    folder.to_string_lossy().contains(env!("CARGO_PKG_NAME"))
        && blocking::run(folder, has_marker).await.unwrap_or(false)
}

/// The first `name` on `PATH` that is not this program under that name.
pub(crate) async fn real_program(name: &str, env: &Env) -> Result<Option<PathBuf>, Failure> {
    // A relative entry would let a cloned repository supply the program.
    for folder in env.search_path().filter(|folder| folder.is_absolute()) {
        let name = name.to_owned();
        let look = move |folder: &Path| real_in(folder, &name);
        if let Some(program) = blocking::run(&folder, look).await? {
            return Ok(Some(program));
        }
    }
    Ok(None)
}

/// Whether that search may find it. A start must not wait for a stalled folder that it may never need.
pub(crate) fn may_be_installed(name: &'static str, env: &Env) -> bool {
    let folders = Vec::from_iter(env.search_path().filter(|folder| folder.is_absolute()));
    let search = move |_: &Path| folders.iter().any(|folder| real_in(folder, name).is_some());
    blocking::wait_within(Duration::from_secs(1), Path::new(name), search).unwrap_or(true)
}

fn real_in(folder: &Path, name: &str) -> Option<PathBuf> {
    program_in(folder, name).filter(|program| !has_marker(folder) && !is_own_program(program))
}

/// `env` with nothing in it that leads to a broker.
pub(crate) async fn without_broker(env: &Env) -> Env {
    let mut clean = env.users_own();
    let ours = env
        .names()
        .filter(|name| name.starts_with(vars::OWN_PREFIX));
    ours.for_each(|name| clean.remove(name));
    vars::with_role(Role::LeadsToBroker).for_each(|name| clean.remove(name));
    let mut others = Vec::new();
    for folder in env.search_path() {
        if !is_stand_in_folder(&folder).await {
            others.push(folder);
        }
    }
    if env.has(vars::PATH) {
        clean.set(vars::PATH, std::env::join_paths(others).unwrap_or_default());
    }
    clean
}

fn has_marker(folder: &Path) -> bool {
    files::exists(&folder.join(STAND_IN_MARKER))
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[tokio::test]
    async fn the_real_program_is_the_first_executable_file_in_an_absolute_folder() {
        let root = tempfile::tempdir().unwrap();
        let folder = |name: &str, mode: u32| {
            let folder = root.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("az"), "").unwrap();
            fs::set_permissions(folder.join("az"), fs::Permissions::from_mode(mode)).unwrap();
            folder
        };
        let (first, plain, second) = (folder("b", 0o755), folder("c", 0o644), folder("a", 0o700));
        let to_root = "../".repeat(std::env::current_dir().unwrap().components().count());
        let relative = PathBuf::from(to_root).join(first.strip_prefix("/").unwrap());
        assert!(relative.join("az").exists());
        fs::create_dir(root.path().join("az")).unwrap();

        let path = std::env::join_paths([&relative, root.path(), &plain, &second, &first]).unwrap();
        let found = real_program("az", &Env::from_iter([(vars::PATH, path)])).await;
        assert_eq!(found.unwrap(), Some(second.join("az")));
    }
}
