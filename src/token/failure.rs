/// The `error` field of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    SourceFailed,
}

/// Why there is no token, and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub code: Code,
    pub cause: String,
    pub fix: String,
}

impl Failure {
    pub fn new(code: Code, cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self {
            code,
            cause: cause.as_ref().into(),
            fix: fix.as_ref().into(),
        }
    }

    pub fn source(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self::new(Code::SourceFailed, cause, fix)
    }
}
