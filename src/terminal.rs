//! Colour and wrapping for a person at a terminal. A pipe or a file gets the text as it is.

use std::io::{self, IsTerminal};

use anstyle::{AnsiColor, Style};
use terminal_size::{Height, Width, terminal_size_of};

use crate::env::Env;
use crate::vars;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const HEADING: Style = AnsiColor::Green.on_default().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const ADVICE: Style = AnsiColor::Cyan.on_default().bold();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

/// Text that would have less room than this beside its label continues further left.
const NARROWEST_TEXT: usize = 36;

#[derive(Clone, Copy, Default)]
pub(crate) struct Screen {
    pub is_terminal: bool,
    columns: Option<usize>,
    has_colour: bool,
}

impl Screen {
    pub(crate) fn of_stdout(env: &Env) -> Self {
        Self::new(
            io::stdout().is_terminal(),
            terminal_size_of(io::stdout()),
            env,
        )
    }

    pub(crate) fn of_stderr(env: &Env) -> Self {
        Self::new(
            io::stderr().is_terminal(),
            terminal_size_of(io::stderr()),
            env,
        )
    }

    fn new(is_terminal: bool, size: Option<(Width, Height)>, env: &Env) -> Self {
        let is_wanted =
            env.os(vars::NO_COLOR).is_none() && env.text(vars::TERM).as_deref() != Some("dumb");
        Self {
            is_terminal,
            columns: size.map(|(Width(columns), _)| columns.into()),
            has_colour: is_terminal
                && is_wanted
                && anstyle_query::windows::enable_ansi_colors() != Some(false),
        }
    }

    pub(crate) fn paint(self, style: Style, text: &str) -> String {
        if self.has_colour && !text.is_empty() {
            format!("{style}{text}{style:#}")
        } else {
            text.into()
        }
    }

    /// Whether a line of that many characters needs no wrapping.
    pub(crate) fn fits(self, length: usize) -> bool {
        self.columns.is_none_or(|columns| length <= columns)
    }

    /// `label`, and then `text` wrapped between words beside it. The result ends in a line end.
    pub(crate) fn paragraph(self, label: &[(Style, &str)], text: &str) -> String {
        let mut lines =
            String::from_iter(label.iter().map(|(style, part)| self.paint(*style, part)));
        let mut column: usize = label.iter().map(|(_, part)| part.chars().count()).sum();
        let indent = if self.fits(column + NARROWEST_TEXT) {
            column
        } else {
            4
        };
        for (index, word) in words(text).enumerate() {
            let length = word.chars().count();
            if index > 0 && self.fits(column + 1 + length) {
                lines.push(' ');
                column += 1;
            } else if index > 0 {
                lines += &format!("\n{:indent$}", "");
                column = indent;
            }
            lines += word;
            column += length;
        }
        lines + "\n"
    }
}

/// A command in backticks counts as one word, so that it can still be pasted.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let (mut in_command, has_pairs) = (false, text.matches('`').count().is_multiple_of(2));
    text.split(move |c| {
        in_command ^= c == '`' && has_pairs;
        c == ' ' && !in_command
    })
}
