//! The program's error: a typed reason for code to act on, and a cause and a fix for people to read.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::one_line;

const TEXT_LIMIT: usize = 1000;

/// The `error` field of a refusal.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Code {
    InvalidRequest,
    NotAdmitted,
    NotAllowed,
    NoCredential,
    SourceFailed,
    Timeout,
    WrongIdentity,
}

/// What went wrong, for the cases that code treats differently and `Code` does not tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    /// The host has several managed identities, and the request must pick one.
    NeedsSelector,
    /// `exec` or `env` removed variables that the source needs.
    VariablesRemoved,
    /// A wrong clock on this machine would explain the failure.
    ClockSuspect,
    /// A file or a name look-up has stopped answering.
    Stalled,
    /// A setting, or a file that it names, is wrong. A command then exits with 2.
    WrongSetting,
    /// An `exec` holds the standard port, and no daemon is running.
    NoDaemon,
    /// A file is empty, as it is for a moment while its program rewrites it.
    HalfWritten,
    /// IMDS is being updated, which takes longer than a request may.
    HostUpdating,
    /// The broker has no identity, and a sign-in to the user's own `az` would not give it one.
    OtherAzFolder,
    /// Entra does not know the client secret.
    WrongSecret,
    /// This machine failed us, and no upstream did.
    System,
    /// The broker and its caller are two versions of azbroker.
    OtherVersion,
    Other,
}

/// Whether asking again can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Retry {
    No,
    /// The failure is transient. Ask again, but no sooner than this.
    After(Duration),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub code: Code,
    pub reason: Reason,
    pub retry: Retry,
    /// What we were doing, such as the name of the source that failed. The outermost comes last.
    context: Vec<SafeLine>,
    cause: SafeLine,
    /// The parts of the cause, each with its name.
    details: Box<[(SafeLine, SafeLine)]>,
    fix: SafeLine,
}

/// Text that is safe in a terminal, a log and a reply, wherever it came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String")]
struct SafeLine(Box<str>);

impl<T: AsRef<str>> From<T> for SafeLine {
    fn from(text: T) -> Self {
        // Azure's SDKs read a 403 with this word as "no managed identity here", and drop our text.
        let line = one_line(text.as_ref(), TEXT_LIMIT)
            .replace("unreachable", "out of reach")
            .replace("Unreachable", "out of reach");
        Self(line.into())
    }
}

impl Failure {
    pub(crate) fn new(code: Code, cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self {
            code,
            reason: Reason::Other,
            retry: Retry::No,
            context: Vec::new(),
            cause: cause.into(),
            details: Box::default(),
            fix: fix.into(),
        }
    }

    /// A source, or the service behind it, failed or is set up wrongly.
    pub(crate) fn upstream(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self::new(Code::SourceFailed, cause, fix)
    }

    /// The caller asked for something that makes no sense.
    pub(crate) fn usage(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self::new(Code::InvalidRequest, cause, fix)
    }

    /// The operating system refused a file, a socket or a process.
    pub(crate) fn system(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self::upstream(cause, fix).because(Reason::System)
    }

    pub(crate) fn because(self, reason: Reason) -> Self {
        Self { reason, ..self }
    }

    pub(crate) fn fixed_by(self, fix: impl AsRef<str>) -> Self {
        Self {
            fix: fix.into(),
            ..self
        }
    }

    pub(crate) fn with_details<'a>(self, details: impl Iterator<Item = (&'a str, String)>) -> Self {
        Self {
            details: details
                .map(|(name, text)| (name.into(), text.into()))
                .collect(),
            ..self
        }
    }

    pub(crate) fn details(&self) -> impl Iterator<Item = (&str, &str)> {
        self.details.iter().map(|(name, text)| (&*name.0, &*text.0))
    }

    /// The cause without its details.
    pub(crate) fn headline(&self) -> String {
        Self {
            details: Box::default(),
            ..self.clone()
        }
        .cause()
    }

    pub(crate) fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Marks a failure that may be gone on the next try.
    pub(crate) fn transient(self) -> Self {
        self.retry(Retry::After(Duration::ZERO))
    }

    /// Adds what we were doing, which is shown before the cause.
    pub(crate) fn within(mut self, context: impl fmt::Display) -> Self {
        let context = SafeLine::from(context.to_string());
        // An outer broker may have named the same source already.
        if self.context.last().is_none_or(|last| last.0 != context.0) {
            self.context.push(context);
        }
        self
    }

    pub(crate) fn cause(&self) -> String {
        self.to_string()
    }

    pub(crate) fn cause_without_outer_context(&self) -> String {
        let mut inner = self.clone();
        inner.context.pop();
        inner.cause()
    }

    pub(crate) fn fix(&self) -> &str {
        &self.fix.0
    }

    /// The cause and the fix, for a log line.
    pub(crate) fn with_fix(&self) -> String {
        let cause = self.cause();
        format!("{}. Fix: {}.", cause.trim_end_matches('.'), self.fix())
    }

    /// The one line that a client shows.
    pub(crate) fn message(&self) -> String {
        format!("azbroker: {}", self.with_fix())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for context in self.context.iter().rev() {
            write!(f, "{}: ", context.0)?;
        }
        f.write_str(&self.cause.0)?;
        let details = Vec::from_iter(self.details().map(|(name, text)| format!("{name}: {text}")));
        if details.is_empty() {
            Ok(())
        } else {
            write!(f, " ({})", one_line(&details.join("; "), TEXT_LIMIT))
        }
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_line_that_no_sdk_mistakes_for_an_absent_endpoint() {
        let failure = Failure::upstream("network is unreachable\r\n\u{1b}[2Jnext", "wait");
        assert_eq!(
            failure.message(),
            "azbroker: network is out of reach [2Jnext. Fix: wait."
        );
    }

    #[test]
    fn a_failure_from_another_process_keeps_its_reason_and_is_made_safe() {
        let sent = Failure::upstream("CAUSE", "wait")
            .because(Reason::Stalled)
            .within("az");
        let json = serde_json::to_string(&sent).unwrap();
        let read = |json: String| serde_json::from_str::<Failure>(&json).unwrap();
        let received = read(json.replace("CAUSE", r"two\nlines"));
        assert_eq!(received.reason, Reason::Stalled);
        assert_eq!(received.cause(), "az: two lines");
    }
}
