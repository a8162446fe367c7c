//! The status, as one screen for a person.

use std::time::SystemTime;

use anstyle::Style;

use super::{Problem, Profile, Status, Who};
use crate::config::SettingsFile;
use crate::profile::fix_for_stranded;
use crate::terminal::{ADVICE, BAD, BOLD, FAINT, GOOD, HEADING, PLAIN, Screen, WARNING};

/// A longer label would leave its text too little room.
const WIDEST_LABEL: usize = 24;

/// One line of a section.
struct Row {
    label: String,
    mark: (Style, &'static str),
    text: String,
    fix: Option<String>,
}

const WORKS: (Style, &str) = (GOOD, "  ✓ ");
const FAILS: (Style, &str) = (BAD, "  ✗ ");
const DOUBT: (Style, &str) = (WARNING, "  ! ");
const IDLE: (Style, &str) = (FAINT, "  - ");

pub(super) fn of(status: &Status, file: &SettingsFile, screen: Screen) -> String {
    let daemon = status
        .daemon
        .as_ref()
        .map(|it| Row::of(it.url.clone(), &it.who));
    let runs = status.runs.iter().map(|run| {
        let program = run.program.as_deref().unwrap_or("?");
        let mut row = Row::of(format!("{program} {}", run.pid), &run.who);
        row.text += &format!(", started {}", ago(run.started));
        row
    });
    let stranded = status.stranded.iter().map(|name| Row {
        label: name.to_string(),
        mark: DOUBT,
        text: "a sign-in that no profile in this settings file uses".into(),
        fix: Some(fix_for_stranded(name, file)),
    });
    let profiles = status.profiles.iter().map(Row::of_profile).chain(stranded);
    let sections = [
        (
            "This shell",
            vec![Row::of(String::new(), &status.shell)],
            "",
        ),
        (
            "Daemon",
            Vec::from_iter(daemon),
            "not running; `azbroker service install` starts it at login",
        ),
        ("Runs", runs.collect(), "none"),
        (
            "Profiles",
            profiles.collect(),
            "none; `azbroker login NAME` adds one",
        ),
    ];
    let section = |(heading, rows, if_empty): (&str, Vec<Row>, &str)| {
        let heading = screen.paint(HEADING, heading);
        if rows.is_empty() {
            return format!("{heading}\n{}", screen.paragraph(&[IDLE], if_empty));
        }
        let lengths = rows.iter().map(|row| row.label.chars().count());
        let width = lengths.filter(|length| *length <= WIDEST_LABEL).max();
        let lines = rows.iter().map(|row| row.lines(width.unwrap_or(0), screen));
        format!("{heading}\n{}", String::from_iter(lines))
    };
    sections.map(section).join("\n")
}

impl Row {
    fn of(label: String, who: &Who) -> Self {
        let Some(account) = &who.identity else {
            return Self::failed(label, "", who.problem.as_ref());
        };
        let lead = account.workplace().map(|place| place + ": ");
        Self::plain(label, WORKS, lead.unwrap_or_default() + &account.who())
    }

    fn of_profile(
        Profile {
            summary,
            last_result,
        }: &Profile,
    ) -> Self {
        let label = summary.name.clone();
        match (&summary.problem, summary.signed_in, last_result) {
            (Some(problem), _, _) => Self::plain(label, FAILS, problem.clone()),
            (_, Some(false), _) => Self {
                fix: (summary.login_command.as_ref()).map(|login| format!("run `{login}`")),
                ..Self::plain(label, IDLE, "signed out".into())
            },
            (_, _, Some(last)) if last.problem.is_some() => {
                let lead = format!("failed {}: ", ago(last.time));
                Self::failed(label, &lead, last.problem.as_ref())
            }
            (_, _, Some(last)) => {
                Self::plain(label, WORKS, format!("got a token {}", ago(last.time)))
            }
            (_, Some(true), None) => {
                Self::plain(label, WORKS, "signed in, and not used yet".into())
            }
            (_, None, None) => Self::plain(label, IDLE, "not used yet".into()),
        }
    }

    fn failed(label: String, lead: &str, problem: Option<&Problem>) -> Self {
        let cause = problem.map_or("", |problem| &problem.cause);
        Self {
            fix: problem.map(|problem| problem.fix.clone()),
            ..Self::plain(label, FAILS, format!("{lead}{cause}"))
        }
    }

    fn plain(label: String, mark: (Style, &'static str), text: String) -> Self {
        Self {
            label,
            mark,
            text,
            fix: None,
        }
    }

    fn lines(&self, width: usize, screen: Screen) -> String {
        let pad = |label: &str| match (label, width) {
            ("", 0) => String::new(),
            _ => format!("{label:width$}  "),
        };
        let mut lines = screen.paragraph(&[self.mark, (BOLD, &pad(&self.label))], &self.text);
        if let Some(fix) = &self.fix {
            let label = [
                (PLAIN, "    "),
                (PLAIN, &pad("")),
                (ADVICE, "fix:"),
                (PLAIN, " "),
            ];
            lines += &screen.paragraph(&label, fix);
        }
        lines
    }
}

fn ago(time: SystemTime) -> String {
    match time.elapsed().unwrap_or_default().as_secs() / 60 {
        0 => "just now".into(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} hours ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
