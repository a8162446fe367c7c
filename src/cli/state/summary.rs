//! What a scrub did, on stderr.

use std::collections::HashSet;
use std::path::Path;

use super::print;
use crate::state::{self, FileKind, Finding, OwnCredentials, Rank, Scrubbed};

pub(crate) fn outcome(file: &str, scrubbed: &Scrubbed, backup: Option<&Path>, is_trial: bool) {
    let Scrubbed { removed, left, .. } = scrubbed;
    let verb = match scrubbed.format {
        _ if is_trial => "would remove",
        FileKind::TerraformBackendCache => "nulled",
        _ => "removed",
    };
    let mut lines = vec![match removed.len() {
        0 if left.is_empty() => format!("nothing to remove from {file}"),
        0 => format!("left {} in {file}", print::count(left.len(), "setting")),
        number => format!("{verb} {} in {file}", print::count(number, "setting")),
    }];
    lines.extend(by_provider(removed).map(|(_, keys)| format!("  {verb} {keys}")));
    lines.extend(by_provider(left).map(|(first, keys)| {
        let why = match first.advice.own_credentials {
            Some(OwnCredentials::AuxiliaryTenants) => "it has auxiliary tenants",
            Some(OwnCredentials::ClientIdsDiffer) => "the providers' client ids differ",
            Some(OwnCredentials::TenantIdsDiffer) => "the providers' tenant ids differ",
            Some(OwnCredentials::IdsHidden) => {
                "the providers' ids cannot be compared, since one is missing, encrypted or in a file"
            }
            Some(OwnCredentials::MappedCredential) => {
                "it takes a credential from a variable of its own"
            }
            None => "never rewritten; `azbroker state check` gives the fix",
        };
        format!("  left {keys}: {why}")
    }));
    lines.extend(backup.map(|backup| format!("backup: {}", print::path(backup))));
    print::stderr(&lines.join("\n"));
}

/// Says each note once.
pub(crate) fn print_notes(notes: Vec<&str>) {
    let mut seen = HashSet::new();
    for note in notes.into_iter().filter(|note| seen.insert(*note)) {
        print::stderr(&format!("note: {note}"));
    }
}

pub(crate) fn notes(
    scrubbed: &Scrubbed,
    has_backup: bool,
    is_hard_linked: bool,
) -> Vec<&'static str> {
    let Scrubbed { removed, left, .. } = scrubbed;
    let is_cache = scrubbed.format == FileKind::TerraformBackendCache;
    let any_removed = |test: fn(&Finding) -> bool| removed.iter().any(test);
    let notes = [
        (
            left.iter()
                .any(|finding| finding.advice.own_credentials.is_some()),
            "providers that may need their own credentials were left; --all-providers scrubs them too",
        ),
        (
            any_removed(|finding| finding.rank == Rank::ClearCredential),
            "a credential was in clear text: rotate it",
        ),
        (
            any_removed(|finding| matches!(&*finding.key, "access_key" | "sas_token")),
            "without its key the backend needs use_azuread_auth, or the right to list the account's keys",
        ),
        (
            !removed.is_empty(),
            match (is_cache, has_backup) {
                (false, true) => {
                    "the backup and Pulumi's history still hold the secrets and settings"
                }
                (false, false) => {
                    "the input and Pulumi's history still hold the secrets and settings"
                }
                (true, true) => {
                    "the backup and any saved plans still hold the secrets and settings"
                }
                (true, false) => {
                    "the input and any saved plans still hold the secrets and settings"
                }
            },
        ),
        (
            scrubbed.format == FileKind::PulumiExport
                && scrubbed.pending_operations > 0
                && !removed.is_empty(),
            "the stack has pending operations, which an import drops; settle them with `pulumi refresh` first",
        ),
        (
            is_hard_linked,
            "another hard link to this file still has the old content",
        ),
        (
            !removed.is_empty(),
            if is_cache {
                "the next `init` puts back whatever the backend block or -backend-config sets"
            } else {
                "the next `pulumi up` puts back whatever the program or the stack config sets"
            },
        ),
    ];
    let notes = notes.into_iter().filter(|(applies, _)| *applies);
    notes.map(|(_, note)| note).collect()
}

/// Groups neighbouring findings by provider and outcome, and words each group as "a, b in NAME".
fn by_provider(findings: &[Finding]) -> impl Iterator<Item = (&Finding, String)> {
    findings
        .chunk_by(|a, b| {
            a.provider == b.provider && a.advice.own_credentials == b.advice.own_credentials
        })
        .map(|run| {
            let keys: Vec<_> = run.iter().map(|finding| &*finding.key).collect();
            let provider = state::printable(&run[0].provider);
            (&run[0], format!("{} in {provider}", keys.join(", ")))
        })
}
