//! An environment as a value.

mod ledger;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

pub(crate) use ledger::{Ledger, export_mark};

use crate::model::Secret;
use crate::vars;

/// It holds credentials, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Env {
    /// Windows ignores case in look-ups. The spelling still matters there, as in `TF_VAR_location`.
    ignores_case: bool,
    /// Maps each name's look-up key to its spelling in `values`.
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
    pub(crate) fn os(&self, name: &str) -> Option<&OsStr> {
        self.values
            .get(self.spellings.get(&self.key(name))?)
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    /// The value is trimmed, since an env file saved with CRLF leaves a carriage return in it.
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        Some(self.os(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub(crate) fn secret(&self, name: &str) -> Option<Secret> {
        self.text(name).map(Secret::new)
    }

    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        match self.os(name)?.to_str() {
            Some(_) => self.text(name).map(PathBuf::from),
            None => self.os(name).map(PathBuf::from),
        }
    }

    pub(crate) fn is_true(&self, name: &str) -> bool {
        self.text(name)
            .is_some_and(|text| ["true", "t", "1"].contains(&text.to_ascii_lowercase().as_str()))
    }

    /// The first of `names` that is set.
    pub(crate) fn first<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        names.into_iter().find(|name| self.text(name).is_some())
    }

    /// This is true for a blank variable too, because some SDKs ask only whether one exists.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.spellings.contains_key(&self.key(name))
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.insert(name.as_ref(), value.into());
    }

    pub(crate) fn set_default(&mut self, name: &str, value: impl Into<OsString>) {
        if !self.has(name) {
            self.set(name, value);
        }
    }

    pub(crate) fn remove(&mut self, name: &str) {
        if let Some(spelling) = self.spellings.remove(&self.key(name)) {
            self.values.remove(&spelling);
        }
    }

    pub(crate) fn without<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut rest = self.clone();
        names.into_iter().for_each(|name| rest.remove(name));
        rest
    }

    /// The names are in upper case on systems that ignore case, so that they can be compared.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.spellings.keys().filter_map(|name| name.to_str())
    }

    /// The variables for a child process, each with its original spelling.
    pub(crate) fn as_map(&self) -> &BTreeMap<OsString, OsString> {
        &self.values
    }

    /// The secret values here, for masking what a child process prints.
    pub(crate) fn secrets(&self) -> Vec<Secret> {
        let names = vars::with_role(vars::Role::Secret);
        // Masking a short value would garble the text and hide nothing.
        names
            .filter_map(|name| self.secret(name))
            .filter(|secret| secret.expose().len() > 8)
            .collect()
    }

    /// The folders on `PATH`.
    pub(crate) fn search_path(&self) -> impl Iterator<Item = PathBuf> + use<> {
        Vec::from_iter(
            self.os(vars::PATH)
                .into_iter()
                .flat_map(std::env::split_paths),
        )
        .into_iter()
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.path(vars::HOME_HERE)
    }

    pub(crate) fn config_folder(&self) -> Option<PathBuf> {
        self.own_folder(vars::XDG_CONFIG_HOME, vars::APPDATA, ".config")
    }

    pub(crate) fn data_folder(&self) -> Option<PathBuf> {
        self.own_folder(vars::XDG_DATA_HOME, vars::LOCALAPPDATA, ".local/share")
    }

    /// A relative folder is skipped, since a cloned repository controls the working directory.
    fn own_folder(&self, xdg: &str, windows: &str, in_home: &str) -> Option<PathBuf> {
        let on_windows = cfg!(windows).then(|| self.path(windows)).flatten();
        let in_home = self.home().map(|home| home.join(in_home));
        let mut folders = [self.path(xdg), on_windows, in_home].into_iter().flatten();
        Some(folders.find(|path| path.is_absolute())?.join("azbroker"))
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

/// FNV-1a, which every version of azbroker works out alike.
pub(crate) fn stable_hash(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811C_9DC5, |hash, byte| {
        (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193)
    })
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
