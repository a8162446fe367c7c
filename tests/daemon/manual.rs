//! Shell completions and the man page.

use crate::steps::*;
use crate::support::*;

const COMMANDS: [&str; 9] = [
    "exec", "serve", "env", "whoami", "token", "wait", "stop", "flush", "state",
];

#[test]
fn completions_hold_every_command_and_the_settings() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = sandbox.run(["completions", shell]).success().stdout;
        assert_mentions(&script, &COMMANDS);
        assert_mentions(&script, &["shutdown-delay", "key-file"]);
    }
    sandbox.run(["completions", "cmd"]).exits(2).says(&["bash"]);
}

#[test]
fn there_is_a_man_page_for_the_program_and_for_each_command() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.run(["man"]).success().stdout, &COMMANDS);
    for command in COMMANDS {
        let page = sandbox.run(["man", command]).success().stdout;
        assert_mentions(&page, &[".TH", ".SH SYNOPSIS", command]);
    }
    sandbox.run(["man", "nothing"]).exits(2).says(&["--help"]);
}

#[test]
#[ignore = "needs man and groff: run tests/daemon/run"]
fn man_shows_every_page_with_no_warning() {
    let mut sandbox = Sandbox::new();
    sandbox.set("PATH", "/usr/bin:/bin").set("MANWIDTH", "100");
    let mut pages = vec![vec![], vec!["state", "scrub"]];
    pages.extend(COMMANDS.map(|command| vec![command]));
    for words in pages {
        let page = sandbox
            .run([&["man"], &words[..]].concat())
            .success()
            .stdout;
        let mut man = sandbox.program(installed("man"));
        let shown = Process::spawn_with_input(man.args(["--warnings", "-l", "-"]), page).wait();
        assert_eq!(shown.stderr, "", "{words:?}");
        let usage = format!("azbroker {}", words.join(" "));
        assert_mentions(&shown.success().stdout, &["SYNOPSIS", &usage, "Example"]);
    }
}

#[test]
#[ignore = "needs bash, zsh, fish and PowerShell: run tests/daemon/run"]
fn each_shell_loads_its_completions() {
    let mut sandbox = Sandbox::new();
    sandbox
        .set("PATH", "/usr/bin:/bin")
        .set("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
    sandbox
        .set("POWERSHELL_TELEMETRY_OPTOUT", "1")
        .set("POWERSHELL_UPDATECHECK", "Off");
    let bash = "source ./saved; COMP_WORDS=(azbroker serve --shut); COMP_CWORD=2
                _azbroker azbroker --shut serve; echo $COMPREPLY";
    let fish = "source ./saved; complete -C 'azbroker serve --shut'";
    let pwsh = "Get-Content -Raw saved | Invoke-Expression
                (TabExpansion2 'azbroker serve --shut' 21).CompletionMatches.CompletionText";
    // zsh completes only at a terminal, so here it only loads the function.
    let zsh = "autoload compinit; compinit -u -D; source ./saved; functions $_comps[azbroker]";
    for (name, program, script) in [
        ("bash", "bash", bash),
        ("fish", "fish", fish),
        ("powershell", "pwsh", pwsh),
        ("zsh", "zsh", zsh),
    ] {
        sandbox.write("saved", sandbox.run(["completions", name]).success().stdout);
        let output = finish(sandbox.program(installed(program)).args(["-c", script])).success();
        assert_eq!(output.stderr, "", "{name}");
        assert_mentions(&output.stdout, &["--shutdown-delay"]);
    }
}
