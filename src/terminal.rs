//! Colour and wrapping for a person at a terminal. A pipe or a file gets the text as it is.

use std::io::{self, IsTerminal};

use anstyle::{AnsiColor, Style};
use terminal_size::{Height, Width, terminal_size_of};
use textwrap::core::{Word, display_width};
use textwrap::{Options, WordSeparator, WordSplitter};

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

    pub(crate) fn at_least(self, columns: usize) -> Self {
        let columns = self.columns.map(|actual| actual.max(columns));
        Self { columns, ..self }
    }

    /// Whether a line of that many columns needs no wrapping.
    pub(crate) fn fits(self, length: usize) -> bool {
        self.columns.is_none_or(|columns| length <= columns)
    }

    /// `label`, and then `text` wrapped between words beside it. The result ends in a line end.
    pub(crate) fn paragraph(self, label: &[(Style, &str)], text: &str) -> String {
        let label = String::from_iter(label.iter().map(|(style, part)| self.paint(*style, part)));
        let Some(columns) = self.columns else {
            return format!("{label}{text}\n");
        };
        let beside = display_width(&label);
        let indent = " ".repeat(if self.fits(beside + NARROWEST_TEXT) {
            beside
        } else {
            4
        });
        let options = Options::new(columns)
            .initial_indent(&label)
            .subsequent_indent(&indent)
            .word_separator(WordSeparator::Custom(words))
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        textwrap::fill(text, options) + "\n"
    }
}

/// A command in backticks counts as one word, so that it can still be pasted.
fn words(text: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let (mut in_command, has_pairs) = (false, text.matches('`').count().is_multiple_of(2));
    let ends_word = move |c| {
        in_command ^= c == '`' && has_pairs;
        c == ' ' && !in_command
    };
    Box::new(text.split_inclusive(ends_word).map(Word::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapped(columns: usize, text: &str) -> String {
        let screen = Screen {
            is_terminal: true,
            columns: Some(columns),
            has_colour: true,
        };
        let lines = screen.paragraph(&[(BOLD, "fix:"), (PLAIN, " ")], text);
        lines.replace(&screen.paint(BOLD, "fix:"), "fix:")
    }

    #[test]
    fn a_wide_character_takes_two_columns_and_a_colour_none() {
        assert_eq!(
            wrapped(14, "本番 環境 本番 環境"),
            "fix: 本番 環境\n    本番 環境\n"
        );
    }

    #[test]
    fn a_command_and_a_long_name_stay_whole() {
        assert_eq!(
            wrapped(12, "run `az login --tenant t` on long-host-name"),
            "fix: run\n    `az login --tenant t`\n    on\n    long-host-name\n"
        );
    }
}
