//! The folders in which we keep the profiles' sign-ins.

#![allow(clippy::disallowed_methods, reason = "each call is inside `blocking`")]

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::usable;
use crate::azcli::Profile;
use crate::config::{SettingsFile, profiles};
use crate::env::Env;
use crate::model::{Failure, ProfileName};
use crate::os::{blocking, files};
use crate::vars;

/// The folder for one name. A profile of that name need not exist.
#[derive(Clone)]
pub(super) struct Folder {
    pub name: ProfileName,
    /// This is what az is given, and lies directly inside.
    pub of_az: PathBuf,
}

impl Folder {
    pub(super) fn of(name: &ProfileName, env: &Env) -> Result<Self, Failure> {
        let of_az = profiles::az_folder(name, env).ok_or_else(no_home)?;
        let name = name.clone();
        Ok(Self { name, of_az })
    }

    /// Those in which somebody is signed in.
    pub(super) fn signed_in(env: &Env) -> Result<Vec<Self>, Failure> {
        let Some(parent) = profiles::all_folders(env) else {
            return Ok(Vec::new());
        };
        let list = |parent: &Path| {
            let entries = fs::read_dir(parent).into_iter().flatten().flatten();
            Vec::from_iter(
                entries.flat_map(|it| ProfileName::parse(&it.file_name().to_string_lossy())),
            )
        };
        let (mut names, mut found) = (blocking::wait(&parent, list)?, Vec::new());
        names.sort();
        for name in names {
            let folder = Self::of(&name, env)?;
            if folder.has_sign_in()? {
                found.push(folder);
            }
        }
        Ok(found)
    }

    pub(super) fn exists(&self) -> Result<bool, Failure> {
        Ok(blocking::wait(self.path(), files::exists)?)
    }

    /// A profile that cannot be read may hold one.
    pub(super) fn has_sign_in(&self) -> Result<bool, Failure> {
        let profile = blocking::wait(&self.of_az, |folder| Profile::read(folder, None))?;
        Ok(!profile.is_ok_and(|profile| profile.accounts.is_empty()))
    }

    pub(super) fn move_to(&self, new: &Self) -> Result<(), Failure> {
        let new = new.path().to_owned();
        self.change("move", move |old| fs::rename(old, new))
    }

    pub(super) fn delete(&self) -> Result<(), Failure> {
        self.change("delete", |folder| fs::remove_dir_all(folder))
    }

    fn change(
        &self,
        verb: &str,
        work: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Failure> {
        match blocking::wait(self.path(), work)? {
            Err(error) if !files::is_missing(&error) => Err(Failure::system(
                format!("cannot {verb} {}: {error}", self.path().display()),
                "end the programs that use that folder, check its mode, and run this again",
            )),
            _ => Ok(()),
        }
    }

    fn path(&self) -> &Path {
        self.of_az.parent().unwrap_or(&self.of_az)
    }
}

/// The names of the sign-ins that no profile leads to, as after a profile was renamed by hand.
pub(crate) fn stranded(file: &SettingsFile, env: &Env) -> Result<Vec<ProfileName>, Failure> {
    let mut unnamed = Folder::signed_in(env)?;
    unnamed.retain(|folder| !file.has_profile(&folder.name));
    if !unnamed.is_empty() {
        for (_, settings) in usable(file, env) {
            unnamed.retain(|folder| Some(&folder.of_az) != settings.az_config_dir.as_ref());
        }
    }
    Ok(unnamed.into_iter().map(|folder| folder.name).collect())
}

pub(super) fn no_home() -> Failure {
    Failure::system(
        "there is no home folder for az's sign-in",
        format!("set {}", vars::HOME_HERE),
    )
}
