//! Finds each setting's value among flags, variables and the file, and collects every mistake.

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::env::Env;
use super::table::{SETTINGS, Setting};
use crate::os::text;
use crate::token::one_line;

const FILE_LIMIT: u64 = 256 * 1024;

/// The settings given on the command line.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub config: Option<PathBuf>,
    pub values: BTreeMap<&'static str, String>,
}

#[derive(Clone, Debug)]
pub struct Mistake {
    /// The flag, the variable, or the file and key.
    pub origin: String,
    pub problem: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(
            &format!("{}: {}", self.origin, self.problem),
            1000,
        ))
    }
}

pub struct Layers<'a> {
    flags: &'a Flags,
    env: &'a Env,
    file: Option<(PathBuf, toml::Table)>,
    mistakes: Vec<Mistake>,
}

struct Found {
    origin: String,
    value: toml::Value,
    /// The settings file's folder, when the value is from there.
    folder: Option<PathBuf>,
}

impl<'a> Layers<'a> {
    pub fn open(flags: &'a Flags, env: &'a Env) -> Self {
        let mut layers = Self {
            flags,
            env,
            file: None,
            mistakes: Vec::new(),
        };
        let named = flags.config.clone().or_else(|| env.path("AZBROKER_CONFIG"));
        let required = named.is_some();
        if let Some(path) = named.or_else(|| Some(env.config_folder()?.join("config.toml"))) {
            // The usual way to say "no file".
            if path != Path::new("/dev/null") {
                layers.read_file(path, required);
            }
        }
        layers.check_variable_names();
        layers
    }

    pub fn one<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let found = self.find(name)?;
        self.keep(found.origin, as_text(&found.value).and_then(parse))
    }

    /// A relative path in the file is relative to the file, never to the working directory.
    pub fn path(&mut self, name: &str) -> Option<PathBuf> {
        let folder = self.find(name)?.folder.unwrap_or_default();
        let home = self.env.home();
        self.one(name, |text| {
            Ok(match text.strip_prefix("~/").zip(home.as_ref()) {
                Some((rest, home)) => home.join(rest),
                None => folder.join(text),
            })
        })
    }

    pub fn list<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Vec<T> {
        let numbered = |(index, item): (usize, &String)| {
            parse(item).map_err(|why| format!("item {}: {why}", index + 1))
        };
        self.whole_list(name, |items| {
            items.iter().enumerate().map(numbered).collect()
        })
        .unwrap_or_default()
    }

    pub fn whole_list<T>(
        &mut self,
        name: &str,
        parse: impl Fn(&[String]) -> Result<T, String>,
    ) -> Option<T> {
        let found = self.find(name)?;
        self.keep(
            found.origin,
            as_list(&found.value).and_then(|items| parse(&items)),
        )
    }

    /// The value in the file that `variable` names.
    pub fn in_file<T>(
        &mut self,
        variable: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let content = text::read(&self.env.path(variable)?, FILE_LIMIT);
        let content = content
            .map_err(|error| format!("cannot read the file: {error}; check its path and mode"));
        self.keep(
            variable.into(),
            content.and_then(|content| parse(content.trim())),
        )
    }

    /// Records a mistake in a value that is wrong only beside another.
    pub fn reject(&mut self, name: &str, problem: &str) {
        let origin = self
            .find(name)
            .map_or_else(|| name.to_owned(), |found| found.origin);
        self.mistake(origin, problem.into());
    }

    pub fn finish(self) -> Result<(), Vec<Mistake>> {
        if self.mistakes.is_empty() {
            Ok(())
        } else {
            Err(self.mistakes)
        }
    }

    fn find(&self, name: &str) -> Option<Found> {
        let setting = SETTINGS.iter().find(|setting| setting.name == name)?;
        let outside_file = |origin: String, text: String| Found {
            origin,
            value: text.into(),
            folder: None,
        };
        let variable = |name: &str| Some(outside_file(name.to_owned(), self.env.text(name)?));
        let flag = || {
            Some(outside_file(
                format!("--{}", setting.flag()),
                self.flags.values.get(name)?.clone(),
            ))
        };
        let key = || {
            let (path, table) = self.file.as_ref()?;
            let value = table.get(name)?.clone();
            Some(Found {
                origin: key_origin(name, path),
                value,
                folder: path.parent().map(Path::to_owned),
            })
        };
        flag()
            .or_else(|| variable(&setting.variable()))
            .or_else(key)
            .or_else(|| setting.fallbacks.iter().find_map(|name| variable(name)))
    }

    fn read_file(&mut self, path: PathBuf, required: bool) {
        let origin = path.display().to_string();
        let content = match text::read(&path, FILE_LIMIT) {
            Ok(content) => content,
            Err(error)
                if !required
                    && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return;
            }
            Err(error) => {
                return self.mistake(
                    origin,
                    format!("cannot read the settings file: {error}; check its path and mode"),
                );
            }
        };
        let table: toml::Table = match content.parse() {
            Ok(table) => table,
            Err(error) => {
                let before = error
                    .span()
                    .and_then(|span| content.get(..span.start))
                    .unwrap_or_default();
                let line = before.matches('\n').count() + 1;
                let problem = format!(
                    "not valid TOML: {}; write lines such as source = \"auto\"",
                    error.message()
                );
                return self.mistake(format!("{origin}, line {line}"), problem);
            }
        };
        for key in table
            .keys()
            .filter(|key| !SETTINGS.iter().any(|setting| setting.name == *key))
        {
            self.mistake(key_origin(key, &path), unknown_key(key));
        }
        self.file = Some((path, table));
    }

    /// Only near misses count: Kubernetes sets variables such as `AZBROKER_PORT` for a service of our name.
    fn check_variable_names(&mut self) {
        let known: Vec<String> = SETTINGS.iter().map(Setting::variable).collect();
        for name in self.env.names().filter(|name| {
            name.starts_with("AZBROKER_") && !known.iter().any(|known| known == name)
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

    fn keep<T>(&mut self, origin: String, parsed: Result<T, String>) -> Option<T> {
        parsed.map_err(|problem| self.mistake(origin, problem)).ok()
    }

    fn mistake(&mut self, origin: String, problem: String) {
        self.mistakes.push(Mistake { origin, problem });
    }
}

fn key_origin(key: &str, path: &Path) -> String {
    format!("{} in {}", one_line(key, 64), path.display())
}

fn unknown_key(key: &str) -> String {
    if ["secret", "password", "certificate", "token"]
        .iter()
        .any(|word| key.contains(word))
    {
        return "credentials are not settings: remove it, and use the ARM_* or AZURE_* variables"
            .into();
    }
    match nearest(key, SETTINGS.iter().map(|setting| setting.name)) {
        Some(meant) => format!("unknown setting: did you mean {meant}?"),
        None => "unknown setting: remove it; `azbroker serve --help` lists them all".into(),
    }
}

pub fn nearest<'n>(text: &str, names: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    let text = one_line(text, 64).to_lowercase();
    names
        .map(|name| (strsim::jaro_winkler(&text, name), name))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

fn as_text(value: &toml::Value) -> Result<&str, String> {
    match value.as_str().map(str::trim) {
        Some("") => Err("it is empty: give a value, or leave it out".into()),
        Some(text) => Ok(text),
        None => Err(format!(
            "expected text in quotes, such as \"15s\", but found a TOML {}",
            value.type_str()
        )),
    }
}

/// An empty list is a mistake: as an allow list it would read "nothing" and mean "everything".
fn as_list(value: &toml::Value) -> Result<Vec<String>, String> {
    let items: Vec<&str> = match value.as_array() {
        Some(items) => items.iter().map(as_text).collect::<Result<_, _>>()?,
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
