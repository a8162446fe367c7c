//! Our changes to the user's files, which must leave the rest as it was.

use std::collections::BTreeMap;
use std::path::Path;

use toml_edit::{DocumentMut, Item};

use crate::config::{SettingsFile, setting};
use crate::model::ProfileName;
use crate::setup::git::without_our_entries;

/// The first byte picks the change. The rest is the settings file, or git's.
pub fn edits(data: &[u8]) {
    match data {
        [b'g', config @ ..] => git_config(config),
        [change, text @ ..] if let Ok(text) = str::from_utf8(text) => settings_file(*change, text),
        _ => {}
    }
}

fn git_config(before: &[u8]) {
    let after = without_our_entries(before);
    let lines = |text| Vec::from_iter(<[u8]>::split_inclusive(text, |byte| *byte == b'\n'));
    let mut left = lines(before).into_iter();
    for line in lines(&after) {
        assert!(left.any(|old| old == line), "a line was changed or moved");
    }
    if !String::from_utf8_lossy(before).contains(":443") {
        assert_eq!(after, before);
    }
}

/// The result must read as the same change of a plain list of settings does.
fn settings_file(change: u8, before: &str) {
    const TEXT: &str = "a\"\n#";
    let [old, new] = ["p", "q"].map(|name| ProfileName::parse(name).unwrap());
    let Some(mut expected) = settings_in(before) else {
        return;
    };
    let is_in =
        |profile: &str, path: &[String]| path.len() > 2 && path[..2] == ["profiles", profile];
    let account_of = |profile: &str| Vec::from(["profiles", profile, "account"].map(String::from));
    let edited = SettingsFile::edited(Path::new("config.toml"), before, |file| {
        if !file.has_profile(&old) || file.has_profile(&new) {
            return Ok(());
        }
        match change % 5 {
            0 | 1 => {
                let name = if change.is_multiple_of(2) { &old } else { &new };
                file.set(name, &setting::account, TEXT);
                expected.retain(|path, _| !path.starts_with(&account_of(name.as_str())));
                expected.insert(account_of(name.as_str()), Some(TEXT.into()));
            }
            2 => {
                file.unset(&old, setting::account.name);
                expected.retain(|path, _| !path.starts_with(&account_of("p")));
            }
            3 => {
                file.rename(&old, &new);
                for (mut path, value) in
                    Vec::from_iter(expected.extract_if(.., |path, _| is_in("p", path)))
                {
                    path[1] = "q".into();
                    expected.insert(path, value);
                }
            }
            _ => {
                file.remove(&old);
                expected.retain(|path, _| !is_in("p", path));
            }
        }
        Ok(())
    });
    if let Ok((after, ())) = edited {
        assert_eq!(settings_in(&after), Some(expected), "{after}");
    }
}

/// The path of each value, and the value if it is text. TOML lets a line end in a string take either form.
type Listed = BTreeMap<Vec<String>, Option<String>>;

fn settings_in(text: &str) -> Option<Listed> {
    fn list(path: Vec<String>, item: &Item) -> Listed {
        let Some(table) = item.as_table_like() else {
            return [(path, item.as_str().map(|it| it.replace("\r\n", "\n")))].into();
        };
        let inner = |(key, item): (&str, _)| list([path.clone(), vec![key.into()]].concat(), item);
        table.iter().flat_map(inner).collect()
    }
    Some(list(
        Vec::new(),
        text.parse::<DocumentMut>().ok()?.as_item(),
    ))
}
