//! Keeps an `az` that runs in the background from writing the user's profile.
//!
//! `az` empties its profile to rewrite it. Another `az` that starts just then cannot parse the file,
//! and saves an empty one, which signs the user out. So ours gets a copy of the profile.
//!
//! It must still use the user's token cache under its own path, because the lock is a file beside
//! that. A folder that is named as `~/.azure` gives both: only the library behind the cache expands
//! the `~`, and `az` itself takes it for a folder in its working folder.

#![allow(
    clippy::disallowed_methods,
    reason = "its callers run it through `blocking`"
)]

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::new_folder::link_entries;
use super::profile::{CONFIG_FILE, PROFILE_FILE, Profile};
use crate::env::Env;
use crate::model::Failure;
use crate::os::files;

/// `az` rewrites these when it finds them empty.
const COPIED: [&str; 2] = [PROFILE_FILE, CONFIG_FILE];
/// How the names of the files with secrets begin. They have no link, so they are never used without their lock.
const LOCKED: [&str; 2] = ["msal_token_cache", "service_principal_entries"];

/// It is deleted when it is dropped.
pub(super) struct Shield {
    pub working_folder: PathBuf,
    /// The value for `AZURE_CONFIG_DIR`.
    pub config_dir: PathBuf,
    _top: tempfile::TempDir,
}

impl Shield {
    /// There is none where no folder can be made, or none is reached from the home folder. It is
    /// made in `working_folder`, if `az` has to run in that. This call blocks.
    pub(super) fn of(
        users: &Path,
        working_folder: Option<&Path>,
        env: &Env,
    ) -> Result<Option<Self>, Failure> {
        let Ok((shield, copy)) = Self::make(users, working_folder, env) else {
            return Ok(None);
        };
        match Profile::read(&copy, None) {
            Ok(_) => Ok(Some(shield)),
            Err(_) => Err(
                Failure::upstream("another az is rewriting its profile", "try again").transient(),
            ),
        }
    }

    fn make(users: &Path, working_folder: Option<&Path>, env: &Env) -> io::Result<(Self, PathBuf)> {
        let (home, data) = env
            .home()
            .zip(env.data_folder())
            .ok_or(io::ErrorKind::NotFound)?;
        files::create_private_dir(&data)?;
        let top = files::private_temp_dir(&data, "az-")?;
        let config_dir = match from_home(users, &home) {
            Some(path) => path,
            None => {
                let link = top.path().join("sign-in");
                files::link(users, &link)?;
                from_home(&link, &home).ok_or(io::ErrorKind::NotFound)?
            }
        };
        let working_folder = working_folder.unwrap_or(top.path()).to_owned();
        // This fails if the name is taken, so nothing is written through a link.
        fs::create_dir(working_folder.join("~"))?;
        let copy = working_folder.join(&config_dir);
        files::create_private_dir(&copy)?;
        fs::write(copy.join(PROFILE_FILE), fs::read(users.join(PROFILE_FILE))?)?;
        if let Ok(config) = fs::read(users.join(CONFIG_FILE)) {
            fs::write(copy.join(CONFIG_FILE), config)?;
        }
        link_entries(users, &copy, |name| {
            !COPIED.contains(&name) && !LOCKED.iter().any(|start| name.starts_with(start))
        });
        Ok((
            Self {
                working_folder,
                config_dir,
                _top: top,
            },
            copy,
        ))
    }
}

/// The path as `~/…`, if it leads straight down from the home folder.
fn from_home(path: &Path, home: &Path) -> Option<PathBuf> {
    let below = path.strip_prefix(home).ok()?;
    let is_straight = below.iter().all(|part| part != "..");
    is_straight.then(|| Path::new("~").join(below))
}
