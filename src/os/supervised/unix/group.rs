//! A program and its children, as a process group.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::sleep;

use rustix::process::{
    Pid, Signal, WaitOptions, kill_process_group, setsid, test_kill_process_group, waitpgid,
};

use crate::os::supervised::kill::{FREEZE_DELAY, Members, freeze_while_idle, kill_all};
use crate::os::supervised::orders::Ending;

pub(super) struct Group {
    leader: Pid,
    ending: Option<Ending>,
}

impl Group {
    pub(super) fn start(command: &mut Command) -> io::Result<Self> {
        // SAFETY: the closure makes only system calls that are allowed between fork and exec.
        unsafe {
            command.pre_exec(|| {
                // A new session has no terminal, so a prompt fails. In a mere new group a prompt would hang.
                setsid()?;
                // This ends the program if the broker and the guard are killed together.
                #[cfg(target_os = "linux")]
                let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
                Ok(())
            });
        }
        let leader = Pid::from_child(&command.stdin(Stdio::null()).spawn()?);
        Ok(Self {
            leader,
            ending: None,
        })
    }

    pub(super) fn id(&self) -> i32 {
        self.leader.as_raw_pid()
    }

    pub(super) fn leader_has_ended(&mut self) -> bool {
        self.collect_zombies();
        self.ending.is_some()
    }

    pub(super) fn end(mut self, busy_files: &[PathBuf]) -> Ending {
        self.collect_zombies();
        // A launcher script that exited has waited for its children. A killed one has not.
        if let None | Some(Ending::Killed) = self.ending {
            freeze_while_idle(&mut self, busy_files);
        }
        kill_all(&mut self);
        self.ending.unwrap_or(Ending::Killed)
    }

    /// Returns false when no member is left.
    fn signal(&self, signal: Signal) -> bool {
        kill_process_group(self.leader, signal).is_ok()
    }

    fn collect_zombies(&mut self) {
        while let Ok(Some((pid, status))) = waitpgid(self.leader, WaitOptions::NOHANG) {
            if pid == self.leader {
                self.ending = Some(match status.exit_status() {
                    Some(0) => Ending::Succeeded,
                    Some(_) => Ending::Failed,
                    None => Ending::Killed,
                });
            }
        }
    }
}

impl Members for Group {
    fn freeze(&mut self) -> bool {
        self.signal(Signal::STOP)
    }

    fn is_frozen(&self) -> bool {
        #[cfg(target_os = "linux")]
        {
            use crate::os::process::stat::{Stat, numbered};

            if let Ok(processes) = numbered("/proc".as_ref()) {
                return processes
                    .filter(|(_, folder)| Stat::read(folder).is_some_and(|s| s.group == self.id()))
                    .filter_map(|(_, folder)| numbered(&folder.join("task")).ok())
                    .flatten()
                    .all(|(_, thread)| Stat::read(&thread).is_none_or(|stat| stat.is_halted()));
            }
        }
        sleep(FREEZE_DELAY);
        true
    }

    fn thaw(&mut self) {
        self.signal(Signal::CONT);
    }

    fn kill(&mut self) -> bool {
        let had_members = self.signal(Signal::KILL);
        self.collect_zombies();
        had_members && test_kill_process_group(self.leader).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::time::{Duration, Instant};

    use super::*;
    use crate::os::supervised::kill::{BUSY_LIMIT, PAUSE};

    /// Runs `script` in `folder`, and returns once it has made the file `ready`.
    fn start(folder: &Path, script: &str) -> Group {
        let mut command = Command::new("/bin/sh");
        let group = Group::start(command.args(["-c", script]).current_dir(folder)).unwrap();
        wait_until(|| folder.join("ready").exists());
        group
    }

    fn wait_until(mut condition: impl FnMut() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !condition() {
            assert!(Instant::now() < deadline, "it never happened");
            sleep(PAUSE);
        }
    }

    #[test]
    fn the_leaders_own_ending_is_reported() {
        for (script, ending) in [
            ("exit 0", Ending::Succeeded),
            ("exit 3", Ending::Failed),
            ("kill -9 $$", Ending::Killed),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let mut group = start(folder.path(), &format!(": >ready; {script}"));
            wait_until(|| group.leader_has_ended());
            assert_eq!(group.end(&[]), ending, "{script}");
        }
    }

    #[tokio::test]
    async fn children_are_ended_too_and_a_stale_busy_file_does_not_save_them() {
        let folder = tempfile::tempdir().unwrap();
        let script = "trap '' TERM; sleep 600 & echo $! >busy; : >ready; wait";
        let group = start(folder.path(), script);
        let busy_file = folder.path().join("busy");
        let child = std::fs::read_to_string(&busy_file).unwrap();
        let watch = crate::os::process::ExitWatch::new(child.trim().parse().unwrap()).unwrap();
        assert_eq!(group.end(&[busy_file]), Ending::Killed);
        let gone = tokio::time::timeout(Duration::from_secs(30), watch.exited());
        gone.await.unwrap();
    }

    #[test]
    fn a_busy_group_is_given_its_time() {
        let folder = tempfile::tempdir().unwrap();
        let group = start(folder.path(), ": >ready; exec sleep 600");
        let began = Instant::now();
        group.end(&[folder.path().join("ready")]);
        assert!(began.elapsed() >= BUSY_LIMIT);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_stop_is_seen_only_once_it_has_taken_hold() {
        let folder = tempfile::tempdir().unwrap();
        let group = start(folder.path(), "sleep 600 & : >ready; wait");
        assert!(!group.is_frozen());
        group.signal(Signal::STOP);
        wait_until(|| group.is_frozen());
        group.end(&[]);
    }
}
