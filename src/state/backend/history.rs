//! A stack's latest updates, which show whether one ran while the stack was being scrubbed.

use serde::Deserialize;

/// How many of the newest updates are compared.
pub(super) const PAGE: usize = 10;

/// An entry of `pulumi stack history --json`, which lists the newest first.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(super) struct Update {
    /// A self-managed backend gives 0 for each.
    #[serde(default)]
    pub version: u64,
    kind: String,
    start_time: Option<String>,
}

/// The newest update that only `after` has, besides our own import. Only Pulumi's cloud lists an import.
pub(super) fn intruder<'a>(before: &[Update], after: &'a [Update]) -> Option<&'a Update> {
    let is_old = |new: &usize| {
        after[*new..]
            .iter()
            .eq(before.iter().take(PAGE.saturating_sub(*new)))
    };
    let new = &after[..(0..after.len()).find(is_old).unwrap_or(after.len())];
    match new {
        [ours, earlier @ ..] if ours.kind == "import" => earlier.first(),
        _ => new.iter().find(|update| update.kind != "import"),
    }
}
