//! Changes to the profiles in the settings file. They keep its comments, its layout and its encoding.

use std::io;
use std::mem::take;
use std::path::Path;

use toml_edit::{Decor, Item, Key, RawString, Table, TableLike, Value};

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
        let named_by_flag = flags.config.is_some();
        let change = move |file: &mut Self| {
            file.named_by_flag = named_by_flag;
            change(file)
        };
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

    pub(crate) fn edited<T>(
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

    /// Returns whether the key was there. The comments above it and beside it stay.
    pub(crate) fn unset(&mut self, name: &ProfileName, key: &str) -> bool {
        let Some(table) = self.profile(name.as_str()) else {
            return false;
        };
        let Some(item) = table.get(key) else {
            return false;
        };
        let beside = text_in(item.as_value().and_then(|value| value.decor().suffix()));
        let mut comments = above_key(table, key);
        if beside.contains('#') {
            comments += &format!("{}\n", beside.trim());
        }
        let next =
            (table.iter().skip_while(|(it, _)| *it != key).nth(1)).map(|(it, _)| it.to_owned());
        let position = self.position_of(name);
        let table = self.table_of(name);
        table.remove(key);
        match next.and_then(|next| table.key_mut(&next)) {
            Some(mut next) if comments.contains('#') => put_above(next.leaf_decor_mut(), comments),
            _ => self.keep_after(position, comments),
        }
        true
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

    /// The comments above it stay, since they may be about more than this profile.
    pub(crate) fn remove(&mut self, name: &ProfileName) {
        let position = self.position_of(name);
        let all = self.all_profiles();
        let above = match all.get(name.as_str()) {
            Some(Item::Table(table)) if table.is_dotted() => {
                String::from_iter(table.iter().map(|(key, _)| above_key(table, key)))
            }
            Some(Item::Table(table)) => text_in(table.decor().prefix()),
            _ => above_key(all, name.as_str()),
        };
        all.remove(name.as_str());
        self.keep_after(position, above);
    }

    fn position_of(&mut self, name: &ProfileName) -> Option<isize> {
        self.all_profiles()
            .get(name.as_str())?
            .as_table()?
            .position()
    }

    /// Puts `comments` above the next profile's heading, or at the file's end.
    fn keep_after(&mut self, position: Option<isize>, comments: String) {
        if !comments.contains('#') {
            return;
        }
        let tables = self.all_profiles().iter_mut();
        let later = tables
            .filter_map(|(_, item)| item.as_table_mut())
            .find(|table| !table.is_dotted() && table.position() > position);
        if let Some(next) = later {
            put_above(next.decor_mut(), comments);
        } else {
            let joined = comments + &text_in(Some(self.document.trailing()));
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

fn above_key(table: &dyn TableLike, key: &str) -> String {
    text_in(table.key(key).and_then(|key| key.leaf_decor().prefix()))
}

fn put_above(layout: &mut Decor, comments: String) {
    layout.set_prefix(comments + &text_in(layout.prefix()));
}

fn text_in(layout: Option<&RawString>) -> String {
    layout
        .and_then(RawString::as_str)
        .unwrap_or_default()
        .into()
}
