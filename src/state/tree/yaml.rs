//! YAML, read without recursion and bounded in depth and in what aliases expand to.

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle};

use super::{MERGE_KEY, Mark, Shape, Tree};
use crate::state::error::Unreadable;
use crate::state::limits::{SOURCE_BYTES, SOURCE_DEPTH};

/// A node's slot, and its size and depth with every alias written out.
#[derive(Clone, Copy)]
struct Extent {
    slot: u32,
    size: u32,
    depth: u8,
}

/// The root is the list of the documents in `text`.
pub(crate) fn parse(text: &str) -> Result<Tree, Unreadable> {
    let mut tree = Tree::default();
    let documents = tree.open(Shape::List, 1);
    let mut open: Vec<(Mark, Extent, usize)> = Vec::new();
    // The parser numbers anchors from 1, and gives 0 for a node that has none.
    let mut anchors: Vec<Option<Extent>> = Vec::new();
    let mut aliased = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| match error.kind() {
            ErrorKind::RecursionLimitExceeded => Unreadable::TooDeep(SOURCE_DEPTH),
            _ => invalid(error.marker()),
        })?;
        let (line, slot) = (span.start.line() as u32, tree.mark().slot as u32);
        let extent = |length: usize, depth| Extent {
            slot,
            size: length as u32 + 1,
            depth,
        };
        let (node, anchor) = match event {
            Event::SequenceStart { .. } | Event::MappingStart { .. }
                if open.len() == SOURCE_DEPTH =>
            {
                return Err(Unreadable::TooDeep(SOURCE_DEPTH));
            }
            Event::SequenceStart { anchor_id, .. } => {
                open.push((tree.open(Shape::List, line), extent(0, 1), anchor_id));
                continue;
            }
            Event::MappingStart { anchor_id, .. } => {
                open.push((tree.open(Shape::Map, line), extent(0, 1), anchor_id));
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let (container, node, anchor) = open.pop().ok_or_else(|| invalid(&span.start))?;
                tree.close(container);
                (node, anchor)
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                match (style, &*value) {
                    (ScalarStyle::Plain { .. }, "" | "~" | "null" | "Null" | "NULL") => {
                        _ = tree.open(Shape::Null, line)
                    }
                    _ => tree.push(Shape::Text, line, &value),
                }
                tree.has_merges |= value == MERGE_KEY;
                (extent(value.len(), 0), anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                // An alias inside its own anchor finds nothing here, so there are no cycles.
                let node = anchors
                    .get(anchor_id)
                    .copied()
                    .flatten()
                    .ok_or_else(|| invalid(&span.start))?;
                aliased += u64::from(node.size);
                if aliased > SOURCE_BYTES {
                    return Err(Unreadable::TooManyAliases);
                }
                let alias = tree.open(Shape::Alias, line);
                tree.slots[alias.slot].link = node.slot;
                (node, 0)
            }
            _ => continue,
        };
        if open.len() + usize::from(node.depth) > SOURCE_DEPTH {
            return Err(Unreadable::TooDeep(SOURCE_DEPTH));
        }
        if anchor != 0 {
            anchors.resize(anchors.len().max(anchor + 1), None);
            anchors[anchor] = Some(node);
        }
        if let Some((_, parent, _)) = open.last_mut() {
            parent.size += node.size;
            parent.depth = parent.depth.max(node.depth + 1);
        }
    }
    tree.close(documents);
    Ok(tree)
}

fn invalid(place: &Marker) -> Unreadable {
    Unreadable::Syntax {
        language: "YAML",
        line: place.line(),
        column: place.col() + 1,
    }
}
