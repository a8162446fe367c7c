//! The recipes of docs/state.md, run by a shell as they are written, on what the real tools write.

mod gate;
mod pulumi;
mod terraform;

use std::collections::VecDeque;
use std::path::Path;

use kit::rig::*;
use kit::*;

/// The commands of one section of the page. A test must use every one of them.
struct Recipe<'a> {
    commands: VecDeque<String>,
    machine: &'a Machine,
    folder: &'a Path,
}

/// The contents of the fenced blocks of one language under a heading.
fn blocks(heading: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(in_repository("docs/state.md")).unwrap();
    let section = page
        .split("\n## ")
        .find(|section| section.starts_with(heading))
        .expect("the heading");
    fenced_blocks(section, language)
        .into_iter()
        .map(str::to_owned)
        .collect()
}

impl<'a> Recipe<'a> {
    fn new(heading: &str, machine: &'a Machine, folder: &'a Path) -> Self {
        let blocks = blocks(heading, "sh");
        let lines = blocks.iter().flat_map(|block| block.lines()).map(str::trim);
        let commands = lines
            .filter(|line| !line.is_empty())
            .map(str::to_owned)
            .collect();
        Self {
            commands,
            machine,
            folder,
        }
    }

    /// Takes the next command, which must hold `words`.
    #[track_caller]
    fn take(&mut self, words: &str) -> String {
        let command = self.commands.pop_front().expect("another command");
        assert!(command.contains(words), "the page has `{command}` here");
        command
    }

    #[track_caller]
    fn next(&mut self, words: &str) -> Output {
        let command = self.take(words);
        let output = shell(self.machine, self.folder, &command);
        assert_no_secrets(&(output.stdout.clone() + &output.stderr));
        output
    }

    #[track_caller]
    fn end(self) {
        assert!(self.commands.is_empty(), "not run: {:?}", self.commands);
    }
}

#[track_caller]
fn shell(machine: &Machine, folder: &Path, script: &str) -> Output {
    let binary = Path::new(azbroker()).parent().unwrap().display();
    let path = format!(
        "{binary}:{}:/usr/local/bin:/usr/bin:/bin",
        machine.sandbox.var("PATH")
    );
    let mut bash = machine.command(words(["/bin/bash", "-eo", "pipefail", "-c", script]));
    Process::spawn(bash.current_dir(folder).env("PATH", path)).wait_within(CLIENT_PATIENCE)
}

/// The secret must be only in files whose paths hold one of `named`, and `check` must report each of those.
#[track_caller]
fn assert_secret_only_in(machine: &Machine, folders: &[&Path], named: &[&str]) {
    for folder in folders {
        let files = walkdir::WalkDir::new(folder)
            .into_iter()
            .map(|entry| entry.unwrap().into_path());
        let holds_secret = |path: &Path| {
            std::fs::read(path)
                .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(CLIENT_SECRET))
        };
        let report = shell(
            machine,
            folder,
            "azbroker state check --json \"$PWD\" || true",
        )
        .json();
        for file in files.filter(|path| path.is_file() && holds_secret(path)) {
            let file = file.to_str().unwrap();
            assert!(
                named.iter().any(|part| file.contains(part)),
                "the page does not name {file}"
            );
            let mut findings = report["findings"].as_array().unwrap().iter();
            assert!(
                findings.any(|it| it["path"] == file && it["rank"] == "clear-credential"),
                "{file} is not in {report}"
            );
        }
    }
}
