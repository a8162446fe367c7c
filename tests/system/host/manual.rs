//! The man pages in `man`, and the completions in each shell.

use kit::*;

#[test]
fn man_shows_every_page_with_no_warning() {
    let mut sandbox = Sandbox::new();
    sandbox.set("PATH", "/usr/bin:/bin").set("MANWIDTH", "100");
    for words in subcommands().into_iter().chain([vec![]]) {
        let page = finish(sandbox.command(["man"]).args(&words))
            .success()
            .stdout;
        let mut man = sandbox.program(on_path("man"));
        let shown = Process::spawn_with_input(man.args(["--warnings", "-l", "-"]), page).wait();
        assert_eq!(shown.stderr, "", "{words:?}");
        let usage = format!("azbroker {}", words.join(" "));
        assert_mentions(&shown.success().stdout, &["SYNOPSIS", &usage, "Example"]);
    }
}

/// Runs a script in each of bash, fish, PowerShell and zsh, with that shell's completions in the file `saved`.
fn in_each_shell(sandbox: &mut Sandbox, scripts: [&str; 4]) -> [(&'static str, Output); 4] {
    sandbox
        .set("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
        .set("POWERSHELL_TELEMETRY_OPTOUT", "1")
        .set("POWERSHELL_UPDATECHECK", "Off");
    let [bash, fish, pwsh, zsh] = scripts;
    [
        ("bash", "bash", bash),
        ("fish", "fish", fish),
        ("powershell", "pwsh", pwsh),
        ("zsh", "zsh", zsh),
    ]
    .map(|(name, program, script)| {
        sandbox.write("saved", sandbox.run(["completions", name]).success().stdout);
        let output = finish(sandbox.program(on_path(program)).args(["-c", script]));
        (name, output.success())
    })
}

#[test]
fn each_shell_loads_its_completions() {
    let mut sandbox = Sandbox::new();
    sandbox.set("PATH", "/usr/bin:/bin");
    let bash = "source ./saved; COMP_WORDS=(azbroker serve --shut); COMP_CWORD=2
                _azbroker azbroker --shut serve; echo $COMPREPLY";
    let fish = "source ./saved; complete -C 'azbroker serve --shut'";
    // In a profile, other statements come first.
    let pwsh = "'Set-Alias earlier echo; ' + (Get-Content -Raw saved) | Invoke-Expression
                (TabExpansion2 'azbroker serve --shut' 21).CompletionMatches.CompletionText";
    // zsh completes only at a terminal, so here it only loads the function.
    let zsh = "autoload compinit; compinit -u -D; source ./saved; functions $_comps[azbroker]";
    for (name, output) in in_each_shell(&mut sandbox, [bash, fish, pwsh, zsh]) {
        assert_eq!(output.stderr, "", "{name}");
        assert_mentions(&output.stdout, &["--shutdown-delay"]);
    }
}

#[test]
fn each_shell_offers_the_names_of_profiles() {
    let (mut sandbox, _az, _entra) = with_profiles();
    std::os::unix::fs::symlink(azbroker(), sandbox.bin().join("azbroker")).unwrap();
    let path = format!("{}:/usr/bin:/bin", sandbox.var("PATH"));
    sandbox.set("PATH", path);
    for line in ["azbroker exec -p dep", "azbroker login dep"] {
        let words = Vec::from_iter(line.split(' '));
        let (last, before) = (words.len() - 1, words[words.len() - 2]);
        let bash = format!(
            "source ./saved; COMP_WORDS=({line}); COMP_CWORD={last}; _azbroker azbroker dep {before}; echo $COMPREPLY"
        );
        let fish = format!("source ./saved; complete -C '{line}'");
        let pwsh = format!(
            "Get-Content -Raw saved | Invoke-Expression; (TabExpansion2 '{line}' {}).CompletionMatches.CompletionText",
            line.len()
        );
        // zsh completes only at a terminal, so it gets one of its own.
        let zsh = format!(
            "zmodload zsh/zpty; zpty z zsh -f; zpty -w z 'autoload compinit; compinit -u -D; source ./saved'; zpty -w -n z $'{line}\\t'; zpty -r z seen '*deploy*'; zpty -d z; echo $seen"
        );
        for (name, output) in in_each_shell(&mut sandbox, [&bash, &fish, &pwsh, &zsh]) {
            assert!(
                output.stdout.contains("deploy"),
                "{line} in {name}: {output:?}"
            );
        }
    }
}
