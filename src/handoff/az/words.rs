//! A command line as `az` reads it: a command, then flags that may be shortened.

use std::collections::BTreeMap;

pub(crate) const OUTPUT: Flag = Flag::valued(&["--output", "-o"]);
pub(crate) const QUERY: Flag = Flag::valued(&["--query"]);
pub(crate) const GLOBAL_FLAGS: [Flag; 3] = [
    OUTPUT,
    QUERY,
    Flag::switch(&["--only-show-errors", "--verbose"]),
];

/// `az` takes these before the command too.
const LEADING_FLAGS: [&str; 3] = ["--debug", "--verbose", "--only-show-errors"];

#[derive(Clone, Copy)]
pub(crate) struct Flag {
    spellings: &'static [&'static str],
    takes: Takes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Nothing,
    Value,
    ValueOrNothing,
}

impl Flag {
    pub(crate) const fn switch(spellings: &'static [&'static str]) -> Self {
        Self {
            spellings,
            takes: Takes::Nothing,
        }
    }

    pub(crate) const fn valued(spellings: &'static [&'static str]) -> Self {
        Self {
            spellings,
            takes: Takes::Value,
        }
    }

    pub(crate) const fn optional(spellings: &'static [&'static str]) -> Self {
        Self {
            spellings,
            takes: Takes::ValueOrNothing,
        }
    }

    /// Whether `name` spells this flag, or is the start of it.
    pub(crate) fn is(self, name: &str) -> bool {
        Self::find(name, &[self]).is_some()
    }

    /// The flag that `name` spells, or else the only one that it is the start of.
    fn find(name: &str, known: &[Self]) -> Option<Self> {
        let exact = known.iter().find(|flag| flag.spellings.contains(&name));
        let mut longer = known.iter().filter(|flag| {
            name.len() > 2 && flag.spellings.iter().any(|whole| whole.starts_with(name))
        });
        match (exact, longer.next(), longer.next()) {
            (Some(flag), ..) | (None, Some(flag), None) => Some(*flag),
            _ => None,
        }
    }
}

/// The value of each flag that was given, under the flag's first spelling.
pub(crate) struct Flags<'a>(BTreeMap<&'static str, &'a str>);

impl<'a> Flags<'a> {
    /// Returns `None` if a word is not one of the `known` flags or its value.
    pub(crate) fn read(words: &[&'a str], known: &[Flag]) -> Option<Self> {
        let (mut given, mut words) = (BTreeMap::new(), words.iter().copied().peekable());
        while let Some(word) = words.next() {
            let (name, attached) = split_flag(word);
            let flag = Flag::find(name, known)?;
            let value = match flag.takes {
                Takes::Nothing => attached.is_none().then_some("")?,
                takes => attached
                    .or_else(|| words.next_if(|next| !next.starts_with('-')))
                    .or((takes == Takes::ValueOrNothing).then_some(""))?,
            };
            given.insert(flag.spellings[0], value);
        }
        Some(Self(given))
    }

    pub(crate) fn value(&self, flag: Flag) -> Option<&'a str> {
        self.0.get(flag.spellings[0]).copied()
    }

    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.value(flag).is_some()
    }
}

/// Separates a flag's name from a value that is written with it, as in `--a=b`, `-a=b` or `-ab`.
pub(crate) fn split_flag(word: &str) -> (&str, Option<&str>) {
    let short = word
        .split_at_checked(2)
        .filter(|(name, rest)| name.starts_with('-') && *name != "--" && !rest.is_empty());
    match (short, word.split_once('=')) {
        (Some((name, rest)), _) => (name, Some(rest.strip_prefix('=').unwrap_or(rest))),
        (None, Some((name, value))) => (name, Some(value)),
        (None, None) => (word, None),
    }
}

/// Returns the command in lower case, as `az` ignores its case, and every other word.
pub(crate) fn split_command(words: &[String]) -> (Vec<String>, Vec<&str>) {
    let start = words
        .iter()
        .take_while(|word| LEADING_FLAGS.contains(&word.as_str()))
        .count();
    let command = Vec::from_iter(
        words[start..]
            .iter()
            .take_while(|word| !word.starts_with('-'))
            .map(|word| word.to_lowercase()),
    );
    let rest = words[..start].iter().chain(&words[start + command.len()..]);
    (command, rest.map(String::as_str).collect())
}

/// The value of the last of `names`, written as `--name value` or `--name=value`.
pub(crate) fn value_of<'a>(words: &'a [String], names: &[&str]) -> Option<&'a str> {
    words
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, word)| match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => Some(value),
            _ if names.contains(&word.as_str()) => words.get(index + 1).map(String::as_str),
            _ => None,
        })
}

/// The call for a message. It has no values but the output format, since one may be a secret.
pub(crate) fn describe(words: &[String]) -> String {
    let (command, rest) = split_command(words);
    let is_name = |word: &&str| {
        word.len() <= 40
            && word
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'-')
    };
    let mut shown = vec!["az"];
    shown.extend(
        command
            .iter()
            .map(String::as_str)
            .take_while(is_name)
            .take(5),
    );
    let format = value_of(words, &["--output", "--out", "-o"]).filter(is_name);
    for name in rest
        .iter()
        .filter(|word| word.starts_with('-'))
        .map(|word| split_flag(word).0)
        .filter(is_name)
    {
        shown.push(name);
        if OUTPUT.is(name) {
            shown.extend(format);
        }
    }
    shown.join(" ")
}
