//! What a CI service does between the steps of a job. The sandbox holds the job's variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::*;

impl Sandbox {
    /// Runs a step with GitHub's files, and applies them. Also returns the state that it saved.
    pub fn github_step(
        &mut self,
        step: impl FnOnce(&Self) -> Output,
    ) -> (Output, BTreeMap<String, String>) {
        let files = ["GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE"].map(|name| {
            let file = self.write(&format!("runner/{name}"), "");
            self.set(name, &file);
            file
        });
        let output = step(self.set("GITHUB_ACTIONS", "true"));
        let [env, path, state] = files.map(|file| std::fs::read_to_string(file).unwrap());
        for (name, value) in github_entries(&env) {
            self.set(&name, value);
        }
        path.lines().for_each(|folder| self.prepend_path(folder));
        (output, github_entries(&state))
    }

    /// Obeys the logging commands of Azure Pipelines, which may start anywhere in a line. Returns the secrets.
    pub fn obey_pipelines(&mut self, step: &Output) -> Vec<String> {
        let mut secrets = Vec::new();
        let log = format!("{}\n{}", step.stdout, step.stderr);
        for line in log.split(['\r', '\n']) {
            let Some((_, command)) = line.split_once("##vso[") else {
                continue;
            };
            let (command, value) = command.split_once(']').expect(line);
            let value = value.replace("%0D", "\r").replace("%0A", "\n");
            let value = value.replace("%AZP25", "%");
            match command.split_once(" variable=") {
                Some(("task.setvariable", name)) => drop(self.set(&name.to_uppercase(), value)),
                None if command == "task.prependpath" => self.prepend_path(&value),
                None if command == "task.setsecret" => secrets.push(value),
                _ => panic!("an unexpected command: {line}"),
            }
        }
        secrets
    }

    /// Moves or adds a folder to the front of `PATH`.
    pub fn prepend_path(&mut self, folder: &str) {
        let (first, path) = (PathBuf::from(folder), self.var("PATH"));
        let others = std::env::split_paths(&path).filter(|other| *other != first);
        let path = std::env::join_paths([first.clone()].into_iter().chain(others));
        self.set("PATH", path.unwrap());
    }

    /// Fails if a file of ours is left among the temporary ones, or on Linux a process of this sandbox.
    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
        let mut files = Vec::from_iter(entries(self.path("tmp")).map(|file| file.file_name()));
        files.retain(|name| name.to_string_lossy().starts_with("azbroker"));
        assert!(files.is_empty(), "{files:?}");
        if !cfg!(target_os = "linux") {
            return;
        }
        let home = format!("HOME={}\0", self.home().display());
        for process in entries("/proc".into()) {
            let read = |name| std::fs::read_to_string(process.path().join(name));
            let words = read("cmdline").unwrap_or_default();
            // The real az leaves a process for a moment, to look at its telemetry.
            let is_left = words.starts_with(azbroker()) || words.contains("job\0start");
            let is_ours = read("environ").is_ok_and(|variables| variables.contains(&home));
            assert!(!(is_ours && is_left), "{words:?}");
        }
    }
}

fn github_entries(file: &str) -> BTreeMap<String, String> {
    let (mut entries, mut lines) = (BTreeMap::new(), file.lines());
    while let Some(line) = lines.next() {
        let (name, rest) = line.split_at(line.find(['=', '<']).expect(line));
        let value = match rest.strip_prefix("<<") {
            Some(end) => Vec::from_iter(lines.by_ref().take_while(|line| *line != end)).join("\n"),
            None => rest[1..].into(),
        };
        entries.insert(name.into(), value);
    }
    entries
}
