//! The variables and locals that a module uses as credentials, by paths such as `var.login.secret`.

use std::collections::BTreeMap;

use crate::state::rules::walk::{self, Spot};
use crate::state::terms::Fault;
use crate::state::tree::{Entry, Node, Shape};

/// Limits on paths bound the work on a file that is made to be slow. Each use is reported where it stands in any case.
const MOST_PATHS: usize = 50_000;
const LONGEST_PATH: usize = 6;
/// How many fields of one object are followed on to what it is made from.
const MOST_FIELDS: usize = 32;
/// How the parser spells an index that is not a literal.
const ANY_KEY: &str = "*";

#[derive(Clone, Default)]
pub(crate) struct Wanted(BTreeMap<String, Fault>);

/// A part of a definition that a path leads to, or through.
pub(crate) struct Reached<'a, 'p> {
    /// The last key on the way, and its line.
    pub key: &'a str,
    pub line: u32,
    pub node: Node<'a>,
    pub path: &'p str,
}

impl Wanted {
    pub(crate) fn add(&mut self, path: &str, fault: Fault) {
        let is_defined_here = path.starts_with("var.") || path.starts_with("local.");
        if is_defined_here && self.0.len() < MOST_PATHS && path.split('.').count() <= LONGEST_PATH {
            self.0.entry(path.to_owned()).or_insert(fault);
        }
    }

    /// Adds the references from which those parts of a definition are made that `known` wants.
    pub(crate) fn add_sources(&mut self, known: &Self, scope: &str, definition: Entry) {
        known.follow(scope, definition, &mut |reached| {
            for reference in walk::references(reached.node) {
                for (rest, fault) in known.from(reached.path).take(MOST_FIELDS) {
                    self.add(&format!("{reference}{rest}"), fault);
                }
            }
        });
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Calls `visit` for each part of a variable or a local that is used as a credential.
    pub(crate) fn credentials_in<'a>(
        &self,
        scope: &str,
        definition: Entry<'a>,
        visit: &mut dyn FnMut(Spot<'a>),
    ) {
        self.follow(scope, definition, &mut |reached| {
            if let Some(&fault) = self.0.get(reached.path) {
                visit(Spot::new(reached.key, reached.line, fault, reached.node));
            }
        });
    }

    /// What is left of each path that is `start`, or goes on from it.
    pub(crate) fn from(&self, start: &str) -> impl Iterator<Item = (&str, Fault)> {
        let below = self.0.range(format!("{start}.")..format!("{start}/"));
        self.0
            .get_key_value(start)
            .into_iter()
            .chain(below)
            .map(|(path, fault)| (&path[start.len()..], *fault))
    }

    /// Follows the wanted paths into the definition of a variable or a local.
    pub(crate) fn follow<'a>(
        &self,
        scope: &str,
        Entry {
            key,
            line,
            value: node,
        }: Entry<'a>,
        visit: &mut dyn FnMut(Reached<'a, '_>),
    ) {
        if !self.0.is_empty() {
            self.descend(
                Reached {
                    key,
                    line,
                    node,
                    path: &format!("{scope}.{key}"),
                },
                visit,
            );
        }
    }

    fn descend<'a>(&self, here: Reached<'a, '_>, visit: &mut dyn FnMut(Reached<'a, '_>)) {
        if self.from(here.path).next().is_none() {
            return;
        }
        for container in here.node.outcomes() {
            let mut step = |name: &str, key, line, node| {
                for name in [name, ANY_KEY] {
                    self.descend(
                        Reached {
                            key,
                            line,
                            node,
                            path: &format!("{}.{name}", here.path),
                        },
                        visit,
                    );
                }
            };
            match container.shape() {
                Shape::Map => container
                    .entries()
                    .for_each(|entry| step(entry.key, entry.key, entry.line, entry.value)),
                Shape::List => (container.children().enumerate()).for_each(|(index, item)| {
                    step(&index.to_string(), here.key, item.line(), item)
                }),
                _ => {}
            }
        }
        visit(here);
    }
}
