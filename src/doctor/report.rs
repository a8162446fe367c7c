//! What `doctor` found. The serialized names are the contract of `--json`.

use serde::Serialize;

use crate::terminal::{ADVICE, BAD, BOLD, FAINT, GOOD, HEADING, PLAIN, Screen, WARNING};

#[derive(Serialize)]
pub(crate) struct Report {
    pub version: &'static str,
    /// A token can be had, and no check is a problem.
    pub ok: bool,
    pub summary: Summary,
    /// Who the user is, or the cause in short.
    #[serde(skip)]
    pub headline: String,
    /// Runs use a running broker, and none of `sources`.
    #[serde(skip)]
    pub broker_decides: bool,
    pub sources: Vec<Row>,
    pub checks: Vec<Check>,
}

/// Where tokens come from, or the true cause of there being none.
#[derive(Serialize)]
pub(crate) struct Summary {
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Row {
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
pub(crate) enum Standing {
    Chosen,
    Ready,
    Absent,
    Broken,
}

#[derive(Serialize)]
pub(crate) struct Check {
    pub check: &'static str,
    pub level: Level,
    pub message: String,
    pub fix: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    /// It would spoil a run under the broker.
    Problem,
    Note,
}

impl Check {
    pub(crate) fn new(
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
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let summary = [&mut self.summary.message, &mut self.headline]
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

impl Report {
    pub(crate) fn text(&self, screen: Screen) -> String {
        let fix = |indent: usize, fix: &str| {
            screen.paragraph(
                &[(PLAIN, &" ".repeat(indent)), (ADVICE, "fix:"), (PLAIN, " ")],
                fix,
            )
        };
        let mut text = match &self.summary.fix {
            Some(fix) => {
                screen.paragraph(&[(BAD, "No token:"), (PLAIN, " ")], &self.headline)
                    + &screen.paragraph(&[(ADVICE, "Fix:"), (PLAIN, " ")], fix)
            }
            None => screen.paragraph(&[(HEADING, "Signed in:"), (PLAIN, " ")], &self.headline),
        };

        text += &format!(
            "\n{} (azbroker {})\n",
            screen.paint(BOLD, "Sources"),
            self.version
        );
        if self.broker_decides {
            text += "  Runs in this shell use the broker, and none of these.\n";
        }
        for row in &self.sources {
            let style = match row.verdict {
                Standing::Chosen => HEADING,
                Standing::Ready => GOOD,
                Standing::Absent => FAINT,
                Standing::Broken => BAD,
            };
            let label = [
                (PLAIN, &*format!("  {:<18}  ", row.source)),
                (style, &format!("{:<6}", <&str>::from(row.verdict))),
                (FAINT, &format!("  {:>5} ms  ", row.time_ms)),
            ];
            text += &screen.paragraph(&label, &row.reason);
            // A source that is merely absent is nothing to mend.
            if let (Standing::Broken, Some(advice)) = (row.verdict, &row.fix) {
                text += &fix(if screen.fits(100) { 40 } else { 22 }, advice);
            }
        }

        if self.checks.is_empty() {
            return text + "\nNothing else would spoil a run.\n";
        }
        text += &format!("\n{}\n", screen.paint(BOLD, "Also"));
        for check in &self.checks {
            let level = match check.level {
                Level::Problem => (BAD, "  problem"),
                Level::Note => (WARNING, "  note   "),
            };
            text += &screen.paragraph(
                &[level, (PLAIN, &format!("  {:<9}  ", check.check))],
                &check.message,
            );
            text += &fix(22, &check.fix);
        }
        text
    }
}
