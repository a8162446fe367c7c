//! What our own processes leave for each other in variables, URLs and a job's log. Anyone can change those.

use super::assert_inert;
use crate::env::{Env, Ledger};
use crate::handoff::ci::without_commands;
use crate::peer::Pin;

/// A variable on each line.
pub fn records(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let env = Env::from_iter(text.lines().filter_map(|line| line.split_once('=')));
    let ledger = Ledger::of(&env);
    for name in [&ledger.exported, &ledger.removed, &ledger.saved]
        .into_iter()
        .flatten()
    {
        assert_inert(name);
    }
    let mut written = env.clone();
    for (name, record) in ledger.records(&env) {
        written.set(name, record);
    }
    let again = Ledger::of(&written);
    assert_eq!((again.removed, again.saved), (ledger.removed, ledger.saved));

    for pin in text.lines().filter_map(Pin::in_url) {
        assert_inert(&pin.to_string());
        assert_eq!(Pin::parse(&pin.to_string()), Some(pin));
    }

    for line in without_commands(&text).split(['\r', '\n']) {
        let is_command =
            line.trim_start().starts_with("::") || line.contains("##[") || line.contains("##vso[");
        assert!(!is_command, "{line:?}");
    }
}
