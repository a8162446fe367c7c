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
#[derive(Clone)]
pub struct Env {
    /// Windows finds a name in any case, yet programs see its spelling: `TF_VAR_location`.
    ignores_case: bool,
    /// From the key by which a name is found to its spelling in `values`.
    spellings: BTreeMap<OsString, OsString>,
    values: BTreeMap<OsString, OsString>,
}

impl Default for Env {
    fn default() -> Self {
        Self::empty(cfg!(windows))
    }
}

impl Env {
    fn empty(ignores_case: bool) -> Self {
        Self {
            ignores_case,
            spellings: BTreeMap::new(),
            values: BTreeMap::new(),
        }
    }

    fn key(&self, name: impl AsRef<OsStr>) -> OsString {
        if self.ignores_case {
            name.as_ref().to_ascii_uppercase()
        } else {
            name.as_ref().to_owned()
        }
    }

    /// A name that is there already keeps its spelling.
    fn insert(&mut self, name: &OsStr, value: OsString) {
        let spelling = self.spellings.entry(self.key(name));
        let spelling = spelling.or_insert_with(|| name.to_owned());
        self.values.insert(spelling.clone(), value);
    }

    /// A blank variable counts as unset, as it does for Terraform's providers.
    pub fn os(&self, name: &str) -> Option<&OsStr> {
        self.values
            .get(self.spellings.get(&self.key(name))?)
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
        self.spellings.contains_key(&self.key(name))
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.insert(name.as_ref(), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(spelling) = self.spellings.remove(&self.key(name)) {
            self.values.remove(&spelling);
        }
    }

    /// In upper case where case is ignored, so that they can be compared.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.spellings.keys().filter_map(|name| name.to_str())
    }

    /// For a child: each name as it was spelled.
    pub fn as_map(&self) -> &BTreeMap<OsString, OsString> {
        &self.values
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
        let mut env = Self::default();
        for (name, value) in pairs {
            env.insert(name.as_ref(), value.into());
        }
        env
    }
}

/// The name with 24 bits of the value's hash: enough to see a change, too few to tell a key.
pub fn export_mark(name: &str, value: &OsStr) -> String {
    let fnv = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    let hash = value.as_encoded_bytes().iter().fold(0x811C_9DC5, fnv);
    format!("{name}:{:06x}", (hash >> 24) ^ (hash & 0x00FF_FFFF))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn for_child(env: &Env) -> Vec<String> {
        let line = |(name, value): (&OsString, &OsString)| {
            format!("{}={}", name.display(), value.display())
        };
        env.as_map().iter().map(line).collect()
    }

    #[test]
    fn where_case_is_ignored_a_child_still_gets_each_spelling() {
        let mut env = Env::empty(true);
        env.set("TF_VAR_location", "westeurope");
        env.set("Path", "old");
        env.set("arm_client_secret", "planted");
        assert_eq!(env.text("PATH").as_deref(), Some("old"));
        assert!(env.has("ARM_CLIENT_SECRET"));

        env.set("PATH", "new");
        env.remove("ARM_CLIENT_SECRET");
        assert!(!env.has("arm_client_secret"));
        assert_eq!(for_child(&env), ["Path=new", "TF_VAR_location=westeurope"]);
        assert!(env.names().eq(["PATH", "TF_VAR_LOCATION"]));
    }

    #[test]
    fn where_case_counts_two_spellings_are_two_variables() {
        let mut env = Env::empty(false);
        env.set("NO_PROXY", "upper");
        env.set("no_proxy", "lower");
        env.remove("No_Proxy");
        assert_eq!(env.text("No_Proxy"), None);
        assert_eq!(for_child(&env), ["NO_PROXY=upper", "no_proxy=lower"]);
    }
}
