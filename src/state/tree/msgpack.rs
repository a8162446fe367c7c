//! MessagePack as a tree, the way that Terraform writes a value into a saved plan. Every node has line 1.

use rmpv::ValueRef;
use rmpv::decode::{Error, read_value_ref_with_max_depth};

use super::{Shape, Tree};
use crate::state::error::Unreadable;
use crate::state::limits::{SOURCE_BYTES, SOURCE_DEPTH};

/// The decoder counts each level twice, and a string at the bottom thrice.
const DECODER_DEPTH: usize = SOURCE_DEPTH * 2 + 3;

pub(crate) fn parse(mut bytes: &[u8]) -> Result<Tree, Unreadable> {
    if bytes.len() as u64 > SOURCE_BYTES {
        return Err(Unreadable::TooLarge(SOURCE_BYTES));
    }
    let value =
        read_value_ref_with_max_depth(&mut bytes, DECODER_DEPTH).map_err(|error| match error {
            Error::DepthLimitExceeded => Unreadable::TooDeep(SOURCE_DEPTH),
            _ => Unreadable::Damaged("MessagePack"),
        })?;
    let mut tree = Tree::default();
    add(&mut tree, &value);
    Ok(tree)
}

fn add(tree: &mut Tree, value: &ValueRef) {
    match value {
        ValueRef::Nil => _ = tree.open(Shape::Null, 1),
        // An extension stands for a value that is known only after the apply.
        ValueRef::Ext(..) | ValueRef::Binary(_) => _ = tree.open(Shape::Computed, 1),
        ValueRef::String(text) => tree.push(Shape::Text, 1, text.as_str().unwrap_or_default()),
        // A value of no fixed type follows its type.
        ValueRef::Array(items) if let [ValueRef::Binary(_), typed] = &items[..] => add(tree, typed),
        ValueRef::Array(items) => {
            let list = tree.open(Shape::List, 1);
            items.iter().for_each(|item| add(tree, item));
            tree.close(list);
        }
        ValueRef::Map(entries) => {
            let map = tree.open(Shape::Map, 1);
            for (key, value) in entries {
                add(tree, key);
                add(tree, value);
            }
            tree.close(map);
        }
        scalar => tree.push(Shape::Text, 1, &scalar.to_string()),
    }
}
