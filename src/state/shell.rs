//! Commands for the user to paste. Names from input stay single words in them.

use std::path::Path;

pub fn scrub_command(path: &Path) -> Option<String> {
    let path = path.to_str().filter(|path| *path != "-")?;
    let not_a_flag = if path.starts_with('-') { "./" } else { "" };
    let word = quote(&format!("{not_a_flag}{path}"))?;
    Some(format!("azbroker state scrub --write {word}"))
}

pub fn cancel_command(stack: &str) -> Option<String> {
    Some(format!("pulumi cancel --stack {}", quote(stack)?))
}

/// A name from input, which must not move the cursor or start a line of its own. Nor may it pass
/// for a CI runner's logging command, which `##[` and `##vso[` start anywhere in a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if is_unprintable(c) || (c == '#' && shown.ends_with('#')) {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Whether a terminal would act on this character, or reorder the text around it.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61C}' | '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Quotes for PowerShell on Windows, and elsewhere for sh and fish alike.
/// A word that cannot be shown as it is gets no command at all.
fn quote(word: &str) -> Option<String> {
    if printable(word) != word {
        return None;
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return Some(word.to_owned());
    }
    let mut quoted = String::from("'");
    for c in word.chars() {
        match c {
            // PowerShell ends a string at typographic quotes too.
            '\'' | '\u{2018}'..='\u{201B}' if cfg!(windows) => quoted.extend([c, c]),
            // fish reads a backslash inside single quotes, so it goes outside them as well.
            '\'' | '\\' if !cfg!(windows) => quoted.extend(['\'', '\\', c, '\'']),
            _ => quoted.push(c),
        }
    }
    quoted.push('\'');
    Some(quoted)
}
