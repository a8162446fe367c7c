//! All that goes to stderr: the log, notices and progress.

use std::fmt;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use anstyle::Style;
use textwrap::core::display_width;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::{Writer, debug_fn};

use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;

use crate::config::{ALWAYS_LOGGED, LogFormat};
use crate::env::Env;
use crate::model::{Failure, is_unprintable};
use crate::os::spool::Spool;
use crate::terminal::{ADVICE, BAD, BOLD, FAINT, PLAIN, Screen, WARNING};
use crate::vars;

const TARGET: &str = env!("CARGO_CRATE_NAME");

static STDERR: LazyLock<Arc<Spool>> =
    LazyLock::new(|| Spool::new(|lines| drop(io::stderr().write_all(lines))));

static IS_JSON: AtomicBool = AtomicBool::new(false);

static SCREEN: OnceLock<Screen> = OnceLock::new();

const NAME: (Style, &str) = (FAINT, "azbroker: ");

/// How a line of text begins.
#[derive(Clone, Copy)]
pub(crate) enum Prefix {
    /// For lines among another tool's output.
    OurName,
    TimeAndLevel,
}

/// Turns on colour and wrapping, if stderr is a terminal.
pub(crate) fn use_terminal(env: &Env) {
    SCREEN.get_or_init(|| Screen::of_stderr(env));
}

fn screen() -> Screen {
    SCREEN.get().copied().unwrap_or_default()
}

/// Only our own events are logged, because those of a dependency may hold a URL, a header or a body.
pub(crate) fn start(format: LogFormat, prefix: Prefix, env: &Env) {
    let ours = Targets::new()
        .with_target(TARGET, level(env.text(vars::RUST_LOG).as_deref()))
        .with_target(ALWAYS_LOGGED, LevelFilter::INFO);
    IS_JSON.store(format == LogFormat::Json, Relaxed);
    let (base, layer) = (
        tracing_subscriber::registry().with(ours),
        tracing_subscriber::fmt::layer().with_writer(|| Spooled),
    );
    drop(match format {
        LogFormat::Text => tracing::subscriber::set_global_default(
            base.with(
                layer
                    .fmt_fields(debug_fn(message_only))
                    .event_format(prefix),
            ),
        ),
        LogFormat::Json => tracing::subscriber::set_global_default(
            base.with(layer.json().flatten_event(true).with_target(false)),
        ),
    });
}

/// Says why a command failed. A collector of JSON lines would drop plain text.
pub(crate) fn failure(failure: &Failure) {
    if IS_JSON.load(Relaxed) {
        let code: &str = failure.code.into();
        tracing::error!(target: ALWAYS_LOGGED, code, cause = failure.cause(), fix = failure.fix(), "{}", failure.with_fix());
    } else {
        let screen = screen();
        let mut text = if screen.is_terminal {
            error_text(&failure.headline())
        } else {
            error_text(&failure.cause())
        };
        if screen.is_terminal {
            for (name, detail) in failure.details() {
                text += &screen.paragraph(&[(BOLD, &format!("  {name:<20}"))], detail);
            }
        }
        text += &screen.paragraph(&[NAME, (ADVICE, "fix:"), (PLAIN, " ")], failure.fix());
        STDERR.push(text.as_bytes());
    }
}

pub(crate) fn error_text(message: &str) -> String {
    screen().paragraph(&[NAME, (BAD, "error:"), (PLAIN, " ")], message)
}

/// Writes `text` as it is, after the events that came before it.
pub(crate) fn line(text: &str) {
    STDERR.push(format!("{text}\n").as_bytes());
}

/// Says something at once, whatever the log's level.
pub(crate) fn tell(news: impl fmt::Display) {
    drop(io::stderr().write_all(screen().paragraph(&[NAME], &news.to_string()).as_bytes()));
}

/// Whether `tell` would need no more lines than that. A narrow terminal counts as one of 80 columns.
pub(crate) fn fits_lines(news: &str, most: usize) -> bool {
    let screen = screen().at_least(80);
    let text = screen.paragraph(&[NAME], news);
    text.lines().count() <= most && text.lines().all(|line| screen.fits(display_width(line)))
}

/// Runs `work`. After each second on a terminal, says what it waits for if that has changed.
pub(crate) async fn showing_wait<T>(
    waiting_for: impl Fn() -> String,
    work: impl Future<Output = T>,
) -> T {
    let mut work = std::pin::pin!(work);
    let mut told = None;
    loop {
        if let Ok(outcome) = tokio::time::timeout(Duration::from_secs(1), &mut work).await {
            return outcome;
        }
        let now = waiting_for();
        if screen().is_terminal && told.as_ref() != Some(&now) {
            tell(format_args!("waiting for {now}..."));
        }
        told = Some(now);
    }
}

/// An event's message says all that its fields do, so only the JSON log has the fields.
fn message_only(line: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    match field.name() {
        "message" => line.write_str(&format!("{value:?}").replace(is_unprintable, " ")),
        _ => Ok(()),
    }
}

pub(crate) fn finish() {
    STDERR.drain();
}

/// A `RUST_LOG` that is about another program leaves our notices on.
fn level(directives: Option<&str>) -> LevelFilter {
    let Some(targets) = directives.and_then(|text| text.parse::<Targets>().ok()) else {
        return LevelFilter::INFO;
    };
    let for_us = targets
        .iter()
        .filter(|(target, _)| target.starts_with(TARGET))
        .map(|(_, level)| level)
        .max();
    for_us
        .or(targets.default_level())
        .unwrap_or(LevelFilter::INFO)
}

struct Spooled;

impl Write for Spooled {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        STDERR.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<S, N> FormatEvent<S, N> for Prefix
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut message, level) = (String::new(), *event.metadata().level());
        context.format_fields(Writer::new(&mut message), event)?;
        let text = match (self, level) {
            (Self::TimeAndLevel, _) => {
                format!("{:.3} {level:5} {message}\n", jiff::Timestamp::now())
            }
            (Self::OurName, Level::INFO) => screen().paragraph(&[NAME], &message),
            (Self::OurName, Level::WARN) => {
                screen().paragraph(&[NAME, (WARNING, "notice:"), (PLAIN, " ")], &message)
            }
            (Self::OurName, Level::ERROR) => error_text(&message),
            (Self::OurName, _) => {
                format!("azbroker: {}: {message}\n", level.as_str().to_lowercase())
            }
        };
        line.write_str(&text)
    }
}
