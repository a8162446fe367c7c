//! Reads what the product says about itself: its help, and its pages.

use crate::Sandbox;

/// Every command that `--help` lists, at any depth, as its words.
pub fn subcommands() -> Vec<Vec<String>> {
    let found = commands_below(&Sandbox::new(), &[]);
    assert!(
        found.iter().any(|words| *words == ["state", "scrub"]),
        "{found:?}"
    );
    found
}

fn commands_below(sandbox: &Sandbox, parent: &[String]) -> Vec<Vec<String>> {
    let with = |word: &str| [parent, &[word.to_owned()]].concat();
    let help = sandbox.run(with("--help")).success().stdout;
    let listing = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    listing
        .take_while(|line| !line.is_empty())
        // A line that continues a description is indented further.
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .flat_map(|name| [vec![with(name)], commands_below(sandbox, &with(name))].concat())
        .collect()
}

/// The contents of the fenced blocks of one language in a Markdown text.
pub fn fenced_blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}
