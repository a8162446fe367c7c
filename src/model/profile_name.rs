use std::fmt;

use serde::{Deserialize, Serialize};

/// It is safe as a folder's name on any system, as a bare TOML key and as a word in a shell.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ProfileName(String);

impl ProfileName {
    pub fn parse(text: &str) -> Result<Self, String> {
        // Upper case is refused because two names must not share a folder where case is ignored.
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        match text.len() <= 64 && text.starts_with(is_plain) && text.chars().all(|c| is_plain(c) || c == '-' || c == '_') {
            true => Ok(Self(text.into())),
            false => Err("not a profile's name: write up to 64 lower-case letters, digits, - and _, starting with a letter or digit".into()),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ProfileName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl fmt::Display for ProfileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
