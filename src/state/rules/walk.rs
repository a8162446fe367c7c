//! Finds the sign-in settings in a tree, however deep they lie in blocks, maps and command lines.

use super::Violation;
use crate::state::keys::Provider;
use crate::state::placeholder::is_placeholder;
use crate::state::terms::{Fault, Meaning, Value};
use crate::state::tree::{Entry, Node, Shape};

/// Under these keys lie the arguments of a child process.
const ARGUMENT_LISTS: &[&str] = &["args", "arguments", "execute"];
/// How kubelogin is given a secret.
const SECRET_FLAGS: &[&str] = &[
    "--client-secret",
    "--client-certificate-password",
    "--password",
];
/// What may come before `NAME=VALUE` in one of Terraform's arguments.
const ASSIGNING_FLAGS: &[&str] = &[BACKEND_FLAG, "var="];
const BACKEND_FLAG: &str = "backend-config=";

/// One sign-in setting.
pub(crate) struct Spot<'a> {
    pub key: &'a str,
    pub line: u32,
    pub fault: Fault,
    pub meaning: Meaning,
    pub node: Node<'a>,
    /// Where the value starts in the node's text, when that is `NAME=VALUE`.
    offset: usize,
}

impl<'a> Spot<'a> {
    pub(crate) fn new(key: &'a str, line: u32, fault: Fault, node: Node<'a>) -> Self {
        Self {
            key,
            line,
            fault,
            meaning: Meaning::Guessed,
            node: unwrapped(node),
            offset: 0,
        }
    }

    pub(crate) fn violation(&self) -> Option<Violation> {
        Violation::of(self.key, self.line, self.fault, &self.value())
    }

    fn value(&self) -> Value {
        if self.node.shape() == Shape::Text {
            return Value::Clear(self.node.text()[self.offset..].to_owned());
        }
        // A fallback, as in `get_env("NAME", "value")`, is in the file whether or not it is used.
        let is_fallback =
            |node: &Node| node.shape() == Shape::Text && !is_placeholder(self.key, node.text());
        if self.fault.is_credential()
            && let Some(fallback) = self.node.outcomes().find(is_fallback)
        {
            return Value::Clear(fallback.text().to_owned());
        }
        value_of(self.node)
    }

    /// The names, such as `var.secret`, from which the value may come.
    pub(crate) fn references(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        references(self.node)
    }
}

pub(crate) fn references(node: Node<'_>) -> impl Iterator<Item = &str> {
    node.outcomes()
        .filter(|node| node.shape() == Shape::Reference)
        .map(Node::text)
}

pub(crate) fn value_of(node: Node) -> Value {
    match node.shape() {
        Shape::Null => Value::Unset,
        Shape::Text => Value::Clear(node.text().to_owned()),
        Shape::List if node.children().next().is_none() => Value::Clear("[]".to_owned()),
        // A Pulumi secret is a map with its text or its ciphertext.
        Shape::Map if let Some(json) = node.literal("plaintext") => Value::from_json(json),
        Shape::Map
            if node
                .get("ciphertext")
                .or_else(|| node.get("secure"))
                .is_some() =>
        {
            Value::Encrypted
        }
        _ => Value::Computed,
    }
}

/// Calls `visit` for each of `provider`'s sign-in settings in `body`.
pub(crate) fn settings<'a>(provider: Provider, body: Node<'a>, visit: &mut dyn FnMut(Spot<'a>)) {
    if body.shape() != Shape::Map {
        return body
            .children()
            .for_each(|part| settings(provider, part, visit));
    }
    let provider = provider.beside(body.entries().map(|entry| entry.key));
    body.entries()
        .for_each(|entry| setting(provider, entry, visit));
}

/// Does the same for one entry of a body.
pub(crate) fn setting<'a>(provider: Provider, entry: Entry<'a>, visit: &mut dyn FnMut(Spot<'a>)) {
    let value = unwrapped(entry.value);
    if let Some(fault) = provider.fault_of(entry.key) {
        visit(Spot {
            meaning: provider.meaning(),
            ..Spot::new(entry.key, entry.line, fault, value)
        });
    } else if ARGUMENT_LISTS.contains(&entry.key) {
        value.outcomes().for_each(|list| arguments(list, visit));
    } else if value.children().next().is_some() {
        settings(provider.inside(entry.key), value, visit);
    }
}

/// Reads `--flag VALUE`, `--flag=VALUE` and `-backend-config=NAME=VALUE`.
pub(crate) fn arguments<'a>(list: Node<'a>, visit: &mut dyn FnMut(Spot<'a>)) {
    let mut words = list.children().peekable();
    while let Some(word) = words.next() {
        let (text, line) = (word.text(), word.line());
        let Some(flag) = SECRET_FLAGS
            .iter()
            .find(|flag| text.split('=').next() == Some(flag))
        else {
            let bare = text.trim_start_matches('-');
            let assignment = ASSIGNING_FLAGS
                .iter()
                .find_map(|flag| bare.strip_prefix(flag));
            let assignment = assignment.or((bare == text).then_some(text));
            let provider = if bare.starts_with(BACKEND_FLAG) {
                Provider::TerraformBackend
            } else {
                Provider::Variables {
                    are_for_azure: true,
                }
            };
            if let Some((name, value)) =
                assignment.and_then(|assignment| assignment.split_once('='))
                && let Some(fault) = provider.fault_of(name)
            {
                visit(Spot {
                    offset: text.len() - value.len(),
                    meaning: provider.meaning(),
                    ..Spot::new(name, line, fault, word)
                });
            }
            continue;
        };
        let key = flag.trim_start_matches('-');
        if text.len() > flag.len() {
            visit(Spot {
                offset: flag.len() + 1,
                ..Spot::new(key, line, Fault::Secret, word)
            });
        } else if let Some(&value) = words.peek() {
            visit(Spot::new(key, line, Fault::Secret, value));
        }
    }
}

/// A plan's JSON wraps each literal of the configuration.
fn unwrapped(node: Node<'_>) -> Node<'_> {
    let wrapper = node
        .only_entry()
        .filter(|entry| entry.key == "constant_value");
    wrapper.map_or(node, |entry| entry.value)
}
