//! Shell completions and the man page.

use kit::*;

#[test]
fn completions_hold_every_command_and_the_settings() {
    let (sandbox, names) = (Sandbox::new(), subcommands().concat());
    let names = Vec::from_iter(names.iter().map(String::as_str));
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = sandbox.run(["completions", shell]).success().stdout;
        assert_mentions(&script, &names);
        assert_mentions(&script, &["shutdown-delay", "key-file"]);
    }
    sandbox.run(["completions", "cmd"]).exits(2).says(&["bash"]);
}

#[test]
fn there_is_a_man_page_for_the_program_and_for_each_command() {
    let sandbox = Sandbox::new();
    let text = |page: Output| page.success().stdout.replace(r"\-", "-");
    let overview = text(sandbox.run(["man"]));
    for words in subcommands() {
        assert_mentions(&overview, &[&words[0]]);
        let page = text(finish(sandbox.command(["man"]).args(&words)));
        assert_mentions(&page, &[".TH", ".SH SYNOPSIS", &words.join(" ")]);
    }
    sandbox.run(["man", "nothing"]).exits(2).says(&["--help"]);
}
