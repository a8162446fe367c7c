//! Shell completions and the man page.

use kit::*;

#[test]
fn completions_hold_every_command_and_the_settings() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = sandbox.run(["completions", shell]).success().stdout;
        assert_mentions(&script, &SUBCOMMANDS);
        assert_mentions(&script, &["shutdown-delay", "key-file"]);
    }
    sandbox.run(["completions", "cmd"]).exits(2).says(&["bash"]);
}

#[test]
fn there_is_a_man_page_for_the_program_and_for_each_command() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.run(["man"]).success().stdout, &SUBCOMMANDS);
    for command in SUBCOMMANDS {
        let page = sandbox.run(["man", command]).success().stdout;
        assert_mentions(&page, &[".TH", ".SH SYNOPSIS", command]);
    }
    sandbox.run(["man", "nothing"]).exits(2).says(&["--help"]);
}
