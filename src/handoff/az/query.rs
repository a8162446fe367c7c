//! `--query`, as the Python library behind `az` reads it. That library departs from the
//! specification, and so from the `jmespath` crate, in ways that scripts rely on.

use std::sync::LazyLock;

use jmespath::ast::{Ast, Comparator};
use jmespath::{Context, ErrorReason, Expression, JmespathError, Rcvar, Runtime, Variable};
use serde_json::Value;

use crate::model::{Failure, one_line};

/// The parser recurses, so a query must not be able to nest without end.
const LENGTH_LIMIT: usize = 1024;
/// A short query such as `[@,@]|[@,@]|…` doubles its result at each step, and would use up all memory.
const COPY_LIMIT: f64 = 1000.0;
/// No list is longer, so a larger step of a slice gives the same result. It would overflow in the crate.
const LARGEST_STEP: i32 = 1 << 24;
/// No query can call it, since a name cannot hold a space.
const ORDER: &str = "order of";
/// The crate has no whole numbers in its arithmetic, and does not keep the order of an object's keys.
const UNLIKE_PYTHON: [&str; 10] = [
    "abs",
    "avg",
    "ceil",
    "floor",
    "keys",
    "merge",
    "sum",
    "to_number",
    "to_string",
    "values",
];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut runtime = Runtime::new();
    runtime.register_builtin_functions();
    runtime.register_function(ORDER, Box::new(order_of));
    runtime
});

#[derive(Debug)]
pub(crate) struct Query {
    expression: Expression<'static>,
    /// The keys of each `{a: x, b: y}`, in the order in which they were written.
    pub key_orders: Vec<Vec<String>>,
}

pub(crate) enum Rejection {
    /// Only the real `az` can say what it makes of the query.
    Unsure(Failure),
    OverLimit(Failure),
}

impl Query {
    pub(crate) fn parse(text: &str) -> Result<Self, Rejection> {
        if text.len() > LENGTH_LIMIT {
            let why = format!("is over the limit of {LENGTH_LIMIT} bytes");
            return Err(Rejection::Unsure(wrong(&why)));
        }
        let text = with_json_literals(text);
        let mut ast = jmespath::parse(&text).map_err(|error| {
            Rejection::Unsure(wrong(&format!(
                "is not valid at column {}",
                error.column + 1
            )))
        })?;
        if most_copies(&mut ast) > COPY_LIMIT {
            let why = format!("could copy the answer more than the limit of {COPY_LIMIT} times");
            return Err(Rejection::OverLimit(wrong(&why)));
        }
        let mut key_orders = Vec::new();
        adapt(&mut ast, &mut key_orders).map_err(|part| {
            Rejection::Unsure(Failure::usage(
                format!("--query uses `{part}`, which only the real az can work out as az does"),
                "install the Azure CLI, or leave that out",
            ))
        })?;
        Ok(Self {
            expression: Expression::new(text, ast, &RUNTIME),
            key_orders,
        })
    }

    pub(crate) fn search(&self, answer: &Value) -> Result<Value, Failure> {
        let found = self.expression.search(answer).map_err(|error| {
            // The reason names types, and never a value.
            let reason = one_line(&error.reason.to_string(), 200);
            wrong(&format!("does not fit the answer: {reason}"))
        })?;
        Ok(serde_json::to_value(&*found).unwrap_or_default())
    }
}

fn wrong(why: &str) -> Failure {
    Failure::usage(format!("--query {why}"), "correct the JMESPath expression")
}

/// Python reads text in backticks that is not JSON as a string, so this puts such text in quotes.
fn with_json_literals(text: &str) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(['`', '\'', '"']) {
        let (before, quoted) = rest.split_at(start + 1);
        let (mark, mut is_escaped) = (before.as_bytes()[start], false);
        let Some(end) = quoted.bytes().position(|byte| {
            let is_end = byte == mark && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_end
        }) else {
            break;
        };
        let inside = &quoted[..end];
        result += before;
        if mark == b'`' && serde_json::from_str::<Value>(&inside.replace("\\`", "`")).is_err() {
            result += &format!("\"{}\"", inside.trim_start());
        } else {
            result += inside;
        }
        result.push(mark.into());
        rest = &quoted[end + 1..];
    }
    result + rest
}

/// The parts of a query that are directly below `node`. Those that give its result come first.
fn parts(node: &mut Ast) -> Vec<&mut Ast> {
    match node {
        Ast::Subexpr { lhs, rhs, .. }
        | Ast::Projection { lhs, rhs, .. }
        | Ast::And { lhs, rhs, .. }
        | Ast::Or { lhs, rhs, .. }
        | Ast::Comparison { lhs, rhs, .. }
        | Ast::Condition {
            predicate: lhs,
            then: rhs,
            ..
        } => vec![rhs, lhs],
        Ast::Flatten { node, .. }
        | Ast::ObjectValues { node, .. }
        | Ast::Not { node, .. }
        | Ast::Expref { ast: node, .. } => vec![node],
        Ast::Function { args: all, .. } | Ast::MultiList { elements: all, .. } => {
            all.iter_mut().collect()
        }
        Ast::MultiHash { elements, .. } => {
            elements.iter_mut().map(|pair| &mut pair.value).collect()
        }
        Ast::Field { .. }
        | Ast::Identity { .. }
        | Ast::Index { .. }
        | Ast::Literal { .. }
        | Ast::Slice { .. } => Vec::new(),
    }
}

/// How many copies of its input a part of a query can make. Steps multiply, and the items of a list add up.
fn most_copies(node: &mut Ast) -> f64 {
    let below = Vec::from_iter(parts(node).into_iter().map(most_copies)).into_iter();
    match node {
        Ast::MultiList { .. } | Ast::MultiHash { .. } => below.sum::<f64>().max(1.0),
        Ast::Subexpr { .. } | Ast::Projection { .. } => below.product(),
        Ast::Function { name, args, .. } => {
            let own = match (name.as_str(), args.first()) {
                // `join` copies its separator once for each item.
                ("join", Some(Ast::Literal { value, .. })) => {
                    (value.as_string().map_or(0, String::len) as f64 / 2.0).max(2.0)
                }
                ("join", Some(_)) => f64::INFINITY,
                ("to_string", _) => 2.0,
                _ => 1.0,
            };
            own * below.product::<f64>()
        }
        _ => below.fold(1.0, f64::max),
    }
}

/// Makes the crate give Python's result, or returns the part for which it cannot.
fn adapt(node: &mut Ast, key_orders: &mut Vec<Vec<String>>) -> Result<(), String> {
    match node {
        Ast::Function { name, .. } if UNLIKE_PYTHON.contains(&name.as_str()) => {
            return Err(format!("{name}()"));
        }
        Ast::ObjectValues { .. } => return Err("*".into()),
        Ast::Slice { step, .. } => *step = (*step).clamp(-LARGEST_STEP, LARGEST_STEP),
        Ast::MultiHash { elements, .. } => {
            key_orders.push(elements.iter().map(|pair| pair.key.clone()).collect());
        }
        Ast::Comparison {
            comparator,
            lhs,
            rhs,
            offset,
        } if !matches!(comparator, Comparator::Equal | Comparator::NotEqual) => {
            let (offset, args) = (*offset, vec![*lhs.clone(), *rhs.clone()]);
            **lhs = Ast::Function {
                offset,
                name: ORDER.into(),
                args,
            };
            **rhs = Ast::Literal {
                offset,
                value: Variable::Number(0.into()).into(),
            };
        }
        _ => {}
    }
    parts(node)
        .into_iter()
        .try_for_each(|part| adapt(part, key_orders))
}

/// -1, 0 or 1. Python orders text as well as numbers, and fails for one of each.
fn order_of(pair: &[Rcvar], context: &mut Context<'_>) -> Result<Rcvar, JmespathError> {
    let can_be_ordered = |value: &Rcvar| value.is_string() || value.is_number();
    match pair {
        [one, other] if can_be_ordered(one) && one.get_type() == other.get_type() => {
            Ok(Variable::Number((one.cmp(other) as i8).into()).into())
        }
        _ if pair.iter().all(can_be_ordered) => {
            let reason = ErrorReason::Parse("text is compared with a number".into());
            Err(JmespathError::from_ctx(context, reason))
        }
        _ => Ok(Variable::Null.into()),
    }
}
