//! Makes a text safe to paste in public.

use crate::config::Settings;
use crate::env::Env;
use crate::model::{Id, is_guid};
use crate::source;
use crate::vars;

const NAME: &str = "<name>";
/// This many characters of an id are kept, which is enough to tell two apart.
const ID_START: usize = 4;
const GUID_LENGTH: usize = 36;

pub(crate) struct Redactor {
    home: Option<String>,
    /// Whole words, in lower case.
    names: Vec<String>,
    ids: Vec<Id>,
}

impl Redactor {
    pub(crate) fn new(env: &Env) -> Self {
        let home = env.home().filter(|home| home.parent().is_some());
        let mut redactor = Self {
            home: home.as_ref().map(|home| home.display().to_string()),
            names: Vec::new(),
            ids: Vec::new(),
        };
        for name in [vars::USER, vars::LOGNAME, vars::USERNAME]
            .iter()
            .filter_map(|variable| env.text(variable))
        {
            redactor.hide_name(&name);
        }
        redactor
    }

    pub(crate) fn hide_name(&mut self, name: &str) {
        self.names.push(name.to_ascii_lowercase());
    }

    /// Hides the configured ids that are not GUIDs, such as a tenant's domain.
    pub(crate) fn hide_settings(&mut self, settings: &Settings) {
        settings
            .account
            .iter()
            .for_each(|name| self.hide_name(name));
        self.ids.extend(
            [&settings.tenant_id, &settings.client_id]
                .into_iter()
                .flatten()
                .cloned(),
        );
        if let Some(name) = settings
            .subscription_id
            .as_ref()
            .filter(|given| given.id().is_none())
        {
            self.hide_name(name.as_str());
        }
    }

    pub(crate) fn lines(&self, text: &str) -> String {
        let mut text = self.home.as_ref().map_or_else(
            || text.to_owned(),
            |home| text.replace(home.trim_end_matches(['/', '\\']), "~"),
        );
        for name in &self.names {
            text = replace_word(&text, name, NAME);
        }
        for id in self.ids.iter().map(Id::as_str) {
            text = replace_word(
                &text,
                id,
                &format!("{}...", &id[..ID_START.min(id.len() / 2)]),
            );
        }
        without_home_names(&without_quotations(&shorten_guids(&text)))
            .split_inclusive(is_separator)
            .map(without_personal_word)
            .collect()
    }
}

fn replace_word(text: &str, word: &str, with: &str) -> String {
    let is_edge = |c: Option<char>| !c.is_some_and(char::is_alphanumeric);
    let (mut result, mut copied) = (String::new(), 0);
    for (start, _) in text.to_ascii_lowercase().match_indices(word) {
        let end = start + word.len();
        if is_edge(text[..start].chars().next_back())
            && is_edge(text[end..].chars().next())
            && !is_part_of_source_name(text, start, word)
        {
            result.extend([&text[copied..start], with]);
            copied = end;
        }
    }
    result + &text[copied..]
}

/// A user called `azure` must not turn `azure-cli` into `<name>-cli`.
fn is_part_of_source_name(text: &str, start: usize, word: &str) -> bool {
    source::names().into_iter().any(|source| {
        let from = source.find(word).and_then(|at| start.checked_sub(at));
        source != word
            && from
                .and_then(|from| text.get(from..))
                .is_some_and(|rest| rest.starts_with(source))
    })
}

fn shorten_guids(text: &str) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        if rest.get(..GUID_LENGTH).is_some_and(is_guid) {
            result.extend([&rest[..ID_START], "..."]);
            rest = &rest[GUID_LENGTH..];
        } else {
            result.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    result
}

/// Entra and `az` put the names of people, organisations and repositories in single quotes.
fn without_quotations(text: &str) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some((before, quoted)) = rest.split_once(" '") {
        let (inside, after) =
            closing_quote(quoted).map_or((quoted, ""), |at| (&quoted[..at], &quoted[at + 1..]));
        let is_harmless =
            inside.starts_with("az ") || (inside.ends_with("...") && inside.len() <= ID_START + 3);
        result.extend([before, " '", if is_harmless { inside } else { NAME }, "'"]);
        rest = after;
    }
    result + rest
}

/// A name may hold apostrophes, so this is the last `'` that no letter follows before another
/// quotation opens.
fn closing_quote(quoted: &str) -> Option<usize> {
    let mut ends = (quoted.match_indices('\'').map(|(at, _)| at))
        .filter(|at| !quoted[at + 1..].starts_with(char::is_alphanumeric));
    let first = ends.next()?;
    let next_opening = quoted[first..]
        .find(" '")
        .map_or(quoted.len(), |at| first + at);
    ends.take_while(|at| *at < next_opening)
        .last()
        .or(Some(first))
}

/// A home folder's name may hold spaces, so it runs to the next slash or the end of the clause.
fn without_home_names(text: &str) -> String {
    let plain = text.to_ascii_lowercase().replace('\\', "/");
    let (mut result, mut copied) = (String::new(), 0);
    let name_after = |from: usize| {
        let starts = ["/home/", "/users/"]
            .map(|homes| plain[from..].find(homes).map(|at| from + at + homes.len()));
        starts.into_iter().flatten().min()
    };
    while let Some(after_homes) = name_after(copied) {
        // A path that was escaped has its backslashes twice.
        let name = plain[after_homes..].trim_start_matches('/');
        let start = plain.len() - name.len();
        result.extend([&text[copied..start], NAME]);
        copied = start
            + name
                .find(['/', ':', ';', ',', '"', '`', '\n'])
                .unwrap_or(name.len());
    }
    result + &text[copied..]
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || "()'\",;`".contains(c)
}

/// A sign-in name, a tenant's domain, an ARM path, or a path in some other home than ours.
fn without_personal_word(word: &str) -> String {
    let (body, separator) = word.split_at(word.trim_end_matches(is_separator).len());
    let lower = body.to_lowercase().replace('\\', "/");
    if lower.contains('@')
        || lower.contains(".onmicrosoft.")
        || lower.starts_with("/subscriptions/")
    {
        return format!("{NAME}{separator}");
    }
    if lower.contains("/home/") || lower.contains("/users/") {
        return format!(
            ".../{}{separator}",
            body.rsplit(['/', '\\'])
                .next()
                .filter(|file| file.contains('.'))
                .unwrap_or(NAME)
        );
    }
    word.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_paths_and_ids_go_and_the_rest_stays() {
        let redactor = Redactor::new(
            &[
                ("HOME", "/home/dev"),
                ("USERPROFILE", "/home/dev"),
                ("USER", "dev"),
            ]
            .into_iter()
            .collect(),
        );
        for (text, safe) in [
            (
                "cannot read /home/dev/.azure/config: denied",
                "cannot read ~/.azure/config: denied",
            ),
            (
                "see /srv/Dev/x and the device",
                "see /srv/<name>/x and the device",
            ),
            (r"in C:\Users\other\ca.pem (here)", "in .../ca.pem (here)"),
            (
                "for a@b.example in tenant 0123ABCD-0000-0000-0000-00000000000a.",
                "for <name> in tenant 0123....",
            ),
            (
                "app '01234567-0000-0000-0000-00000000000a' in 'Some Org'. Run 'az login'",
                "app '0123...' in '<name>'. Run 'az login'",
            ),
            (
                "the secret's value, not the host's é",
                "the secret's value, not the host's é",
            ),
        ] {
            assert_eq!(redactor.lines(text), safe);
        }
    }
}
