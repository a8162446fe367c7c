//! hcl-edit's parser, made to take what Terraform takes.

use hcl_edit::structure::Body;
use memchr::memmem;

use crate::state::error::Unreadable;
use crate::state::limits::SOURCE_DEPTH;

const LONGEST_OPERATOR_CHAIN: usize = 128;
const MOST_REPEATED_KEYS: usize = 100;

/// Parses `text`, whose line ends are LF. The spans in the result are offsets into `text` as it
/// is on return, which has the same lines.
pub fn parse(text: &mut String) -> Result<Body, Unreadable> {
    let mut renamed = 0;
    loop {
        let error = match hcl_edit::parser::parse_body(&join_lines(text)) {
            Ok(body) => return Ok(body),
            Err(error) => error,
        };
        // The error quotes the line, so only its kind and place are used.
        let message = error.message();
        let offset = text.floor_char_boundary(error.location().offset());
        let (before, rest) = text.split_at(offset);
        let quoted = rest.starts_with('"');
        if message.contains("nesting depth") {
            return Err(Unreadable::TooDeep(SOURCE_DEPTH));
        } else if message.contains("chained binary operators") {
            return Err(Unreadable::TooDeep(LONGEST_OPERATOR_CHAIN));
        } else if message.contains("redefined object key")
            && (quoted || rest.starts_with(is_name))
            && renamed < MOST_REPEATED_KEYS
        {
            // Terraform lets an object repeat a key. No rule reads an object, so the repeat can
            // go by another name.
            renamed += 1;
            text.insert_str(offset + usize::from(quoted), &format!("_{renamed}"));
        } else {
            return Err(Unreadable::Syntax {
                language: "HCL",
                line: before.matches('\n').count() + 1,
                column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
            });
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Scope<'a> {
    /// Just inside `{`, where `for` would start an expression.
    Opening,
    /// A body or an object, where a line end is a separator.
    Lines,
    /// Brackets, an interpolation or a `for`, where a line end is a space.
    Joined,
    Quoted,
    Heredoc(&'a str),
}

/// Blanks the line ends and line comments that HCL takes for a space. The parser fails on some of
/// them, such as one after `&&` in a `for`. Every offset stays as it was.
fn join_lines(text: &str) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut scopes = Vec::new();
    let mut rest = text;
    // Far deeper than the parser goes, so it will refuse the rest.
    while !rest.is_empty() && scopes.len() < 16 * SOURCE_DEPTH {
        let is_joined = scopes.last() == Some(&Scope::Joined);
        let length = match scopes.last() {
            Some(Scope::Quoted | Scope::Heredoc(_)) => template_token(rest, &mut scopes),
            _ => code_token(rest, &mut scopes),
        };
        let (token, after) = rest.split_at(rest.ceil_char_boundary(length));
        if is_joined && (token == "\n" || is_line_comment(token)) {
            joined.extend(token.bytes().map(|_| ' '));
        } else {
            joined.push_str(token);
        }
        rest = after;
    }
    joined + rest
}

/// Gives the length of the token that starts `rest`, and follows it in or out of a scope.
fn code_token<'a>(rest: &'a str, scopes: &mut Vec<Scope<'a>>) -> usize {
    if is_line_comment(rest) {
        return first_line(rest).len();
    }
    if let Some(comment) = rest.strip_prefix("/*") {
        return memmem::find(comment.as_bytes(), b"*/").map_or(rest.len(), |end| end + 4);
    }
    if let Some(scope @ Scope::Opening) = scopes.last_mut()
        && !rest.starts_with(char::is_whitespace)
    {
        // A block may have an argument named `for`.
        let after_for = rest.strip_prefix("for").filter(|s| !s.starts_with(is_name));
        *scope = match after_for.is_some_and(|s| !s.trim_start().starts_with(['=', '{'])) {
            true => Scope::Joined,
            false => Scope::Lines,
        };
    }
    match rest.as_bytes() {
        [b'"', ..] => scopes.push(Scope::Quoted),
        [b'(' | b'[', ..] => scopes.push(Scope::Joined),
        [b'{', ..] => scopes.push(Scope::Opening),
        [b')' | b']' | b'}', ..] => drop(scopes.pop()),
        [b'<', b'<', ..] => {
            let opening = first_line(rest);
            scopes.push(Scope::Heredoc(opening.trim_start_matches(['<', '-'])));
            return opening.len();
        }
        _ => {}
    }
    1
}

fn template_token(rest: &str, scopes: &mut Vec<Scope>) -> usize {
    match (scopes.last(), rest.as_bytes()) {
        (_, [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..]) => 3,
        (_, [b'$' | b'%', b'{', ..]) => {
            scopes.push(Scope::Joined);
            2
        }
        (Some(Scope::Quoted), [b'\\', ..]) => 2,
        (Some(Scope::Quoted), [b'"', ..]) => {
            scopes.pop();
            1
        }
        (Some(Scope::Heredoc(end)), [b'\n', ..]) if first_line(&rest[1..]).trim() == *end => {
            scopes.pop();
            1 + first_line(&rest[1..]).len()
        }
        _ => 1,
    }
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or(text)
}

fn is_line_comment(text: &str) -> bool {
    text.starts_with('#') || text.starts_with("//")
}

fn is_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}
