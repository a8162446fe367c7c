//! Finds each setting's value among flags, variables and the file, and collects every mistake.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml_edit::{Item, TableLike};

use super::file::{SettingsFile, key_origin, read, unknown_key};
use super::flags::Flags;
use super::mistake::{Mistake, first_of};
use super::parse;
use super::settings::{SETTINGS, Setting, WHO, of_profiles, setting};
use crate::env::{Env, Ledger, export_mark};
use crate::model::{Id, ProfileName, one_line};
use crate::vars::{self, Role};

pub(crate) struct Layers<'a> {
    flags: &'a Flags,
    env: &'a Env,
    /// The names of the sources, which this layer does not know.
    pub sources: &'a [&'static str],
    file: &'a SettingsFile,
    /// The marks of the values that the flags of the run around us overruled.
    overruled: BTreeSet<String>,
    /// One that `login` is about to add has no table.
    profile: Option<(ProfileName, Option<&'a dyn TableLike>)>,
    mistakes: RefCell<Vec<Mistake>>,
}

/// A setting's value from the highest layer that has one.
struct Given {
    origin: String,
    value: Result<Item, String>,
    /// The folder that a relative path starts from.
    folder: PathBuf,
}

impl Given {
    /// Applications set `AZURE_TENANT_ID=common` for their own sign-in page.
    fn names_no_tenant(&self) -> bool {
        let text = self.value.as_ref().ok().and_then(Item::as_str);
        text.and_then(Id::parse)
            .is_some_and(|id| id.names_no_tenant())
    }

    fn mark(&self, setting: &Setting) -> String {
        let value = self.value.as_ref().map(as_list);
        export_mark(setting.name, format!("{}={value:?}", self.origin).as_ref())
    }
}

/// A value that a flag outranks.
pub(crate) struct Overruled {
    /// The variable, or the file and key.
    pub origin: String,
    /// How `AZBROKER_OVERRULED` lists it.
    pub mark: String,
}

impl<'a> Layers<'a> {
    pub(crate) fn open(
        flags: &'a Flags,
        env: &'a Env,
        file: &'a SettingsFile,
        sources: &'a [&'static str],
    ) -> Self {
        let mut layers = Self {
            flags,
            env,
            sources,
            file,
            overruled: Ledger::of(env).overruled,
            profile: None,
            mistakes: RefCell::new(file.mistakes.clone()),
        };
        layers.check_variable_names();
        layers.choose_profile();
        layers
    }

    pub(crate) fn chosen_profile(&self, _: &Setting) -> Option<ProfileName> {
        self.profile.as_ref().map(|(name, _)| name.clone())
    }

    /// The first few profiles that could have been chosen, if none was.
    pub(crate) fn unchosen_profiles(&self) -> Vec<ProfileName> {
        if self.profile.is_some() {
            return Vec::new();
        }
        let names = self.file.profiles().into_iter();
        names.flat_map(ProfileName::parse).take(8).collect()
    }

    /// The text that the chosen profile itself gives a setting, whatever outranks it.
    pub(crate) fn written_in_profile(&self, setting: &Setting) -> Option<String> {
        Some(
            as_list(self.profile.as_ref()?.1?.get(setting.name)?)
                .ok()?
                .join(","),
        )
    }

    /// Only the chosen profile is checked, so a broken one does not stop the others.
    fn choose_profile(&mut self) {
        let Some(name) = self.optional(setting::profile, ProfileName::parse) else {
            return;
        };
        let config = self.file.config_flag();
        let table = match self.file.profile(name.as_str()) {
            // It would silently be the user's own sign-in.
            Some(table) if table.is_empty() && !self.flags.allows_new_profile => {
                return self.reject(
                    setting::profile,
                    &format!("the profile is empty: run `azbroker profiles remove {name}{config}`, and then `azbroker login {name}{config}`"),
                );
            }
            None if !self.flags.allows_new_profile => {
                let known = self.file.known_profiles();
                let problem = format!(
                    "no such profile (known: {known}); `azbroker login NAME{config}` adds one"
                );
                return self.reject(setting::profile, &problem);
            }
            table => table,
        };
        let keys = table
            .iter()
            .flat_map(|table| table.iter())
            .map(|(key, _)| key);
        for key in keys.filter(|key| !of_profiles().any(|setting| setting.name == *key)) {
            let problem = if SETTINGS.iter().any(|setting| setting.name == key) {
                "it does not describe an identity: move it to the top of the file".into()
            } else {
                unknown_key(key)
            };
            self.mistake(
                format!("{} in the profile {name}", one_line(key, 64)),
                problem,
            );
        }
        self.profile = Some((name, table));
    }

    /// The value, else the setting's declared default.
    pub(crate) fn value<T>(
        &self,
        setting: &Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> T {
        let default = parse(setting.default).expect("a declared default");
        self.value_or(setting, parse, default)
    }

    pub(crate) fn value_or<T>(
        &self,
        setting: &Setting,
        parse: impl Fn(&str) -> Result<T, String>,
        default: T,
    ) -> T {
        self.optional(setting, parse).unwrap_or(default)
    }

    pub(crate) fn optional<T>(
        &self,
        setting: &Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.parsed(setting, |value, _| parse(as_text(value)?))
    }

    /// Like `optional`, but it records no mistake, because the setting's own declaration does.
    pub(crate) fn peek<T>(
        &self,
        setting: &Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        as_text(&self.find(setting)?.value.ok()?)
            .and_then(parse)
            .ok()
    }

    /// A relative path in the file is relative to the file, never to the working directory.
    pub(crate) fn path(&self, setting: &Setting) -> Option<PathBuf> {
        self.parsed(setting, |value, folder| {
            let text = as_text(value)?;
            Ok(match parse::below_home(text).zip(self.env.home()) {
                Some((rest, home)) => home.join(rest),
                None => folder.join(text),
            })
        })
    }

    /// No shell reads it. A program's path must not depend on the working directory, which a cloned repository controls.
    pub(crate) fn command(&self, setting: &Setting) -> Vec<String> {
        let parse = |value: &Item, _: &Path| {
            let mut words = match value.as_str() {
                Some(text) => parse::words(text)?,
                None => as_list(value)?,
            };
            if let Some((rest, home)) = parse::below_home(&words[0]).zip(self.env.home()) {
                words[0] = home.join(rest).display().to_string();
            }
            let program = Path::new(&words[0]);
            if program.is_absolute() || program.components().count() == 1 {
                Ok(words)
            } else {
                Err("the program's path is relative: give a full path, or a name on PATH".into())
            }
        };
        self.parsed(setting, parse).unwrap_or_default()
    }

    pub(crate) fn list<T>(
        &self,
        setting: &Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Vec<T> {
        self.whole_list(setting, |items| parse::each(items, &parse))
    }

    pub(crate) fn whole_list<T>(
        &self,
        setting: &Setting,
        parse: impl Fn(&[String]) -> Result<Vec<T>, String>,
    ) -> Vec<T> {
        self.parsed(setting, |value, _| parse(&as_list(value)?))
            .unwrap_or_default()
    }

    /// Records a mistake in a value that is wrong only in combination with another.
    pub(crate) fn reject(&self, setting: &Setting, problem: &str) {
        let origin = self.find(setting).map(|given| given.origin);
        self.mistake(origin.unwrap_or(setting.name.into()), problem.into());
    }

    pub(crate) fn finish(self) -> Result<(), Vec<Mistake>> {
        first_of(self.mistakes.into_inner())
    }

    fn parsed<T>(
        &self,
        setting: &Setting,
        parse: impl Fn(&Item, &Path) -> Result<T, String>,
    ) -> Option<T> {
        let given = self.find(setting)?;
        let parsed = given.value.and_then(|value| parse(&value, &given.folder));
        parsed
            .map_err(|problem| self.mistake(given.origin, problem))
            .ok()
    }

    fn find(&self, setting: &Setting) -> Option<Given> {
        let flag = self.flags.values.get(setting.name).map(|text| Given {
            origin: format!("--{}", setting.flag()),
            value: Ok(text.as_str().into()),
            folder: PathBuf::new(),
        });
        // A run's flag overruled this value, so a command inside that run ignores it too.
        let counts = |given: &Given| !self.overruled.contains(&given.mark(setting));
        let of_profile = || {
            let (name, table) = self.profile.as_ref()?;
            Some(Given {
                origin: format!("{} in the profile {name}", setting.name),
                value: Ok(table.as_ref()?.get(setting.name)?.clone()),
                folder: self.file.path.parent()?.to_owned(),
            })
        };
        let is_profiles_alone =
            self.profile.is_some() && WHO.iter().any(|who| who.name == setting.name);
        let given = flag.or_else(of_profile);
        if is_profiles_alone {
            return given;
        }
        given.or_else(|| self.unflagged(setting).find(counts))
    }

    pub(crate) fn below_flag(&self, setting: &Setting) -> Vec<Overruled> {
        let overruled = |given: Given| Overruled {
            mark: given.mark(setting),
            origin: given.origin,
        };
        self.unflagged(setting).map(overruled).collect()
    }

    /// The values in variables and in the file, in order of rank.
    fn unflagged(&self, setting: &Setting) -> impl Iterator<Item = Given> {
        let key = || {
            let SettingsFile { path, document, .. } = self.file;
            Some(Given {
                origin: key_origin(setting.name, path),
                value: Ok(document.get(setting.name)?.clone()),
                folder: path.parent()?.to_owned(),
            })
        };
        let fallbacks = setting
            .fallbacks
            .iter()
            .filter_map(|name| self.variable(name))
            .filter(|given| setting.name != setting::tenant_id.name || !given.names_no_tenant());
        self.variable(&setting.variable())
            .into_iter()
            .chain(key())
            .chain(fallbacks)
    }

    fn variable(&self, name: &str) -> Option<Given> {
        let text = if vars::has_role(name, Role::File) {
            read(&self.env.path(name)?)
                .map_err(|error| format!("cannot read the file: {error}; check its path and mode"))
        } else {
            Ok(self.env.text(name)?)
        };
        Some(Given {
            origin: name.into(),
            value: text.map(Into::into),
            folder: PathBuf::new(),
        })
    }

    /// Only likely typos are reported, because Kubernetes sets variables such as `AZBROKER_PORT` for a
    /// service of our name.
    fn check_variable_names(&self) {
        let known: Vec<String> = SETTINGS.iter().map(|s| s.variable()).collect();
        for name in self.env.names().filter(|name| {
            name.starts_with(vars::OWN_PREFIX) && !known.iter().any(|known| known == name)
        }) {
            let closest = known
                .iter()
                .map(|known| (strsim::damerau_levenshtein(name, known), known))
                .min();
            if let Some((1..=2, meant)) = closest {
                self.mistake(
                    name.into(),
                    format!("unknown variable: did you mean {meant}?"),
                );
            }
        }
    }

    fn mistake(&self, origin: String, problem: String) {
        self.mistakes.borrow_mut().push(Mistake { origin, problem });
    }
}

fn as_text(item: &Item) -> Result<&str, String> {
    text_of(item.as_str(), item.type_name())
}

/// `text` is `None` where TOML has a value of another `kind`.
fn text_of<'t>(text: Option<&'t str>, kind: &str) -> Result<&'t str, String> {
    match text.map(str::trim) {
        Some("") => Err("it is empty: give a value, or leave it out".into()),
        Some(text) => Ok(text),
        None => Err(format!(
            "expected text in quotes, such as \"15s\", but found a TOML {kind}"
        )),
    }
}

/// An empty list is refused, because as an allow list it would seem to allow nothing and in fact allow
/// everything.
fn as_list(value: &Item) -> Result<Vec<String>, String> {
    let items: Vec<&str> = match value.as_array() {
        Some(items) => (items.iter())
            .map(|item| text_of(item.as_str(), item.type_name()))
            .collect::<Result<_, _>>()?,
        None => as_text(value)?
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect(),
    };
    if items.is_empty() {
        return Err("the list is empty: give a value, or leave it out".into());
    }
    Ok(items.into_iter().map(str::to_owned).collect())
}
