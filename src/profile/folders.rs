//! The folders in which we keep the profiles' sign-ins.

#![allow(clippy::disallowed_methods, reason = "each call is inside `blocking`")]

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::users_of;
use crate::azcli::Profile;
use crate::config::{Flags, SettingsFile, profiles};
use crate::env::Env;
use crate::model::{Failure, ProfileName};
use crate::os::{blocking, files, text};
use crate::vars;

/// All settings files share the folders. This file in one lists those that have signed in there, one a line.
const SETTINGS_FILES: &str = "settings-files";
const LIST_LIMIT: u64 = 64 * 1024;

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

    pub(super) fn has_sign_in(&self) -> Result<bool, Failure> {
        self.has_account(None)
    }

    /// With no `name`, any account counts. A profile that cannot be read may hold one.
    pub(super) fn has_account(&self, name: Option<&str>) -> Result<bool, Failure> {
        let profile = blocking::wait(&self.of_az, |folder| Profile::read(folder, None))?;
        Ok(profile.map_or(true, |profile| match name {
            Some(name) => profile.has_account(name),
            None => !profile.accounts.is_empty(),
        }))
    }

    /// Records that a profile in `file` uses this sign-in.
    pub(super) fn note_use_by(&self, file: &SettingsFile) -> Result<(), Failure> {
        let file = std::path::absolute(&file.path).unwrap_or_default();
        self.change("write in", move |folder| {
            let line = file.to_string_lossy();
            text::rewrite(&folder.join(SETTINGS_FILES), LIST_LIMIT, |list| {
                let others = list.lines().filter(|it| *it != line);
                Ok(others.chain([&*line]).map(|it| format!("{it}\n")).collect())
            })
        })
    }

    /// Another settings file than `file` that has a profile on this sign-in.
    pub(super) fn other_file(
        &self,
        file: &SettingsFile,
        env: &Env,
    ) -> Result<Option<PathBuf>, Failure> {
        let (ours, usual) = (
            file.path.clone(),
            Flags::default().file(&env.without([vars::AZBROKER_CONFIG])),
        );
        let others = blocking::wait(self.path(), move |folder| {
            let list = text::read(&folder.join(SETTINGS_FILES), LIST_LIMIT).unwrap_or_default();
            let all = usual.into_iter().chain(list.lines().map(PathBuf::from));
            let ours = dunce::canonicalize(ours).ok();
            Vec::from_iter(all.filter(|it| dunce::canonicalize(it).ok() != ours))
        })?;
        Ok(others.into_iter().find(|path| {
            let flags = Flags {
                config: Some(path.clone()),
                ..Flags::default()
            };
            !users_of(&self.of_az, &SettingsFile::read(&flags, env), env).is_empty()
        }))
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
    let mut names = Vec::new();
    for folder in Folder::signed_in(env)? {
        if !file.has_profile(&folder.name)
            && users_of(&folder.of_az, file, env).is_empty()
            && folder.other_file(file, env)?.is_none()
        {
            names.push(folder.name);
        }
    }
    Ok(names)
}

pub(crate) fn fix_for_stranded(name: &ProfileName, file: &SettingsFile) -> String {
    let config = file.config_flag();
    format!(
        "run `azbroker profiles rename {name} NEW{config}` if it was renamed, or `azbroker profiles remove {name}{config}` if no other settings file uses it"
    )
}

pub(super) fn no_home() -> Failure {
    Failure::system(
        "there is no home folder for az's sign-in",
        format!("set {}", vars::HOME_HERE),
    )
}
