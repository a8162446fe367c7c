//! What `tests/fuzz` runs. Each entry point feeds bytes to a parser and asserts what must hold of
//! any result. None opens a socket or starts a process.

mod callers;
mod commands;
mod edits;
mod files;
mod records;
mod sources;
mod state;

pub use callers::{az_arguments, far_end, headers, helpers, requests};
pub use commands::commands;
pub use edits::edits;
pub use files::{az_profile, certificates, program, settings};
pub use records::records;
pub use sources::{complaints, replies};
pub use state::{saved_plan, state_check, state_scrub};

use std::time::SystemTime;

use crate::config::{Flags, Settings};
use crate::env::Env;
use crate::model::{Failure, Id, Principal, Selector, from_epoch_seconds};

fn now() -> SystemTime {
    from_epoch_seconds(1_800_000_000)
}

fn settings_with(name: &'static str, value: &str) -> Settings {
    let flags = Flags {
        values: [(name, value.to_owned())].into(),
        ..Flags::default()
    };
    Settings::load(&flags, &Env::default(), &crate::source::names()).unwrap()
}

/// The input's first line, and the rest.
fn first_line(data: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = data.splitn(2, |byte| *byte == b'\n');
    (parts.next().unwrap(), parts.next().unwrap_or_default())
}

/// Asserts that `text` has no special meaning on a command line, in a URL, in JSON or in a header.
fn assert_inert(text: &str) {
    assert!(
        !text.is_empty() && !text.starts_with(['-', '@']),
        "{text:?}"
    );
    let acts = |c: char| !c.is_ascii_graphic() || "\"'`\\$%&|;<>*?#=!^{}[]".contains(c);
    assert!(!text.contains(acts), "{text:?}");
}

fn assert_ids_inert<'a>(ids: impl IntoIterator<Item = &'a Id>) {
    ids.into_iter().for_each(|id| assert_inert(id.as_str()));
}

fn assert_selector_inert(selector: Option<&Selector>) {
    selector
        .into_iter()
        .for_each(|selector| assert_inert(selector.value()));
}

fn assert_one_line(text: &str) {
    let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{202E}');
    assert!(!text.contains(breaks), "{text:?}");
}

fn assert_printable(principal: &Principal) {
    let ids = [
        &principal.tenant_id,
        &principal.object_id,
        &principal.client_id,
    ];
    assert_ids_inert(ids.into_iter().flatten());
    assert_one_line(&principal.to_string());
}

/// One short line with a cause and a fix, which no SDK takes for an absent endpoint.
fn assert_clear_message(failure: &Failure) {
    let message = failure.message();
    assert_one_line(&message);
    assert!(
        !failure.cause().is_empty() && !failure.fix().is_empty(),
        "{message}"
    );
    assert!(message.chars().count() < 2200, "{message}");
    assert!(!message.contains("unreachable"), "{message}");
}
