//! Changes to the profiles in the settings file. They keep its comments, its layout and its encoding.

use std::io;
use std::mem::take;
use std::path::Path;

use toml_edit::{Item, Key, RawString, Table, TableLike, Value};

use super::file::{FILE_LIMIT, PROFILES, SettingsFile};
use super::flags::Flags;
use super::mistake::first_of;
use super::settings::Setting;
use crate::env::Env;
use crate::model::{Failure, ProfileName};
use crate::os::{blocking, text};
use crate::vars;

impl SettingsFile {
    /// Applies `change` to the file as it is now, and replaces that in one step. Other edits wait meanwhile.
    pub(crate) fn edit<T: Send + 'static>(
        flags: &Flags,
        env: &Env,
        change: impl FnOnce(&mut Self) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let path = flags.file(env).ok_or_else(|| {
            Failure::system(
                "there is no place for a settings file",
                format!("set {}, or name a file with --config", vars::HOME_HERE),
            )
        })?;
        let rewrite = |path: &Path| {
            let mut outcome = None;
            text::rewrite(path, FILE_LIMIT, |before| {
                let edited = outcome.insert(Self::edited(path, before, change));
                Ok(edited.as_ref().map_or(before, |(text, _)| text).into())
            })?;
            outcome.ok_or_else(|| io::Error::other("it was not read"))
        };
        let outcome = blocking::wait(&path, rewrite)?.map_err(|error| {
            Failure::system(
                format!("cannot change {}: {error}", path.display()),
                "make that file and its folder writable, or name another with --config",
            )
        });
        Ok(outcome??.1)
    }

    fn edited<T>(
        path: &Path,
        before: &str,
        change: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<(String, T), Failure> {
        let mut file = Self::parse(path.into(), before).map_err(Failure::from)?;
        first_of(take(&mut file.mistakes)).map_err(|mistakes| mistakes[0].clone())?;
        let unchanged = file.document.to_string();
        let result = change(&mut file)?;
        let after = match file.document.to_string() {
            after if after == unchanged => before.into(),
            after if before.contains("\r\n") => after.replace("\r\n", "\n").replace('\n', "\r\n"),
            after => after,
        };
        Ok((after, result))
    }

    /// The profile is added if it is new. A comment beside the old value stays.
    pub(crate) fn set(&mut self, name: &ProfileName, setting: &Setting, text: &str) {
        self.put(name, setting.name, text.into());
    }

    /// Returns whether the key was there.
    pub(crate) fn unset(&mut self, name: &ProfileName, key: &str) -> bool {
        self.has_profile(name) && self.table_of(name).remove(key).is_some()
    }

    /// Gives `new` every setting of `original`.
    pub(crate) fn copy(&mut self, original: &ProfileName, new: &ProfileName) {
        let entries = self.table_of(original).iter();
        let values =
            entries.filter_map(|(key, item)| Some((key.to_owned(), item.as_value()?.clone())));
        for (key, mut value) in Vec::from_iter(values) {
            value.decor_mut().clear();
            self.put(new, &key, value);
        }
    }

    pub(crate) fn rename(&mut self, old: &ProfileName, new: &ProfileName) {
        let all = self.all_profiles();
        let comments = all.key(old.as_str()).map(|key| key.leaf_decor().clone());
        if let Some((comments, table)) = comments.zip(all.remove(old.as_str())) {
            let key = Key::new(new.as_str()).with_leaf_decor(comments);
            all.entry_format(&key).or_insert(table);
        }
    }

    /// The comments above its heading stay, since they may be about more than this profile.
    pub(crate) fn remove(&mut self, name: &ProfileName) {
        let Some(Item::Table(removed)) = self.all_profiles().remove(name.as_str()) else {
            return;
        };
        let above = text_in(removed.decor().prefix());
        if !above.contains('#') {
            return;
        }
        let tables = self.all_profiles().iter_mut();
        let later = tables
            .filter_map(|(_, item)| item.as_table_mut())
            .find(|table| table.position() > removed.position());
        if let Some(next) = later {
            let joined = above + &text_in(next.decor().prefix());
            next.decor_mut().set_prefix(joined);
        } else {
            let joined = above + &text_in(Some(self.document.trailing()));
            self.document.set_trailing(joined);
        }
    }

    fn put(&mut self, name: &ProfileName, key: &str, mut value: Value) {
        let table = self.table_of(name);
        if let Some(old) = table.get_mut(key).and_then(Item::as_value_mut) {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        } else {
            table.insert(key, Item::Value(value));
        }
    }

    fn table_of(&mut self, name: &ProfileName) -> &mut dyn TableLike {
        if !self.has_profile(name) {
            let mut table = Table::new();
            if self.document.get(PROFILES).is_none_or(Item::is_table) {
                // The comments at the file's end must not become part of the new profile.
                let mut above = text_in(Some(self.document.trailing()));
                self.document.set_trailing("");
                if !above.is_empty() && !above.ends_with('\n') {
                    above.push('\n');
                }
                if self.has_text {
                    above.push('\n');
                }
                table.decor_mut().set_prefix(above);
            }
            self.all_profiles().insert(name.as_str(), table.into());
        }
        let table = self.all_profiles().get_mut(name.as_str());
        table
            .and_then(Item::as_table_like_mut)
            .expect("it is there now")
    }

    fn all_profiles(&mut self) -> &mut dyn TableLike {
        let all = self.document.entry(PROFILES).or_insert_with(|| {
            let mut all = Table::new();
            all.set_implicit(true);
            all.into()
        });
        all.as_table_like_mut()
            .expect("anything else is a mistake in the file")
    }
}

fn text_in(layout: Option<&RawString>) -> String {
    layout
        .and_then(RawString::as_str)
        .unwrap_or_default()
        .into()
}
