//! The settings file, read and parsed once however many profiles are taken from it.

use std::io;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, TableLike, TomlError};

use super::flags::Flags;
use super::mistake::{Mistake, first_of};
use super::parse;
use super::settings::{SETTINGS, setting};
use crate::env::Env;
use crate::model::{ProfileName, one_line};
use crate::os::{blocking, files, text};

pub(super) const FILE_LIMIT: u64 = 256 * 1024;
/// The table that holds a table for each profile.
pub(super) const PROFILES: &str = "profiles";

#[derive(Default)]
pub(crate) struct SettingsFile {
    pub path: PathBuf,
    /// `--config` gave the path, so a command that we suggest needs that flag too.
    pub(super) named_by_flag: bool,
    pub(super) document: DocumentMut,
    /// Those that need no look at a value: in the file's syntax, and in its keys outside the profiles.
    pub(super) mistakes: Vec<Mistake>,
    /// It is there, and holds more than white space.
    pub has_text: bool,
}

impl SettingsFile {
    /// This call blocks. A file that is missing reads as empty, unless it was named.
    pub(crate) fn read(flags: &Flags, env: &Env) -> Self {
        let Some(path) = flags.file(env) else {
            return Self::default();
        };
        let is_required = flags.named_file(env).is_some() && !flags.allows_new_profile;
        let parsed = match read(&path) {
            Ok(content) => Self::parse(path, &content),
            Err(error) if !is_required && files::is_missing(&error) => Self::parse(path, ""),
            Err(error) => Err(Mistake {
                origin: path.display().to_string(),
                problem: format!("cannot read the settings file: {error}; check its path and mode"),
            }),
        };
        let file = parsed.unwrap_or_else(|mistake| Self {
            mistakes: vec![mistake],
            ..Self::default()
        });
        Self {
            named_by_flag: flags.config.is_some(),
            ..file
        }
    }

    /// The names as they are written. Fails if the file is unusable.
    pub(crate) fn profile_names(&self) -> Result<Vec<String>, Vec<Mistake>> {
        first_of(self.mistakes.clone())?;
        Ok(self.profiles().into_iter().map(String::from).collect())
    }

    pub(crate) fn has_profile(&self, name: &ProfileName) -> bool {
        self.profile(name.as_str()).is_some()
    }

    /// Their names, for a message.
    pub(crate) fn known_profiles(&self) -> String {
        match &self.profiles()[..] {
            [] => "none".into(),
            names => names.join(", "),
        }
    }

    /// The flags that choose one of its profiles.
    pub(super) fn flags_for(&self, name: &ProfileName) -> Flags {
        Flags {
            config: self.named_by_flag.then(|| self.path.clone()),
            values: [(setting::profile.name, name.to_string())].into(),
            allows_new_profile: false,
        }
    }

    pub(super) fn profiles(&self) -> Vec<&str> {
        let all = self.document.get(PROFILES).and_then(Item::as_table_like);
        let mut names = Vec::from_iter(all.iter().flat_map(|all| all.iter()).map(|(name, _)| name));
        names.sort_unstable();
        names
    }

    pub(super) fn profile(&self, name: &str) -> Option<&dyn TableLike> {
        self.document.get(PROFILES)?.get(name)?.as_table_like()
    }

    pub(super) fn parse(path: PathBuf, content: &str) -> Result<Self, Mistake> {
        let mut document: DocumentMut = content.parse().map_err(|error: TomlError| {
            let before = error.span().and_then(|span| content.get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            Mistake {
                origin: format!("{}, line {line}", path.display()),
                problem: format!(
                    "not valid TOML: {}; write lines such as source = \"auto\"",
                    error.message()
                ),
            }
        })?;
        let mistake = |key: &str, problem: String| Mistake {
            origin: key_origin(key, &path),
            problem,
        };
        let mut mistakes = Vec::new();
        if document.remove(setting::profile.name).is_some() {
            let problem = "no profile is the default: remove it, and use -p or AZBROKER_PROFILE";
            mistakes.push(mistake(setting::profile.name, problem.into()));
        }
        for (key, value) in document.iter() {
            let is_known = SETTINGS.iter().any(|setting| setting.name == key)
                || (key == PROFILES && value.is_table_like());
            if !is_known {
                mistakes.push(mistake(key, unknown_key(key)));
            }
        }
        Ok(Self {
            has_text: !content.trim().is_empty(),
            path,
            named_by_flag: false,
            document,
            mistakes,
        })
    }
}

pub(super) fn read(path: &Path) -> io::Result<String> {
    blocking::wait(path, |path| text::read(path, FILE_LIMIT))?
}

pub(super) fn key_origin(key: &str, path: &Path) -> String {
    format!("{} in {}", one_line(key, 64), path.display())
}

pub(super) fn unknown_key(key: &str) -> String {
    if ["secret", "password", "certificate", "token"]
        .iter()
        .any(|word| key.contains(word))
    {
        return "credentials are not settings: remove it, and use the ARM_* or AZURE_* variables, or a setting such as client_secret_file"
            .into();
    }
    match parse::nearest(key, SETTINGS.iter().map(|setting| setting.name)) {
        Some(meant) => format!("unknown setting: did you mean {meant}?"),
        None => "unknown setting: remove it; `azbroker serve --help` lists them all".into(),
    }
}
