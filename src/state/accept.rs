//! What the user accepts: one finding by `# azbroker:accept KEY`, on its line or alone just above it, and
//! an unreadable file by its name.

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};

use super::error::Unreadable;
use super::finding::{Finding, Findings};
use super::quoting;

const MARK: &str = "azbroker:accept ";
/// The last is how a comment starts in `.tf.json`.
const COMMENT_STARTS: &[&str] = &["#", "//", "/*", "\"//\":"];

/// Moves what the comments in `text` accept to the accepted findings.
pub(super) fn apply_comments(text: &str, findings: &mut Findings) {
    if !text.contains(MARK) {
        return;
    }
    let mut comments: HashSet<_> = (text.lines().zip(1..))
        .filter_map(|(line, number)| accepted_in(line, number))
        .collect();
    // Each comment is used up by one finding.
    let mut is_accepted = |line: Option<u32>, key: &str| {
        line.is_some_and(|line| comments.remove(&(line, key.to_owned())))
    };
    findings.accepted.extend(
        findings
            .list
            .extract_if(.., |finding| is_accepted(finding.line, &finding.key)),
    );
    for part in findings
        .unread
        .extract_if(.., |part| is_accepted(part.line, Finding::UNREAD))
    {
        findings.accepted.push(Finding::unread(
            findings.path.clone(),
            part.line,
            &part.name,
            &part.why,
        ));
    }
}

/// The files of `--accept-unread`.
#[derive(Default)]
pub(crate) struct AcceptedUnread(HashSet<PathBuf>);

impl AcceptedUnread {
    pub(crate) fn new(files: &[PathBuf]) -> Self {
        Self(files.iter().map(|file| resolved(file)).collect())
    }

    pub(crate) fn contains(&self, file: &Path) -> bool {
        self.0.contains(&resolved(file))
    }

    /// What to do about a file that a search found and could not read.
    pub(crate) fn fix(file: &Path, why: &Unreadable) -> String {
        let file = quoting::path_word(file);
        format!(
            "{}; or pass it unchecked with --accept-unread {}",
            why.fix(),
            file.as_deref().unwrap_or("PATH")
        )
    }
}

/// A link that leads nowhere can be accepted too.
fn resolved(file: &Path) -> PathBuf {
    let real = dunce::canonicalize(file).or_else(|_| path::absolute(file));
    real.unwrap_or_else(|_| file.to_owned())
}

/// The line and the key that a comment on this line accepts.
fn accepted_in(line: &str, number: u32) -> Option<(u32, String)> {
    let (before, after) = line.split_once(MARK)?;
    let before = before.trim_end().trim_end_matches('"').trim_end();
    let code = COMMENT_STARTS
        .iter()
        .find_map(|start| before.strip_suffix(start))?;
    let is_key = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let key = after.trim_start().split(|c| !is_key(c)).next()?;
    Some((number + u32::from(code.trim().is_empty()), key.to_owned()))
}
