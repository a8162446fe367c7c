//! Results on stdout, and how a command ends. A closed pipe is never a panic.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::config::Mistake;
use crate::log;
use crate::model::{Failure, Reason};

pub(crate) const FAILED: u8 = 1;
pub(crate) const WRONG_INPUT: u8 = 2;

pub(crate) struct Exit {
    code: ExitCode,
    last_words: LastWords,
}

enum LastWords {
    Nothing,
    Failure(Box<Failure>),
    /// Text that is printed as it is, before any log has been set up.
    Text(String),
}

impl Exit {
    pub(crate) fn with_text(code: u8, text: String) -> Self {
        Self {
            code: code.into(),
            last_words: LastWords::Text(text),
        }
    }

    /// For a command that has said all that there is to say.
    pub(crate) fn quietly(code: ExitCode) -> Self {
        Self {
            code,
            last_words: LastWords::Nothing,
        }
    }

    pub(crate) fn wrong_input(failure: Failure) -> Self {
        Self::from(failure).with_code(WRONG_INPUT)
    }

    pub(crate) fn with_code(self, code: u8) -> Self {
        Self {
            code: code.into(),
            ..self
        }
    }

    pub(crate) fn report(self) -> ExitCode {
        match &self.last_words {
            LastWords::Nothing => {}
            LastWords::Failure(failure) => log::failure(failure),
            LastWords::Text(text) => log::line(text),
        }
        log::finish();
        self.code
    }
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        let code = if failure.reason == Reason::WrongSetting {
            WRONG_INPUT
        } else {
            FAILED
        };
        Self {
            code: code.into(),
            last_words: LastWords::Failure(Box::new(failure)),
        }
    }
}

impl From<Vec<Mistake>> for Exit {
    fn from(mistakes: Vec<Mistake>) -> Self {
        let lines = mistakes
            .iter()
            .map(|mistake| log::error_text(&mistake.to_string()));
        Self::with_text(WRONG_INPUT, String::from_iter(lines).trim_end().into())
    }
}

pub(crate) fn text_of(mistakes: &[Mistake]) -> String {
    Vec::from_iter(
        mistakes
            .iter()
            .map(|mistake| format!("azbroker: error: {mistake}")),
    )
    .join("\n")
}

pub(crate) fn print(result: impl AsRef<[u8]>) -> Result<(), Exit> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(result.as_ref())
        .and_then(|()| stdout.flush())
    {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            Err(Exit::quietly(FAILED.into()))
        }
        Err(error) => Err(Failure::system(
            format!("cannot write the result: {error}"),
            "check where stdout leads",
        )
        .into()),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<(), Exit> {
    print(serde_json::to_string_pretty(value).expect("the keys are text") + "\n")
}
