//! Comments that accept one finding: `# azbroker:accept KEY`, on the finding's line or alone just above it.

use std::collections::HashSet;

use super::finding::Finding;

const MARK: &str = "azbroker:accept ";
/// The last is how a comment starts in `.tf.json`.
const COMMENT_STARTS: &[&str] = &["#", "//", "/*", "\"//\":"];

/// Takes the findings that a comment in `text` accepts out of `findings`.
pub(crate) fn take_accepted(text: &str, findings: &mut Vec<Finding>) -> Vec<Finding> {
    if findings.is_empty() || !text.contains(MARK) {
        return Vec::new();
    }
    let mut comments: HashSet<_> = (text.lines().zip(1..))
        .filter_map(|(line, number)| accepted_in(line, number))
        .collect();
    // Each comment is used up by one finding.
    let is_accepted = |finding: &mut Finding| {
        finding
            .line
            .is_some_and(|line| comments.remove(&(line, finding.key.to_string())))
    };
    findings.extract_if(.., is_accepted).collect()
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
