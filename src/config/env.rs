//! An environment as a value, and the record by which a broker knows its own exports.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::token::Secret;

/// Lists what `exec` or `env` set, each as `export_mark` writes it.
pub const EXPORTED: &str = "AZBROKER_EXPORTED";
/// Lists the names whose values `exec` or `env` removed or overwrote.
pub const REMOVED: &str = "AZBROKER_REMOVED";

/// It holds credentials, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Env(BTreeMap<OsString, OsString>);

impl Env {
    /// A blank variable counts as unset, as it does for Terraform's providers.
    pub fn os(&self, name: &str) -> Option<&OsStr> {
        self.0
            .get(&key(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    /// Trimmed, since a file of variables saved with CRLF leaves a return in each value.
    pub fn text(&self, name: &str) -> Option<String> {
        Some(self.os(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn secret(&self, name: &str) -> Option<Secret> {
        self.text(name).map(Secret::new)
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        match self.os(name)?.to_str() {
            Some(_) => self.text(name).map(PathBuf::from),
            None => self.os(name).map(PathBuf::from),
        }
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.text(name)
            .is_some_and(|text| ["true", "t", "1"].contains(&text.to_ascii_lowercase().as_str()))
    }

    /// The first of `names` that is set.
    pub fn first<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        names.iter().copied().find(|name| self.text(name).is_some())
    }

    /// True for a blank variable too: some SDKs ask only whether one exists.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(&key(name))
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(key(name), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(&key(name));
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|name| name.to_str())
    }

    pub fn as_map(&self) -> &BTreeMap<OsString, OsString> {
        &self.0
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.path(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
    }

    pub fn config_folder(&self) -> Option<PathBuf> {
        self.own_folder("XDG_CONFIG_HOME", "APPDATA", ".config")
    }

    pub fn data_folder(&self) -> Option<PathBuf> {
        self.own_folder("XDG_DATA_HOME", "LOCALAPPDATA", ".local/share")
    }

    /// A relative folder would be in the working directory, which a cloned repository controls.
    fn own_folder(&self, xdg: &str, windows: &str, in_home: &str) -> Option<PathBuf> {
        let on_windows = self.path(windows).filter(|_| cfg!(windows));
        let folders = [
            self.path(xdg),
            on_windows,
            self.home().map(|home| home.join(in_home)),
        ];
        let folder = folders
            .into_iter()
            .flatten()
            .find(|folder| folder.is_absolute())?;
        Some(folder.join("azbroker"))
    }

    /// This environment less what a broker exported. A value changed since then is the user's again.
    pub fn users_own(&self) -> Self {
        let mut own = self.clone();
        for name in self.exported() {
            own.remove(&name);
        }
        own
    }

    /// The names that still hold what a broker exported.
    pub fn exported(&self) -> Vec<String> {
        let unchanged = |mark: &str| {
            let (name, _) = mark.split_once(':')?;
            // These names end up in shell code.
            let name = Some(name).filter(|name| {
                name.bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            })?;
            (export_mark(name, self.os(name)?) == mark).then(|| name.to_owned())
        };
        self.text(EXPORTED)
            .unwrap_or_default()
            .split(',')
            .filter_map(unchanged)
            .collect()
    }

    /// The names that a broker took away, and that have not been set again.
    pub fn removed(&self) -> Vec<String> {
        let record = self.text(REMOVED).unwrap_or_default();
        let gone = |name: &&str| !name.is_empty() && self.text(name).is_none();
        record.split(',').filter(gone).map(str::to_owned).collect()
    }
}

impl<K: AsRef<OsStr>, V: Into<OsString>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(
            pairs
                .into_iter()
                .map(|(name, value)| (key(name), value.into()))
                .collect(),
        )
    }
}

/// The name with 24 bits of the value's hash: enough to see a change, too few to tell a key.
pub fn export_mark(name: &str, value: &OsStr) -> String {
    let fnv = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    let hash = value.as_encoded_bytes().iter().fold(0x811C_9DC5, fnv);
    format!("{name}:{:06x}", (hash >> 24) ^ (hash & 0x00FF_FFFF))
}

/// Windows ignores the case of names.
fn key(name: impl AsRef<OsStr>) -> OsString {
    if cfg!(windows) {
        name.as_ref().to_ascii_uppercase()
    } else {
        name.as_ref().to_owned()
    }
}
