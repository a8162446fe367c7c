//! Results on stdout, all else on stderr. A closed pipe is never a panic.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use super::log;
use crate::config::Mistake;
use crate::token::Failure;

pub const FAILED: u8 = 1;
pub const WRONG_INPUT: u8 = 2;

/// How a command ends, and what it says last.
pub struct Exit {
    code: ExitCode,
    text: String,
}

impl Exit {
    pub fn new(code: u8, text: String) -> Self {
        Self {
            code: code.into(),
            text,
        }
    }

    /// For a command that has said all that there is to say.
    pub fn quietly(code: ExitCode) -> Self {
        Self {
            code,
            text: String::new(),
        }
    }

    pub fn wrong_input(failure: Failure) -> Self {
        Self::from(failure).with_code(WRONG_INPUT)
    }

    pub fn with_code(self, code: u8) -> Self {
        Self::new(code, self.text)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn report(self) -> ExitCode {
        if !self.text.is_empty() {
            log::last_words(&self.text);
        }
        log::finish();
        self.code
    }
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        Self::new(
            FAILED,
            format!(
                "azbroker: error: {}\nazbroker: fix: {}",
                failure.cause(),
                failure.fix()
            ),
        )
    }
}

impl From<crate::client::Error> for Exit {
    fn from(error: crate::client::Error) -> Self {
        Failure::from(error).into()
    }
}

impl From<Vec<Mistake>> for Exit {
    fn from(mistakes: Vec<Mistake>) -> Self {
        let lines: Vec<String> = mistakes
            .iter()
            .map(|mistake| format!("azbroker: error: {mistake}"))
            .collect();
        Self::new(WRONG_INPUT, lines.join("\n"))
    }
}

pub fn print(result: impl AsRef<[u8]>) -> Result<(), Exit> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(result.as_ref())
        .and_then(|()| stdout.flush())
    {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            Err(Exit::quietly(FAILED.into()))
        }
        Err(error) => Err(Failure::source(
            format!("cannot write the result: {error}"),
            "check where stdout leads",
        )
        .into()),
    }
}

pub fn tell(news: impl Display) {
    drop(io::stderr().write_all(format!("azbroker: {news}\n").as_bytes()));
}

/// Runs `work`. After each second on a terminal, says what it waits for if that is news.
pub async fn showing_wait<T>(waiting_for: impl Fn() -> String, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    let mut told = None;
    loop {
        if let Ok(outcome) = tokio::time::timeout(Duration::from_secs(1), &mut work).await {
            return outcome;
        }
        let now = Some(waiting_for()).filter(|_| io::stderr().is_terminal());
        if let Some(what) = now.as_ref().filter(|_| now != told) {
            tell(format_args!("waiting for {what}..."));
        }
        told = now;
    }
}
