//! JSON by position, so that a scrub can cut members out and copy every other byte.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::error::Unreadable;
use super::limits::JSON_DEPTH;
use super::terms::{StoredSetting, Value};
pub(crate) use super::tree::json::string;
use super::tree::{self, Lines, Tree};

/// The key that marks Pulumi's wrappers, and the value that makes one a secret.
const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";

pub(crate) struct Edit {
    span: Range<usize>,
    replacement: &'static str,
}

/// A whole JSON text. The raw values given to its methods must borrow from it.
pub(crate) struct JsonText<'a> {
    lines: Cell<Lines<'a>>,
}

/// An object's members as settings, and where each one lies.
#[derive(Default)]
pub(crate) struct Object {
    pub settings: Vec<StoredSetting>,
    places: Vec<Place>,
    start: usize,
}

struct Place {
    key_start: usize,
    value: Range<usize>,
}

impl<'a> JsonText<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self {
            lines: Cell::new(Lines::new(text, 1)),
        }
    }

    /// Reads an object of settings. One that is absent or null has none.
    pub(crate) fn object(&self, raw: Option<&RawValue>) -> Result<Object, Unreadable> {
        let Some(raw) = raw else {
            return Ok(Object::default());
        };
        let start = self.span(raw).start;
        let Members(members) = serde_json::from_str(raw.get()).map_err(|_| self.malformed(raw))?;
        let (settings, places) = members
            .into_iter()
            .map(|(key, value)| {
                let key_start = self.span(key).start;
                let setting = StoredSetting {
                    key: string(key).unwrap_or_default(),
                    value: value_of(value),
                    line: self.line(key_start),
                };
                let value = self.span(value);
                (setting, Place { key_start, value })
            })
            .unzip();
        Ok(Object {
            settings,
            places,
            start,
        })
    }

    pub(crate) fn malformed(&self, raw: &RawValue) -> Unreadable {
        let line = self.line(self.span(raw).start) as usize;
        Unreadable::Malformed { line }
    }

    /// Parses one value, with the lines that it has in the whole text.
    pub(crate) fn tree(&self, raw: &RawValue) -> Result<Tree, Unreadable> {
        tree::json::parse(raw.get(), self.line(self.span(raw).start))
            .map_err(|_| self.malformed(raw))
    }

    fn span(&self, raw: &RawValue) -> Range<usize> {
        let start = self.lines.get().offset_of(raw.get());
        start..start + raw.get().len()
    }

    fn line(&self, offset: usize) -> u32 {
        let mut lines = self.lines.get();
        let line = lines.at(offset);
        self.lines.set(lines);
        line
    }
}

impl Object {
    /// Cuts the members at `indexes`, which ascend, each with one comma and the space beside it.
    pub(crate) fn remove(&self, indexes: &[usize]) -> Vec<Edit> {
        let places = &self.places;
        let at_the_end = (indexes.iter().rev().zip((0..places.len()).rev()))
            .take_while(|(index, last)| *index == last)
            .count();
        let inner = indexes[..indexes.len() - at_the_end].iter();
        let inner = inner.map(|&index| places[index].key_start..places[index + 1].key_start);
        // Members at the end have no comma after them, so they take the one before.
        let last = places[places.len() - at_the_end..].last().map(|last| {
            let kept = places[..places.len() - at_the_end].last();
            kept.map_or(self.start + 1, |kept| kept.value.end)..last.value.end
        });
        let cut = |span| Edit {
            span,
            replacement: "",
        };
        inner.chain(last).map(cut).collect()
    }

    pub(crate) fn set_null(&self, indexes: &[usize]) -> Vec<Edit> {
        let null = |&index: &usize| Edit {
            span: self.places[index].value.clone(),
            replacement: "null",
        };
        indexes.iter().map(null).collect()
    }
}

/// The pieces that make up `text` after `edits`, which do not overlap.
pub(super) fn apply(text: &str, mut edits: Vec<Edit>) -> Vec<&str> {
    edits.sort_by_key(|edit| edit.span.start);
    let mut pieces = Vec::with_capacity(edits.len() * 2 + 1);
    let mut copied = 0;
    for Edit { span, replacement } in edits {
        pieces.extend([&text[copied..span.start], replacement]);
        copied = span.end;
    }
    pieces.push(&text[copied..]);
    pieces
}

/// serde_json skips values without recursion and so to any depth. The limit is kept here.
pub(super) fn check_depth(text: &str) -> Result<(), Unreadable> {
    let bytes = text.as_bytes();
    let (mut at, mut depth) = (0, 0usize);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(bytes, at),
            b'{' | b'[' if depth == JSON_DEPTH => return Err(Unreadable::TooDeep(JSON_DEPTH)),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

fn string_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = (bytes.get(at..)).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}

/// Looks inside a Pulumi secret, whose `plaintext` is JSON in a string.
fn value_of(raw: &RawValue) -> Value {
    let members = if raw.get().starts_with('{') {
        serde_json::from_str(raw.get()).map_or(Vec::new(), |Members(members)| members)
    } else {
        Vec::new()
    };
    let text_of = |name: &str| {
        let is_named = |key| string(key).is_some_and(|key| key == name);
        let (_, value) = members.iter().find(|(key, _)| is_named(key))?;
        string(value)
    };
    if members.len() == 1 && text_of("secure").is_some() {
        return Value::Encrypted;
    }
    if text_of(SIGNATURE).is_none_or(|kind| kind != SECRET) {
        return Value::from_json(raw.get());
    }
    text_of("plaintext").map_or(Value::Encrypted, |json| Value::from_json(&json))
}

/// Keys and values as written, in order, with any repeats.
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
