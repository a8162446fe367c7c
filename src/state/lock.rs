//! The locks of a stack in a self-managed Pulumi backend. They are only ever read.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;

use super::advice::Advice;
use super::error::Unreadable;
use super::finding::Finding;
use super::quoting;
use super::terms::Rank;
use crate::os::text;

const LOCK_BYTES: u64 = 64 * 1024;

/// Reports the lock on the stack whose checkpoint is at `path`, if there is one.
pub(super) fn find(path: &Path) -> Result<Option<Finding>, Unreadable> {
    // A link may lead into a backend, or out of one.
    let spellings = [path::absolute(path), fs::canonicalize(path)];
    for (stack, folder) in spellings.iter().flatten().flat_map(|p| lock_folders(p)) {
        if let Some(since) = oldest_lock(&folder).map_err(Unreadable::Locks)? {
            let age = Timestamp::now().duration_since(since).as_secs();
            return Ok(Some(finding(path, &stack, age.try_into().unwrap_or(0))));
        }
    }
    Ok(None)
}

/// The stack's full name and lock folder, for `stacks/<project>/<stack>.json` and for the legacy
/// `stacks/<stack>.json`.
fn lock_folders(checkpoint: &Path) -> Vec<(String, PathBuf)> {
    let name = checkpoint.file_name().unwrap_or_default().to_string_lossy();
    let endings = [".json", ".json.gz", ".json.zst"];
    let Some(stack) = endings.iter().find_map(|end| name.strip_suffix(end)) else {
        return Vec::new();
    };
    let project = checkpoint.parent().and_then(Path::file_name);
    let project = project.unwrap_or_default().to_string_lossy();
    let names = [stack.to_owned(), format!("organization/{project}/{stack}")];
    (names.into_iter().zip(checkpoint.ancestors().skip(1)))
        .filter(|(_, folder)| folder.ends_with("stacks"))
        .map(|(name, stacks)| {
            let folder = stacks.with_file_name("locks").join(&name);
            (name, folder)
        })
        .collect()
}

/// Pulumi counts every file in the folder as a lock, except the `.attrs` files of its storage layer.
fn oldest_lock(folder: &Path) -> io::Result<Option<Timestamp>> {
    let entries = match fs::read_dir(folder) {
        Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        entries => entries?,
    };
    let mut times = Vec::new();
    for entry in entries {
        let path = entry?.path();
        if !path.is_dir() && path.extension().is_none_or(|ending| ending != "attrs") {
            times.push(taken_at(&path).unwrap_or_else(Timestamp::now));
        }
    }
    Ok(times.into_iter().min())
}

fn taken_at(lock: &Path) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Lock {
        timestamp: String,
    }
    let stated = || {
        let lock: Lock = serde_json::from_str(&text::read(lock, LOCK_BYTES).ok()?).ok()?;
        lock.timestamp.parse().ok()
    };
    stated().or_else(|| lock.metadata().ok()?.modified().ok()?.try_into().ok())
}

fn finding(path: &Path, stack: &str, age: u64) -> Finding {
    let spoken = match age {
        ..120 => format!("{age} seconds"),
        120..7_200 => format!("{} minutes", age / 60),
        7_200..172_800 => format!("{} hours", age / 3_600),
        _ => format!("{} days", age / 86_400),
    };
    let breaks = format!(
        "The stack has been locked for {spoken}. A lock never expires, and stops every update."
    );
    let fix = "Wait for the run that holds it. If that run is dead, run `pulumi cancel` while \
               logged in to this backend.";
    let advice = Advice {
        command: quoting::cancel_command(stack),
        age_seconds: Some(age),
        ..Advice::plain(Rank::Notice, breaks, fix)
    };
    Finding {
        path: path.into(),
        line: None,
        provider: format!("stack {stack}").into(),
        key: "lock".into(),
        rank: Rank::Notice,
        advice: advice.into(),
    }
}
