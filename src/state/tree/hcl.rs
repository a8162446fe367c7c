//! HCL's native syntax. A block becomes nested maps, one for each label, as in `.tf.json`.
//!
//! The HCL crates backtrack, are quadratic in the size of a map, and cannot be stopped.

use super::{Lines, Mark, Node, Shape, Slot, Tree};
use crate::state::error::Unreadable;
use crate::state::limits::SOURCE_DEPTH;

const OPERATORS: &[&str] = &[
    "||", "&&", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%",
];
/// These functions only wrap their argument, which is in the file all the same.
const WRAPPERS: &[&str] = &[
    "chomp",
    "jsonencode",
    "nonsensitive",
    "sensitive",
    "tomap",
    "tostring",
    "trimspace",
];
/// Each of these can return any of its arguments from this position on.
const SELECTORS: &[(&str, usize)] = &[
    ("base64decode", 0),
    ("coalesce", 0),
    ("concat", 0),
    ("get_env", 1),
    ("lookup", 2),
    ("merge", 0),
    ("try", 0),
];

/// The key of the entry that stands for the arguments or blocks which an interpolation supplies.
pub(crate) const GAP: &str = "${}";

type Parsed<T = ()> = Result<T, Unreadable>;

/// Parses a file whose line ends are LF.
pub(crate) fn parse(text: &str) -> Parsed<Tree> {
    let mut tree = Tree::default();
    Parser::new(text, 1, &mut tree).file()?;
    Ok(tree)
}

/// The name that follows a text's first comments, which may be empty, and the text after it.
pub(crate) fn first_name(text: &str) -> (&str, &str) {
    let comments = text.len() - Parser::new(text, 1, &mut Tree::default()).skip(true).len();
    let code = &text[comments..];
    code.split_at(code.find(|c| !is_name(c)).unwrap_or(code.len()))
}

/// Parses the HCL in a string, such as Terragrunt generates. Lines are those of the outer file.
pub(crate) fn parse_embedded(string: Node, key_line: u32) -> Parsed<Tree> {
    let mut tree = Tree::default();
    let mut parser = Parser::new(string.text(), string.line(), &mut tree);
    parser.is_embedded = true;
    parser.file()?;
    // Only a heredoc's text starts below its key. The line ends in any other string are escapes.
    if string.line() == key_line {
        tree.slots
            .iter_mut()
            .for_each(|slot| *slot = Slot::new(slot.shape(), key_line, slot.link));
    }
    Ok(tree)
}

/// Adds a string of a `.tf.json` file, where every string is a template.
pub(super) fn push_template(tree: &mut Tree, text: &str, line: u32) {
    let mark = tree.mark();
    if Parser::new(text, line, tree).template(End::Input).is_err() {
        tree.cut(mark);
        tree.push(Shape::Text, line, text);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum End<'a> {
    Quote,
    Heredoc(&'a str),
    Input,
}

struct Parser<'a> {
    rest: &'a str,
    lines: Lines<'a>,
    tree: &'a mut Tree,
    depth: usize,
    /// The outer string's interpolations can stand for any argument, block or value.
    is_embedded: bool,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, first_line: u32, tree: &'a mut Tree) -> Self {
        Self {
            rest: text,
            lines: Lines::new(text, first_line),
            tree,
            depth: 0,
            is_embedded: false,
        }
    }

    fn file(&mut self) -> Parsed {
        self.body()?;
        self.require(self.rest.is_empty())
    }

    fn body(&mut self) -> Parsed {
        let map = self.open(Shape::Map);
        while !self.skip(true).is_empty() && !self.rest.starts_with('}') {
            if self.is_embedded && self.rest.starts_with("${") {
                self.push(Shape::Text, GAP);
                self.open(Shape::Computed);
                self.discard(Self::operand, false)?;
                continue;
            }
            let name = self.name()?;
            self.push(Shape::Text, name);
            if self.eat("=", false) {
                self.expression(false)?
            } else {
                self.nested(Self::block)?
            }
            self.end_item()?;
        }
        self.tree.close(map);
        Ok(())
    }

    /// Reads the labels and the body of a block.
    fn block(&mut self) -> Parsed {
        if self.eat("{", false) {
            self.body()?;
            return self.expect("}");
        }
        let map = self.open(Shape::Map);
        if self.eat("\"", false) {
            self.template(End::Quote)?;
        } else {
            let label = self.name()?;
            self.push(Shape::Text, label);
        }
        self.nested(Self::block)?;
        self.tree.close(map);
        Ok(())
    }

    fn end_item(&mut self) -> Parsed {
        let rest = self.skip(false);
        self.require(rest.is_empty() || rest.starts_with(['\n', '}']))
    }

    /// Adds one node. Inside brackets, where `multiline` is true, a line end is only a space.
    fn expression(&mut self, multiline: bool) -> Parsed {
        self.nested(|this| {
            let start = this.tree.mark();
            this.operand(multiline)?;
            while this.operator(multiline) {
                this.operand(multiline)?;
                this.make_computed(start);
            }
            if this.eat("?", multiline) {
                this.make_computed(start);
                this.expression(multiline)?;
                this.expect(":")?;
                this.expression(multiline)?;
                this.tree.close(start);
            }
            Ok(())
        })
    }

    fn operator(&mut self, multiline: bool) -> bool {
        self.skip(multiline)
            .starts_with(|c| "|&=!<>+-*/%".contains(c))
            && OPERATORS.iter().any(|operator| self.eat(operator, false))
    }

    fn operand(&mut self, multiline: bool) -> Parsed {
        let (start, mut is_negated) = (self.tree.mark(), false);
        while self.eat("!", true) || self.eat("-", true) {
            is_negated = true;
        }
        let mut reference = self.primary(multiline)?.map(str::to_owned);
        while let Some(step) = self.traversal_step(multiline)? {
            match &mut reference {
                Some(path) => path.extend([".", &step]),
                None => self.make_computed(start),
            }
        }
        if let Some(path) = reference {
            self.push(Shape::Reference, &path);
        }
        if is_negated {
            self.make_computed(start);
        }
        Ok(())
    }

    /// Adds one node, or else returns the name that starts a reference.
    fn primary(&mut self, multiline: bool) -> Parsed<Option<&'a str>> {
        if self.eat("\"", false) {
            self.template(End::Quote)?;
        } else if self.eat("<<", false) {
            self.eat("-", false);
            let delimiter = self.name()?;
            let has_line_end = self.eat("\n", false);
            self.require(has_line_end)?;
            self.template(End::Heredoc(delimiter))?;
        } else if self.eat("(", false) {
            self.expression(true)?;
            self.expect(")")?;
        } else if self.is_embedded && self.eat("${", false) {
            self.interpolation()?;
        } else if self.eat("[", false) {
            self.collection(Shape::List, "]")?;
        } else if self.eat("{", false) {
            self.collection(Shape::Map, "}")?;
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            let number = self.take_while(|c| c.is_ascii_digit() || "eE".contains(c));
            self.push(Shape::Text, number);
        } else {
            let mut name = self.name()?;
            while self.eat("::", multiline) {
                self.skip(multiline);
                name = self.name()?;
            }
            match name {
                _ if self.eat("(", multiline) => self.call(name)?,
                "true" | "false" => self.push(Shape::Text, name),
                "null" => _ = self.open(Shape::Null),
                _ => return Ok(Some(name)),
            }
        }
        Ok(None)
    }

    /// Reads one `.name` or `[index]`. A number's fraction passes for one too.
    fn traversal_step(&mut self, multiline: bool) -> Parsed<Option<String>> {
        if !self.skip(multiline).starts_with("...") && self.eat(".", false) {
            let is_splat = self.eat("*", true);
            return Ok(Some(if is_splat { "*" } else { self.name()? }.to_owned()));
        }
        if !self.eat("[", false) {
            return Ok(None);
        }
        let (start, mut step) = (self.tree.mark(), "*".to_owned());
        if !self.eat("*", true) {
            self.expression(true)?;
            let index = self.tree.node(start.slot);
            if index.shape() == Shape::Text {
                index.text().clone_into(&mut step);
            }
            self.tree.cut(start);
        }
        self.expect("]").map(|()| Some(step))
    }

    fn call(&mut self, function: &str) -> Parsed {
        let start = self.tree.mark();
        let is_wrapper = WRAPPERS.contains(&function) && !self.skip(true).starts_with(')');
        let kept = match SELECTORS.iter().find(|(name, _)| *name == function) {
            Some((_, first)) => *first..usize::MAX,
            None => 0..usize::from(is_wrapper),
        };
        if !is_wrapper {
            self.open(Shape::Computed);
        }
        let mut position = 0;
        while !self.eat(")", true) {
            if kept.contains(&position) {
                self.expression(true)?
            } else {
                self.discard(Self::expression, true)?
            }
            self.eat("...", true);
            self.separator(")")?;
            position += 1;
        }
        if !is_wrapper {
            self.tree.close(start);
        }
        Ok(())
    }

    fn collection(&mut self, shape: Shape, end: &str) -> Parsed {
        let container = self.open(shape);
        let before = self.skip(true);
        // An object may have a key named `for`.
        if self.keyword("for") && self.skip(true).starts_with(is_name) {
            self.for_expression()?;
            self.make_computed(container);
            return self.expect(end);
        }
        self.rest = before;
        while !self.eat(end, true) {
            self.expression(shape == Shape::List)?;
            if shape == Shape::List {
                self.separator(end)?;
                continue;
            }
            if !self.eat("=", false) {
                self.expect(":")?;
            }
            self.expression(false)?;
            if !self.eat(",", false) {
                self.end_item()?;
            }
        }
        self.tree.close(container);
        Ok(())
    }

    fn for_expression(&mut self) -> Parsed {
        self.for_clause()?;
        self.expect(":")?;
        self.expression(true)?;
        if self.eat("=>", true) {
            self.expression(true)?;
            self.eat("...", true);
        }
        if self.keyword("if") {
            self.expression(true)?;
        }
        Ok(())
    }

    /// Reads `key, value in collection`.
    fn for_clause(&mut self) -> Parsed {
        while self.skip(true).starts_with(is_name) && self.name().is_ok() && self.eat(",", true) {}
        let has_keyword = self.keyword("in");
        self.require(has_keyword)?;
        self.expression(true)
    }

    fn separator(&mut self, end: &str) -> Parsed {
        let is_separated = self.eat(",", true) || self.rest.starts_with(end);
        self.require(is_separated)
    }

    /// Reads a string from just after its opening.
    fn template(&mut self, end: End) -> Parsed {
        let (start, line, whole) = (self.tree.mark(), self.lines.of(self.rest), self.rest.len());
        let (mut text, mut shape) = (String::new(), Shape::Text);
        let mut at_line_start = true;
        while !self.ends(end, at_line_start) {
            let before = self.rest;
            at_line_start = before.starts_with('\n');
            match before.as_bytes() {
                [] => return Err(self.invalid()),
                [b'\n', ..] if end == End::Quote => return Err(self.invalid()),
                [b'\\', ..] if end == End::Quote => text.push(self.escape()?),
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => text += &self.take(3)[1..],
                [b'$', b'{', ..] => {
                    self.take(2);
                    self.interpolation()?;
                    // A string that is only an interpolation has the value of its expression.
                    if before.len() == whole && self.ends(end, false) {
                        return Ok(());
                    }
                    match self.tree.node(start.slot) {
                        value if value.shape() == Shape::Text => text += value.text(),
                        _ => {
                            shape = Shape::Template;
                            text += &before[..before.len() - self.rest.len()];
                        }
                    }
                }
                [b'%', b'{', ..] => {
                    self.directive()?;
                    shape = Shape::Template;
                    text.extend(before[..before.len() - self.rest.len()].matches('\n'));
                }
                [b'\n' | b'"' | b'\\' | b'$' | b'%', ..] => text += self.take(1),
                _ => text += self.take_while(|c| !matches!(c, '\n' | '"' | '\\' | '$' | '%')),
            }
            self.tree.cut(start);
        }
        self.tree.push(shape, line, &text);
        Ok(())
    }

    /// Reads the end of a string, if it comes next.
    fn ends(&mut self, end: End, at_line_start: bool) -> bool {
        let after = match end {
            End::Input => self.rest.is_empty().then_some(self.rest),
            End::Quote => self.rest.strip_prefix('"'),
            End::Heredoc(_) if !at_line_start => None,
            End::Heredoc(delimiter) => (self.rest.trim_start_matches(is_space))
                .strip_prefix(delimiter)
                .map(|after| after.trim_start_matches(is_space))
                .filter(|after| after.is_empty() || after.starts_with('\n')),
        };
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn escape(&mut self) -> Parsed<char> {
        let code = |length: usize| {
            let code = u32::from_str_radix(self.rest.get(2..length)?, 16).ok()?;
            Some((char::from_u32(code)?, length))
        };
        let escape = match self.rest.as_bytes().get(1) {
            Some(b'n') => Some(('\n', 2)),
            Some(b'r' | b't' | b'b' | b'f') => Some((' ', 2)),
            Some(&byte @ (b'"' | b'\\' | b'/')) => Some((byte.into(), 2)),
            Some(b'u') => code(6),
            Some(b'U') => code(10),
            _ => None,
        };
        let (character, length) = escape.ok_or_else(|| self.invalid())?;
        self.take(length);
        Ok(character)
    }

    fn interpolation(&mut self) -> Parsed {
        self.eat("~", false);
        self.expression(true)?;
        self.eat("~", true);
        self.expect("}")
    }

    fn directive(&mut self) -> Parsed {
        self.take(2);
        self.eat("~", false);
        if self.keyword("if") {
            self.expression(true)?;
        } else if self.keyword("for") {
            self.for_clause()?;
        } else {
            self.name()?;
        }
        self.eat("~", true);
        self.expect("}")
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth > SOURCE_DEPTH {
            return Err(Unreadable::TooDeep(SOURCE_DEPTH));
        }
        self.depth += 1;
        let outcome = parse(self);
        self.depth -= 1;
        outcome
    }

    fn discard(&mut self, parse: fn(&mut Self, bool) -> Parsed, multiline: bool) -> Parsed {
        let start = self.tree.mark();
        parse(self, multiline).map(|()| self.tree.cut(start))
    }

    /// Replaces all that was added since `start` with one computed node.
    fn make_computed(&mut self, start: Mark) {
        self.tree.cut(start);
        self.open(Shape::Computed);
    }

    fn open(&mut self, shape: Shape) -> Mark {
        self.tree.open(shape, self.lines.of(self.rest))
    }

    fn push(&mut self, shape: Shape, text: &str) {
        self.tree.push(shape, self.lines.of(self.rest), text);
    }

    /// Passes over spaces and comments, and returns what follows them.
    fn skip(&mut self, line_ends_too: bool) -> &'a str {
        loop {
            let length = match self.rest.as_bytes() {
                [b' ' | b'\t', ..] => 1,
                [b'\n', ..] if line_ends_too => 1,
                [b'#', ..] | [b'/', b'/', ..] => self.rest.find('\n').unwrap_or(self.rest.len()),
                [b'/', b'*', ..] => match self.rest[2..].find("*/") {
                    Some(end) => end + 4,
                    None => return self.rest,
                },
                _ => return self.rest,
            };
            self.take(length);
        }
    }

    fn eat(&mut self, token: &str, after_line_ends: bool) -> bool {
        let after = self.skip(after_line_ends).strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn keyword(&mut self, word: &str) -> bool {
        let after = self.skip(true).strip_prefix(word);
        after.is_some_and(|after| !after.starts_with(is_name)) && self.eat(word, false)
    }

    fn expect(&mut self, token: &str) -> Parsed {
        let is_next = self.eat(token, true);
        self.require(is_next)
    }

    fn name(&mut self) -> Parsed<&'a str> {
        let name = self.take_while(is_name);
        self.require(!name.is_empty()).map(|()| name)
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !test(c)).unwrap_or(self.rest.len()))
    }

    fn require(&mut self, condition: bool) -> Parsed {
        condition.then_some(()).ok_or_else(|| self.invalid())
    }

    fn invalid(&mut self) -> Unreadable {
        let before = &self.lines.text[..self.lines.offset_of(self.rest)];
        Unreadable::Syntax {
            language: "HCL",
            line: self.lines.of(self.rest) as usize,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
        }
    }
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-' || !(c.is_ascii() || c.is_whitespace())
}

fn is_space(c: char) -> bool {
    c == ' ' || c == '\t'
}
