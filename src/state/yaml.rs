//! YAML as a tree, built without recursion and bounded in depth and in what aliases expand to.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde_json::Value as Json;

use super::error::Unreadable;
use super::limits::{SOURCE_BYTES, SOURCE_DEPTH};

pub struct YamlNode {
    pub content: Content,
    pub line: usize,
    /// Its size and depth with every alias written out.
    size: u64,
    depth: usize,
}

pub enum Content {
    Null,
    Scalar(String),
    List(Vec<Rc<YamlNode>>),
    /// Keys and values by turns.
    Map(Vec<Rc<YamlNode>>),
}

/// Parses every document in `text`.
pub fn parse(text: &str) -> Result<Vec<Rc<YamlNode>>, Unreadable> {
    let mut documents = Vec::new();
    let mut open: Vec<(YamlNode, usize)> = Vec::new();
    let mut anchors: HashMap<usize, Rc<YamlNode>> = HashMap::new();
    let mut aliased = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| match error.info() {
            "recursion limit exceeded" => Unreadable::TooDeep(SOURCE_DEPTH),
            _ => invalid(error.marker()),
        })?;
        let new = |content, size: usize, depth| YamlNode {
            content,
            line: span.start.line(),
            size: size as u64 + 1,
            depth,
        };
        let (node, anchor) = match event {
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() == SOURCE_DEPTH => {
                return Err(Unreadable::TooDeep(SOURCE_DEPTH));
            }
            Event::SequenceStart(anchor, _) => {
                open.push((new(Content::List(Vec::new()), 0, 1), anchor));
                continue;
            }
            Event::MappingStart(anchor, _) => {
                open.push((new(Content::Map(Vec::new()), 0, 1), anchor));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let (node, anchor) = open.pop().ok_or_else(|| invalid(&span.start))?;
                (Rc::new(node), anchor)
            }
            Event::Scalar(text, style, anchor, _) => {
                let content = match (style, &*text) {
                    (ScalarStyle::Plain, "" | "~" | "null" | "Null" | "NULL") => Content::Null,
                    _ => Content::Scalar(text.to_string()),
                };
                (Rc::new(new(content, text.len(), 0)), anchor)
            }
            Event::Alias(anchor) => {
                // An alias inside its own anchor finds nothing here, so there are no cycles.
                let node = anchors.get(&anchor).ok_or_else(|| invalid(&span.start))?;
                aliased += node.size;
                if aliased > SOURCE_BYTES {
                    return Err(Unreadable::TooManyAliases);
                }
                (Rc::clone(node), 0)
            }
            _ => continue,
        };
        if open.len() + node.depth > SOURCE_DEPTH {
            return Err(Unreadable::TooDeep(SOURCE_DEPTH));
        }
        if anchor != 0 {
            anchors.insert(anchor, Rc::clone(&node));
        }
        match open.last_mut() {
            Some((parent, _)) => parent.push(node),
            None => documents.push(node),
        }
    }
    Ok(documents)
}

fn invalid(place: &saphyr_parser::Marker) -> Unreadable {
    Unreadable::Syntax {
        language: "YAML",
        line: place.line(),
        column: place.col() + 1,
    }
}

pub struct YamlEntry<'a> {
    pub key: &'a str,
    pub line: usize,
    pub value: &'a YamlNode,
}

impl YamlNode {
    fn push(&mut self, child: Rc<YamlNode>) {
        self.size += child.size;
        self.depth = self.depth.max(child.depth + 1);
        if let Content::List(children) | Content::Map(children) = &mut self.content {
            children.push(child);
        }
    }

    /// A map's entries, followed by those that `<<` merges in and it does not override.
    pub fn entries(&self) -> Vec<YamlEntry<'_>> {
        let Content::Map(children) = &self.content else {
            return Vec::new();
        };
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        for [key, value] in children.as_chunks().0 {
            let line = key.line;
            match (&key.content, &value.content) {
                (Content::Scalar(key), Content::List(maps)) if key == "<<" => {
                    merged.extend(maps.iter().flat_map(|map| map.entries()));
                }
                (Content::Scalar(key), _) if key == "<<" => merged.extend(value.entries()),
                (Content::Scalar(key), _) => entries.push(YamlEntry { key, line, value }),
                _ => {}
            }
        }
        let mut seen: HashSet<_> = entries.iter().map(|entry| entry.key).collect();
        entries.extend(merged.into_iter().filter(|entry| seen.insert(entry.key)));
        entries
    }

    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        let found = self.entries().into_iter().find(|entry| entry.key == key);
        found.map(|entry| entry.value)
    }

    /// Every scalar becomes a string.
    pub fn to_json(&self) -> Json {
        match &self.content {
            Content::Null => Json::Null,
            Content::Scalar(text) => text.as_str().into(),
            Content::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Content::Map(_) => (self.entries().iter())
                .map(|entry| (entry.key, entry.value.to_json()))
                .collect(),
        }
    }
}
