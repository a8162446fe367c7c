//! Reads the shipped YAML files, so that the tests run what users copy.

use std::path::{Path, PathBuf};

use granit_parser::{Event, Parser, ScalarStyle};

use kit::*;

pub fn shipped(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn documents(relative: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(shipped(relative)).unwrap();
    let mut open = vec![Vec::new()];
    for event in Parser::new_from_str(&text) {
        let value = match event.unwrap().0 {
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                open.push(Vec::new());
                continue;
            }
            Event::SequenceEnd { .. } => Value::Array(open.pop().unwrap()),
            Event::MappingEnd { .. } => {
                let entry = |pair: &[Value]| (text_of(&pair[0]).to_owned(), pair[1].clone());
                Value::Object(open.pop().unwrap().chunks(2).map(entry).collect())
            }
            Event::Scalar {
                value: text,
                style: ScalarStyle::Plain { .. },
                ..
            } => serde_json::from_str(&text).unwrap_or_else(|_| json!(text)),
            Event::Scalar { value: text, .. } => json!(text),
            _ => continue,
        };
        open.last_mut().unwrap().push(value);
    }
    open.remove(0)
}

#[track_caller]
pub fn text_of(value: &Value) -> &str {
    value.as_str().expect("a string")
}

#[track_caller]
pub fn texts_of(list: &Value) -> Vec<&str> {
    let items = list.as_array().expect("a list");
    items.iter().map(text_of).collect()
}
