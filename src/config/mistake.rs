//! What is wrong with a setting, and where it was given.

use std::fmt;

use crate::model::{Failure, Reason, one_line};

const MOST_LISTED: usize = 50;

#[derive(Clone, Debug)]
pub(crate) struct Mistake {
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

impl From<Mistake> for Failure {
    fn from(mistake: Mistake) -> Self {
        Self::usage(mistake.to_string(), "correct that setting").because(Reason::WrongSetting)
    }
}

/// Fails with the first of `mistakes`, and a count of the rest.
pub(super) fn first_of(mut mistakes: Vec<Mistake>) -> Result<(), Vec<Mistake>> {
    if mistakes.is_empty() {
        return Ok(());
    }
    if mistakes.len() > MOST_LISTED {
        let rest = mistakes.drain(MOST_LISTED..).count();
        mistakes.push(Mistake {
            origin: "the settings".into(),
            problem: format!("{rest} more mistakes are not listed"),
        });
    }
    Err(mistakes)
}
