//! The credentials that Azure issues have shapes of their own. A shape finds one in a source file wherever
//! it stands, and so also where its use cannot be followed.

use std::collections::HashSet;

use super::finding::Findings;
use super::rules::Violation;
use super::terms::{Fault, Location, Meaning, Rank};

type Test = fn(&str) -> bool;

/// Each has a fixed key for its finding, since the text around a credential may be secret too.
const SHAPES: [(&str, Fault, Test); 3] = [
    ("client_secret", Fault::Secret, has_client_secret),
    ("access_key", Fault::StorageKey, has_storage_key),
    ("sas_token", Fault::StorageKey, has_signature),
];
/// Each shape has one of these, which are quick to search for.
const MARKS: [&str; 3] = ["Q~", "+ASt", "sig="];

pub(super) fn find(text: &str, findings: &mut Findings) {
    if !MARKS.iter().any(|mark| text.contains(mark)) {
        return;
    }
    let known: HashSet<u32> = findings
        .list
        .iter()
        .filter(|found| found.rank >= Rank::EncryptedCredential)
        .filter_map(|found| found.line)
        .collect();
    for (line, number) in text
        .lines()
        .zip(1..)
        .filter(|(_, number)| !known.contains(number))
    {
        if let Some((key, fault, _)) = SHAPES.iter().find(|(_, _, is_in)| is_in(line)) {
            let secret = Violation::new(key, number, *fault, Rank::ClearCredential);
            findings.push(
                "a value of that shape",
                Location::Variable,
                Meaning::Guessed,
                secret,
            );
        }
    }
    findings.merge_repeats();
}

fn words<'a>(line: &'a str, others: &'a str) -> impl Iterator<Item = &'a str> {
    line.split(move |c: char| !c.is_ascii_alphanumeric() && !others.contains(c))
}

/// Examples fill the length with one character.
fn is_varied(word: &str) -> bool {
    HashSet::<u8>::from_iter(word.bytes()).len() >= 16
}

fn has_client_secret(line: &str) -> bool {
    words(line, "~._-").any(|word| {
        (34..=40).contains(&word.len())
            && word.as_bytes()[3].is_ascii_digit()
            && &word[4..6] == "Q~"
            && is_varied(word)
    })
}

fn has_storage_key(line: &str) -> bool {
    words(line, "+/").any(|word| word.len() == 86 && &word[76..80] == "+ASt" && is_varied(word))
}

fn has_signature(line: &str) -> bool {
    let mut signatures = line
        .split("sig=")
        .skip(1)
        .filter_map(|rest| words(rest, "+/%").next());
    line.contains("sv=20") && signatures.any(|word| word.len() >= 43 && is_varied(word))
}
