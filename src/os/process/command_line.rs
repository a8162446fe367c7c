//! A Windows command line is one string, which each program splits by rules of its own.

/// What follows the first `count` words, as they are split for this program.
pub(super) fn after_words(line: &[u16], count: usize) -> &[u16] {
    let is_blank = |unit: u16| unit == u16::from(b' ') || unit == u16::from(b'\t');
    let mut rest = line;
    for word in 0..count {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let end = rest.iter().position(|&unit| {
            is_quoted ^= unit == u16::from(b'"') && !is_escaped;
            // The program's own name has no escapes.
            is_escaped = word > 0 && unit == u16::from(b'\\') && !is_escaped;
            is_blank(unit) && !is_quoted
        });
        rest = &rest[end.unwrap_or(rest.len())..];
        rest = &rest[rest.iter().take_while(|&&unit| is_blank(unit)).count()..];
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_keeps_its_quotes_and_its_blanks() {
        for (line, count, rest) in [
            (
                r#"azbroker exec -- cmd /c "a  "b c"""#,
                4,
                r#"/c "a  "b c"""#,
            ),
            (r#""C:\Program Files\"azbroker  exec x"#, 2, "x"),
            ("a \"b \\\" c\"\t \"\" d", 3, "d"),
            (r#"a "b\\" c "d e""#, 3, r#""d e""#),
            (r#"a "b "" c" d"#, 2, "d"),
            ("a b", 2, ""),
            ("a \"b c", 3, ""),
        ] {
            let units = Vec::from_iter(line.encode_utf16());
            assert_eq!(
                String::from_utf16_lossy(after_words(&units, count)),
                rest,
                "{line}"
            );
        }
    }
}
