use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Code, Failure};

/// A profile's name is safe as a folder's name on any system, as a bare TOML key and as a word in a shell.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ProfileName(String);

impl ProfileName {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        // Upper case is refused because two names must not share a folder where case is ignored.
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        if text.len() <= 64
            && text.starts_with(is_plain)
            && text.chars().all(|c| is_plain(c) || c == '-' || c == '_')
        {
            Ok(Self(text.into()))
        } else {
            Err("not a profile's name: write up to 64 lower-case letters, digits, - and _, starting with a letter or digit".into())
        }
    }

    pub(crate) fn as_str(&self) -> &str {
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

/// A profile as a URL names it. A shell adds a pin, so that it is refused if the profile becomes someone else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProfileRef {
    pub name: ProfileName,
    pub pin: Option<u32>,
}

impl ProfileRef {
    /// The pin of a shell whose `env -p` has failed. No profile has it.
    pub(crate) const SHUT_OUT: u32 = 0;

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let pinned = text
            .split_once('.')
            .and_then(|(name, pin)| Some((name, Some(u32::from_str_radix(pin, 16).ok()?))));
        let (name, pin) = pinned.unwrap_or((text, None));
        Ok(Self {
            name: ProfileName::parse(name)?,
            pin,
        })
    }

    pub(crate) fn shut_out() -> Failure {
        Failure::new(
            Code::WrongIdentity,
            "the last `azbroker env -p` failed, so this shell has no identity",
            "evaluate it again once it works, or evaluate `azbroker env --unset`",
        )
    }

    /// `now` is the pin of the profile as it stands.
    pub(crate) fn check_pin(&self, now: u32) -> Result<(), Failure> {
        let name = &self.name;
        if self.pin.is_none_or(|pin| pin == now) {
            Ok(())
        } else if self.pin == Some(Self::SHUT_OUT) {
            Err(Self::shut_out())
        } else {
            Err(Failure::new(
                Code::WrongIdentity,
                format!(
                    "the profile {name} is not the account, tenant or client that this shell was set up for"
                ),
                format!("evaluate `azbroker env -p {name}` again, with no flag that changes those"),
            ))
        }
    }
}

impl From<&ProfileName> for ProfileRef {
    fn from(name: &ProfileName) -> Self {
        Self {
            name: name.clone(),
            pin: None,
        }
    }
}

impl fmt::Display for ProfileRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)?;
        self.pin.map_or(Ok(()), |pin| write!(f, ".{pin:x}"))
    }
}
