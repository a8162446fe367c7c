//! A command line, as the tool that it starts would read it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Only the first word names the tool. Whatever a wrapper or a script starts is not guessed at.
#[derive(Clone, Debug, Default)]
pub(crate) struct Command {
    /// The program's name in lower case, with no folder and no ending.
    pub name: String,
    pub args: Vec<String>,
    /// The folder that it starts in.
    pub folder: PathBuf,
}

impl Command {
    pub(crate) fn new(words: &[impl AsRef<OsStr>]) -> Self {
        let mut words = words.iter().map(|word| word.as_ref().to_string_lossy());
        let program = words.next().unwrap_or_default().to_lowercase();
        let name = Path::new(&program).file_name().unwrap_or_default();
        let name = name.to_string_lossy();
        Self {
            name: name.strip_suffix(".exe").unwrap_or(&name).into(),
            args: words.map(String::from).collect(),
            folder: ".".into(),
        }
    }

    /// A process that is running, and so has already followed its `-chdir` to `folder`.
    pub(crate) fn running(words: &[impl AsRef<OsStr>], folder: PathBuf) -> Self {
        let mut command = Self::new(words);
        command.args.retain(|arg| !arg.starts_with("-chdir="));
        Self { folder, ..command }
    }

    /// Version managers and CI actions keep the program as `terraform_1.9.8` or `terraform-bin`.
    pub(crate) fn is_terraform(&self) -> bool {
        let name = self.name.strip_suffix("-bin").unwrap_or(&self.name);
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || "._-".contains(c));
        ["terraform", "tofu"].contains(&name)
    }

    pub(crate) fn has(&self, words: &[&str]) -> bool {
        self.args.iter().any(|arg| words.contains(&arg.as_str()))
    }

    /// Each value of a flag with one of these names, written `-name=VALUE` or `--name VALUE`.
    pub(crate) fn values<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.args.iter().enumerate().filter_map(|(index, arg)| {
            let flag = arg.strip_prefix('-')?.trim_start_matches('-');
            match flag.split_once('=') {
                Some((name, value)) => names.contains(&name).then_some(value),
                None if names.contains(&flag) => self.args.get(index + 1).map(String::as_str),
                None => None,
            }
        })
    }

    /// The folder that one of these flags moves it to.
    pub(super) fn folder_after(&self, flags: &[&str]) -> PathBuf {
        match self.values(flags).last() {
            Some(named) => self.folder.join(named),
            None => self.folder.clone(),
        }
    }
}
