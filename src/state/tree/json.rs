//! JSON as a tree. A value takes the line of its key, and what lies past [`SOURCE_DEPTH`] counts as computed.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Lines, Shape, Tree, hcl};
use crate::state::error::Unreadable;

use crate::state::limits::SOURCE_DEPTH;

/// Parses plain JSON that starts on line `first_line` of its file.
pub(crate) fn parse(text: &str, first_line: u32) -> Result<Tree, Unreadable> {
    build(text, first_line, false)
}

/// Parses the JSON syntax of HCL, where `"${var.name}"` is an expression.
pub(crate) fn parse_hcl(text: &str) -> Result<Tree, Unreadable> {
    build(text, 1, true)
}

pub(crate) fn string(raw: &RawValue) -> Option<String> {
    serde_json::from_str(raw.get()).ok()
}

fn build(text: &str, first_line: u32, has_templates: bool) -> Result<Tree, Unreadable> {
    let mut builder = Builder {
        tree: Tree::default(),
        lines: Lines::new(text, first_line),
        depth: 0,
        has_templates,
    };
    let mut input = serde_json::Deserializer::from_str(text);
    let outcome = builder.deserialize(&mut input).and_then(|()| input.end());
    outcome
        .map(|()| builder.tree)
        .map_err(|error| Unreadable::Syntax {
            language: "JSON",
            line: error.line(),
            column: error.column(),
        })
}

struct Builder<'a> {
    tree: Tree,
    lines: Lines<'a>,
    depth: usize,
    has_templates: bool,
}

impl<'de> DeserializeSeed<'de> for &mut Builder<'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        if self.depth > SOURCE_DEPTH {
            self.tree.open(Shape::Computed, self.lines.line);
            return input.deserialize_ignored_any(IgnoredAny).map(drop);
        }
        self.depth += 1;
        input.deserialize_any(&mut *self).map(|()| self.depth -= 1)
    }
}

/// Keeps booleans and numbers as text.
macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<(), E> {
            self.visit_str(&value.to_string())
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Builder<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        if self.has_templates && text.contains('{') {
            hcl::push_template(&mut self.tree, text, self.lines.line)
        } else {
            self.tree.push(Shape::Text, self.lines.line, text)
        }
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.tree.open(Shape::Null, self.lines.line);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let list = self.tree.open(Shape::List, self.lines.line);
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.tree.close(list);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let map = self.tree.open(Shape::Map, self.lines.line);
        while let Some(key) = members.next_key::<&RawValue>()? {
            let (line, key) = (self.lines.of(key.get()), string(key));
            self.tree.push(Shape::Text, line, &key.unwrap_or_default());
            members.next_value_seed(&mut *self)?;
        }
        self.tree.close(map);
        Ok(())
    }
}
