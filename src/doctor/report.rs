//! What `doctor` found. The serialized names are the contract of `--json`.

use std::fmt;

use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub version: &'static str,
    /// A token can be had, and no check is a problem.
    pub ok: bool,
    pub summary: Summary,
    /// Runs use a running broker, and none of `sources`.
    #[serde(skip)]
    pub broker_decides: bool,
    pub sources: Vec<Row>,
    pub checks: Vec<Check>,
}

/// Where tokens come from, or the true cause of there being none.
#[derive(Serialize)]
pub struct Summary {
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Serialize)]
pub struct Row {
    pub source: &'static str,
    pub verdict: Standing,
    pub time_ms: u64,
    pub reason: String,
    pub fix: Option<String>,
    /// The source is broken only because `exec` or `env` removed its variables.
    #[serde(skip)]
    pub lost_variables: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    Chosen,
    Ready,
    Absent,
    Broken,
}

#[derive(Serialize)]
pub struct Check {
    pub check: &'static str,
    pub level: Level,
    pub message: String,
    pub fix: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// It would spoil a run under the broker.
    Problem,
    Note,
}

impl Check {
    pub fn new(
        check: &'static str,
        level: Level,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            check,
            level,
            message: message.into(),
            fix: fix.into(),
        }
    }
}

impl Report {
    /// Every text that may hold something of the user's.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let summary = [&mut self.summary.message]
            .into_iter()
            .chain(&mut self.summary.fix);
        let rows = self
            .sources
            .iter_mut()
            .flat_map(|row| [&mut row.reason].into_iter().chain(&mut row.fix));
        summary.chain(rows).chain(
            self.checks
                .iter_mut()
                .flat_map(|check| [&mut check.message, &mut check.fix]),
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.summary.fix {
            Some(fix) => writeln!(f, "No token: {}\nFix: {fix}", self.summary.message)?,
            None => writeln!(f, "Signed in: {}", self.summary.message)?,
        }
        writeln!(f, "\nSources (azbroker {})", self.version)?;
        if self.broker_decides {
            writeln!(f, "  Runs in this shell use the broker, and none of these.")?;
        }
        for Row {
            source,
            verdict,
            time_ms,
            reason,
            fix,
            ..
        } in &self.sources
        {
            writeln!(
                f,
                "  {source:<18}  {:<6}  {time_ms:>5} ms  {reason}",
                <&str>::from(*verdict)
            )?;
            fix.iter()
                .try_for_each(|fix| writeln!(f, "{:40}fix: {fix}", ""))?;
        }
        if self.checks.is_empty() {
            return writeln!(f, "\nNothing else would spoil a run.");
        }
        writeln!(f, "\nAlso")?;
        for Check {
            check,
            level,
            message,
            fix,
        } in &self.checks
        {
            let level = if *level == Level::Problem {
                "problem"
            } else {
                "note"
            };
            writeln!(
                f,
                "  {level:<7}  {check:<9}  {message}\n{:22}fix: {fix}",
                ""
            )?;
        }
        Ok(())
    }
}
