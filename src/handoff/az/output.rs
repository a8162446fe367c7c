//! `--query` and `--output`, with the results that `az` prints.

use jmespath::Expression;
use jmespath::ast::Ast;
use serde_json::Value;

use crate::model::{Failure, one_line};

/// The parser recurses, so a query must not be able to nest without end.
const QUERY_LIMIT: usize = 1024;
/// A short query such as `[@,@]|[@,@]|…` doubles its result at each step, and would use up all memory.
const COPY_LIMIT: f64 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Tsv,
    None,
}

#[derive(Debug)]
pub(crate) struct Shape {
    pub format: Format,
    pub query: Option<Expression<'static>>,
}

impl Format {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let known = [
            ("json", Self::Json),
            ("tsv", Self::Tsv),
            ("none", Self::None),
        ];
        known
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text))
            .map(|(_, format)| format)
    }
}

pub(crate) fn parse_query(text: &str) -> Result<Expression<'static>, Failure> {
    let wrong =
        |why: &str| Failure::usage(format!("--query {why}"), "correct the JMESPath expression");
    if text.len() > QUERY_LIMIT {
        return Err(wrong(&format!("is over the limit of {QUERY_LIMIT} bytes")));
    }
    let query = jmespath::compile(text)
        .map_err(|error| wrong(&format!("is not valid at column {}", error.column + 1)))?;
    if most_copies(query.as_ast()) > COPY_LIMIT {
        return Err(wrong(&format!(
            "could copy the answer more than the limit of {COPY_LIMIT} times"
        )));
    }
    Ok(query)
}

/// How many copies of its input a part of a query can make. Steps multiply, and the items of a list add up.
fn most_copies(node: &Ast) -> f64 {
    match node {
        Ast::MultiList { elements, .. } => elements.iter().map(most_copies).sum::<f64>().max(1.0),
        Ast::MultiHash { elements, .. } => elements
            .iter()
            .map(|pair| most_copies(&pair.value))
            .sum::<f64>()
            .max(1.0),
        Ast::Subexpr { lhs, rhs, .. } | Ast::Projection { lhs, rhs, .. } => {
            most_copies(lhs) * most_copies(rhs)
        }
        Ast::And { lhs, rhs, .. }
        | Ast::Or { lhs, rhs, .. }
        | Ast::Comparison { lhs, rhs, .. }
        | Ast::Condition {
            predicate: lhs,
            then: rhs,
            ..
        } => most_copies(lhs).max(most_copies(rhs)),
        Ast::Flatten { node, .. }
        | Ast::ObjectValues { node, .. }
        | Ast::Not { node, .. }
        | Ast::Expref { ast: node, .. } => most_copies(node),
        Ast::Function { name, args, .. } => {
            // These two make text that is longer than what they are given.
            let own = if ["join", "to_string"].contains(&name.as_str()) {
                2.0
            } else {
                1.0
            };
            own * args.iter().map(most_copies).product::<f64>()
        }
        Ast::Field { .. }
        | Ast::Identity { .. }
        | Ast::Index { .. }
        | Ast::Literal { .. }
        | Ast::Slice { .. } => 1.0,
    }
}

impl Shape {
    /// Providers and SDKs always ask for the whole answer as JSON, so any other shape is a script's.
    pub(crate) fn is_whole_json(&self) -> bool {
        self.format == Format::Json && self.query.is_none()
    }

    pub(crate) fn render(&self, mut answer: Value) -> Result<String, Failure> {
        let mut orders = Vec::new();
        if let Some(query) = &self.query {
            let found = query.search(&answer).map_err(|error| {
                // The reason names types, and never a value.
                Failure::usage(
                    format!(
                        "--query does not fit the answer: {}",
                        one_line(&error.reason.to_string(), 200)
                    ),
                    "correct the JMESPath expression",
                )
            })?;
            answer = serde_json::to_value(&*found).unwrap_or_default();
            note_key_orders(query.as_ast(), &mut orders);
        }
        Ok(match (self.format, &answer) {
            (Format::None, _) | (_, Value::Null) => String::new(),
            (Format::Json, _) => format!("{answer:#}\n"),
            (Format::Tsv, Value::Array(rows)) => {
                rows.iter().map(|row| tsv_row(row, &orders)).collect()
            }
            (Format::Tsv, row) => tsv_row(row, &orders),
        })
    }
}

/// Collects the keys of each `{a: x, b: y}` that can be a result, in the order in which they were written.
fn note_key_orders<'a>(node: &'a Ast, orders: &mut Vec<Vec<&'a str>>) {
    let parts: Vec<&Ast> = match node {
        Ast::MultiHash { elements, .. } => {
            orders.push(elements.iter().map(|pair| pair.key.as_str()).collect());
            elements.iter().map(|pair| &pair.value).collect()
        }
        Ast::Subexpr { lhs, rhs, .. }
        | Ast::Projection { lhs, rhs, .. }
        | Ast::And { lhs, rhs, .. }
        | Ast::Or { lhs, rhs, .. } => vec![rhs, lhs],
        Ast::Condition { then: inner, .. }
        | Ast::Flatten { node: inner, .. }
        | Ast::ObjectValues { node: inner, .. }
        | Ast::Expref { ast: inner, .. } => vec![inner],
        Ast::Function { args: all, .. } | Ast::MultiList { elements: all, .. } => {
            all.iter().collect()
        }
        _ => Vec::new(),
    };
    parts
        .into_iter()
        .for_each(|part| note_key_orders(part, orders));
}

/// The columns of an object that the query made are in the query's order. Any other's are sorted.
fn tsv_row(row: &Value, orders: &[Vec<&str>]) -> String {
    let cells: Vec<String> = match row {
        Value::Object(fields) => {
            let fits = |keys: &&Vec<&str>| {
                keys.len() == fields.len() && keys.iter().all(|key| fields.contains_key(*key))
            };
            match orders.iter().find(fits) {
                Some(keys) => keys.iter().map(|key| tsv_cell(&fields[*key])).collect(),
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
