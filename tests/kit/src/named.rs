//! A puppet under the name of a real tool, for what `exec` and the stand-in do for that tool.

use std::process::Command;

use super::puppet::PROGRAM;
use super::{Exec, Output, Process, Sandbox, Stage, wait_until};

impl Sandbox {
    /// Installs a puppet as the first word of `line`, which connects to `stage`. Returns the words.
    pub fn install_puppet_as(&mut self, line: &str, stage: &Stage) -> Vec<String> {
        let mut words = Vec::from_iter(line.split(' ').map(String::from));
        let [_, _, address] = stage.command();
        self.set(&format!("PUPPET_{}", words[0].to_uppercase()), address);
        let path = self
            .bin()
            .join(&words[0])
            .with_extension(std::env::consts::EXE_EXTENSION);
        if !path.exists() {
            #[cfg(unix)]
            std::os::unix::fs::symlink(&*PROGRAM, &path).unwrap();
            #[cfg(windows)]
            std::fs::copy(&*PROGRAM, &path).unwrap();
        }
        words[0] = path.display().to_string();
        words
    }

    /// Starts `azbroker exec FLAGS -- LINE`, where a puppet plays the tool, and waits until that runs.
    #[track_caller]
    pub fn exec_as(&mut self, flags: &[&str], line: &str) -> Exec {
        let stage = Stage::open();
        Exec::meet(
            Process::spawn(&mut self.exec_line(flags, line, &stage)),
            stage,
        )
    }

    /// The same, where `exec` must refuse to start the tool.
    #[track_caller]
    pub fn refused_exec_as(&mut self, flags: &[&str], line: &str) -> Output {
        let stage = Stage::open();
        let mut process = Process::spawn(&mut self.exec_line(flags, line, &stage));
        wait_until("exec to end", || {
            assert!(stage.arrival().is_none(), "{line} was started");
            !process.is_running()
        });
        process.wait().exits(125)
    }

    fn exec_line(&mut self, flags: &[&str], line: &str, stage: &Stage) -> Command {
        let words = self.install_puppet_as(line, stage);
        let mut command = self.command(["exec"]);
        command.args(flags).arg("--").args(words);
        command
    }
}
