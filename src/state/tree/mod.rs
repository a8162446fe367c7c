//! One compact tree for HCL, JSON and YAML, so that one reader serves every syntax of a file.
//!
//! Each parser makes one pass and never backtracks, so time and memory are linear in the input.

pub(crate) mod hcl;
pub(crate) mod json;
pub(crate) mod msgpack;
pub(crate) mod yaml;

use std::collections::HashSet;
use std::iter;

use strum::VariantArray;

/// YAML merges the maps under this key into the map that holds it.
const MERGE_KEY: &str = "<<";
const SHAPE_BITS: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq, VariantArray)]
pub(crate) enum Shape {
    Null,
    /// A string, a number or a boolean.
    Text,
    /// A string with interpolations, which stay in its text as they were written.
    Template,
    /// A name such as `var.creds.secret`. An index that is not a literal reads `*`.
    Reference,
    List,
    /// Its children are keys and values by turns.
    Map,
    /// Any other expression. Its children are the parts that can become its value.
    Computed,
    /// It stands for an earlier node of a YAML file. Readers only ever see that node.
    Alias,
}

/// The nodes lie in document order, at 8 bytes each.
#[derive(Default)]
pub(crate) struct Tree {
    slots: Vec<Slot>,
    /// The text of every node, each followed by a NUL.
    texts: String,
    has_merges: bool,
}

struct Slot {
    /// The line, above [`SHAPE_BITS`] bits for the shape. No input is long enough to need more.
    line_and_shape: u32,
    /// The offset of a text, the index after a container's last descendant, or an alias's target.
    link: u32,
}

impl Slot {
    fn new(shape: Shape, line: u32, link: u32) -> Self {
        Self {
            line_and_shape: line << SHAPE_BITS | shape as u32,
            link,
        }
    }

    fn shape(&self) -> Shape {
        Shape::VARIANTS[self.line_and_shape as usize % (1 << SHAPE_BITS)]
    }
}

/// A place in a tree that is being built.
#[derive(Clone, Copy)]
struct Mark {
    slot: usize,
    text: usize,
}

impl Tree {
    pub(crate) fn root(&self) -> Node<'_> {
        self.node(0)
    }

    fn node(&self, index: usize) -> Node<'_> {
        let slot = &self.slots[index];
        let index = if slot.shape() == Shape::Alias {
            slot.link as usize
        } else {
            index
        };
        Node { tree: self, index }
    }

    fn mark(&self) -> Mark {
        let (slot, text) = (self.slots.len(), self.texts.len());
        Mark { slot, text }
    }

    /// Forgets all that was added since `mark`.
    fn cut(&mut self, mark: Mark) {
        self.slots.truncate(mark.slot);
        self.texts.truncate(mark.text);
    }

    /// Adds a node with no text. A container stays empty unless it is closed later.
    fn open(&mut self, shape: Shape, line: u32) -> Mark {
        let mark = self.mark();
        let link = mark.slot as u32 + 1;
        self.slots.push(Slot::new(shape, line, link));
        mark
    }

    fn close(&mut self, container: Mark) {
        self.slots[container.slot].link = self.slots.len() as u32;
    }

    fn push(&mut self, shape: Shape, line: u32, text: &str) {
        let link = self.texts.len() as u32;
        self.slots.push(Slot::new(shape, line, link));
        if text.contains('\0') {
            self.texts += &text.replace('\0', "?")
        } else {
            self.texts += text
        }
        self.texts.push('\0');
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    tree: &'a Tree,
    index: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: &'a str,
    pub line: u32,
    pub value: Node<'a>,
}

pub(crate) type Items<'a, T> = Box<dyn Iterator<Item = T> + 'a>;

impl<'a> Node<'a> {
    pub(crate) fn shape(self) -> Shape {
        self.tree.slots[self.index].shape()
    }

    pub(crate) fn line(self) -> u32 {
        self.tree.slots[self.index].line_and_shape >> SHAPE_BITS
    }

    /// Empty for a node that has no text.
    pub(crate) fn text(self) -> &'a str {
        let link = self.tree.slots[self.index].link;
        if !matches!(
            self.shape(),
            Shape::Text | Shape::Template | Shape::Reference
        ) {
            return "";
        }
        let rest = &self.tree.texts[link as usize..];
        rest.split_once('\0').map_or(rest, |(text, _)| text)
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Self> + use<'a> {
        let Self { tree, index } = self;
        let after = move |index: usize| match tree.slots[index].shape() {
            Shape::List | Shape::Map | Shape::Computed => tree.slots[index].link as usize,
            _ => index + 1,
        };
        let inside = move |child: usize| (child < after(index)).then_some(child);
        iter::successors(inside(index + 1), move |&child| inside(after(child)))
            .map(move |child| tree.node(child))
    }

    /// What this expression can evaluate to, as far as the file shows.
    pub(crate) fn outcomes(self) -> Items<'a, Self> {
        match self.shape() {
            Shape::Computed => Box::new(self.children().flat_map(Self::outcomes)),
            _ => Box::new(iter::once(self)),
        }
    }

    /// A map's entries. A list gives the entries of all its maps, which is how Terraform's JSON
    /// syntax repeats a block.
    pub(crate) fn entries(self) -> Items<'a, Entry<'a>> {
        if self.shape() != Shape::Map {
            return Box::new(self.children().flat_map(Self::entries));
        }
        if !self.tree.has_merges || self.pairs().all(|entry| entry.key != MERGE_KEY) {
            return Box::new(self.pairs());
        }
        let own = move || self.pairs().filter(|entry| entry.key != MERGE_KEY);
        let mut seen: HashSet<_> = own().map(|entry| entry.key).collect();
        let merged = self
            .pairs()
            .filter(|entry| entry.key == MERGE_KEY)
            .flat_map(|entry| entry.value.entries());
        Box::new(own().chain(merged.filter(move |entry| seen.insert(entry.key))))
    }

    /// The bodies of a block, which Terraform's JSON syntax may give as a list.
    pub(crate) fn bodies(self) -> Items<'a, Self> {
        match self.shape() {
            Shape::List => Box::new(self.children()),
            _ => Box::new(iter::once(self)),
        }
    }

    /// The entry of a map that has exactly one.
    pub(crate) fn only_entry(self) -> Option<Entry<'a>> {
        let mut pairs = (self.shape() == Shape::Map).then(|| self.pairs())?;
        let first = pairs.next()?;
        pairs.next().is_none().then_some(first)
    }

    /// Every scalar becomes a string.
    pub(crate) fn to_json(self) -> String {
        let mut json = String::new();
        self.write_json(&mut json);
        json
    }

    fn write_json(self, json: &mut String) {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let (brackets, items): (_, Items<_>) = match self.shape() {
            Shape::Map => (
                ['{', '}'],
                Box::new(self.entries().map(|entry| (Some(entry.key), entry.value))),
            ),
            Shape::List => (
                ['[', ']'],
                Box::new(self.children().map(|item| (None, item))),
            ),
            Shape::Text => return json.push_str(&quoted(self.text())),
            _ => return json.push_str("null"),
        };
        json.push(brackets[0]);
        for (index, (key, value)) in items.enumerate() {
            json.extend((index > 0).then_some(','));
            json.extend(key.map(|key| quoted(key) + ":"));
            value.write_json(json);
        }
        json.push(brackets[1]);
    }

    fn pairs(self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let mut children = self.children();
        iter::from_fn(move || {
            let (key, value) = (children.next()?, children.next()?);
            let (key, line) = (key.text(), key.line());
            Some(Entry { key, line, value })
        })
    }

    /// Every node at a path such as `data/*/config`. Keys match in any case, as Go reads JSON.
    pub(crate) fn all(self, path: &'a str) -> Items<'a, Self> {
        let start: Items<Self> = Box::new(iter::once(self));
        path.split('/').fold(start, |nodes, step| {
            let entries = nodes.flat_map(Self::entries);
            let matching = entries.filter(move |e| step == "*" || step.eq_ignore_ascii_case(e.key));
            Box::new(matching.map(|entry| entry.value))
        })
    }

    pub(crate) fn get(self, path: &'a str) -> Option<Self> {
        self.all(path).next()
    }

    /// The string at `path`, if it is a literal.
    pub(crate) fn literal(self, path: &'a str) -> Option<&'a str> {
        let node = self.get(path).filter(|node| node.shape() == Shape::Text);
        node.map(Self::text)
    }

    /// The entries of every node at `path`.
    pub(crate) fn entries_at(self, path: &'a str) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.all(path).flat_map(Self::entries)
    }
}

/// Turns offsets into line numbers. It counts from the last offset, so a pass stays linear.
#[derive(Clone, Copy)]
pub(crate) struct Lines<'a> {
    text: &'a str,
    offset: usize,
    line: u32,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: &'a str, first: u32) -> Self {
        let (offset, line) = (0, first);
        Self { text, offset, line }
    }

    pub(crate) fn at(&mut self, offset: usize) -> u32 {
        let between = &self.text.as_bytes()[self.offset.min(offset)..self.offset.max(offset)];
        let breaks = memchr::memchr_iter(b'\n', between).count() as u32;
        self.line = if offset < self.offset {
            self.line - breaks
        } else {
            self.line + breaks
        };
        self.offset = offset;
        self.line
    }

    /// The offset of `part`, which must be a slice of the text.
    pub(crate) fn offset_of(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.text.as_ptr().addr()
    }

    pub(crate) fn of(&mut self, part: &str) -> u32 {
        self.at(self.offset_of(part))
    }
}
