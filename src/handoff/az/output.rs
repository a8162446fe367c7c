//! `--output`, with the results that `az` prints.

use serde_json::Value;

use super::query::Query;
use crate::model::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Tsv,
    None,
    /// A table or YAML, which only the real `az` prints.
    Other,
}

#[derive(Debug)]
pub(crate) struct Shape {
    pub format: Format,
    pub query: Option<Query>,
}

impl Format {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let known = [
            ("json", Self::Json),
            ("jsonc", Self::Json),
            ("tsv", Self::Tsv),
            ("none", Self::None),
            ("table", Self::Other),
            ("yaml", Self::Other),
            ("yamlc", Self::Other),
        ];
        known
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text))
            .map(|(_, format)| format)
    }
}

impl Shape {
    pub(crate) fn is_whole_json(&self) -> bool {
        self.format == Format::Json && self.query.is_none()
    }

    pub(crate) fn render(&self, mut answer: Value) -> Result<String, Failure> {
        let mut orders = &[][..];
        if let Some(query) = &self.query {
            (answer, orders) = (query.search(&answer)?, &query.key_orders);
        }
        Ok(match (self.format, &answer) {
            (Format::None | Format::Other, _) | (_, Value::Null) => String::new(),
            (Format::Json, _) => format!("{answer:#}\n"),
            (Format::Tsv, Value::Array(rows)) => {
                rows.iter().map(|row| tsv_row(row, orders)).collect()
            }
            (Format::Tsv, row) => tsv_row(row, orders),
        })
    }
}

/// The columns of an object that the query made are in the query's order. Any other's are sorted.
fn tsv_row(row: &Value, orders: &[Vec<String>]) -> String {
    let cells: Vec<String> = match row {
        Value::Object(fields) => {
            let fits = |keys: &&Vec<String>| {
                keys.len() == fields.len() && keys.iter().all(|key| fields.contains_key(key))
            };
            match orders.iter().find(fits) {
                Some(keys) => keys.iter().map(|key| tsv_cell(&fields[key])).collect(),
                None => fields.values().map(tsv_cell).collect(),
            }
        }
        Value::Array(items) => items.iter().map(tsv_cell).collect(),
        Value::Bool(flag) => vec![flag.to_string()],
        single => vec![tsv_cell(single)],
    };
    cells.join("\t") + "\n"
}

/// `az` spells these as Python does.
fn tsv_cell(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.len().to_string(),
        Value::Object(_) => String::new(),
    }
}
