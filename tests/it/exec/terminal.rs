//! `exec` at a terminal: Ctrl-C, prompts and the notice of a long wait.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::Arc;

use parking_lot::Mutex;

use super::signals::assert_received_once;
use kit::*;

struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<String>>,
}

impl Terminal {
    /// Starts `command` in a new session, in the foreground of a new terminal.
    fn start(mut command: Command) -> (Self, Process) {
        let (mut ours, mut theirs) = (0, 0);
        // SAFETY: both pointers are valid, and the descriptors that come back have no other owner.
        let ends = unsafe {
            let result = libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut());
            assert_eq!(result, 0);
            [ours, theirs].map(|end| OwnedFd::from_raw_fd(end))
        };
        // The clones are close-on-exec, so other tests' children do not inherit them.
        let [keyboard, theirs] = ends.map(|end| File::from(end.try_clone().unwrap()));
        let end = || theirs.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end());
        let take_terminal = || {
            rustix::process::setsid()?;
            // SAFETY: the standard input is open.
            let stdin = unsafe { std::os::fd::BorrowedFd::borrow_raw(0) };
            Ok(rustix::process::ioctl_tiocsctty(stdin)?)
        };
        // SAFETY: the closure makes two system calls and does not allocate.
        let process = Process::spawn_as_is(unsafe { command.pre_exec(take_terminal) });

        let screen = Arc::<Mutex<String>>::default();
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1024];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                *shown.lock() += &String::from_utf8_lossy(&buffer[..count]);
            }
        });
        (Self { keyboard, screen }, process)
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }
}

#[test]
fn ctrl_c_reaches_cmd_once_and_cmd_can_prompt() {
    let (sandbox, _az) = laptop();
    let stage = Stage::open();
    let (mut terminal, process) = Terminal::start(sandbox.exec_command([], &stage));
    let exec = Exec::meet(process, stage);
    assert!(exec.cmd.on_terminal());
    terminal.press("yes\n");
    assert_eq!(exec.cmd.read_line(), "yes\n");

    exec.cmd.count_signals();
    terminal.press("\x03");
    assert_received_once(&exec, libc::SIGINT);
    exec.process.signal_group(libc::SIGTERM);
    assert_received_once(&exec, libc::SIGTERM);
    exec.finish(1).exits(1);
}

#[test]
fn a_long_wait_says_what_it_is_for_but_only_on_a_terminal() {
    let (piped, piped_az) = laptop();
    piped_az.fail(Fault::Held);
    let piped = Process::spawn(&mut piped.command(["token"]));
    piped_az.wait_for_run();

    let commands = [&["token"][..], &["exec", "--", azbroker(), "--version"]];
    let waits = commands.map(|args| {
        let (sandbox, az) = laptop();
        az.fail(Fault::Held);
        (Terminal::start(sandbox.command(args)), az, sandbox)
    });
    for ((terminal, process), az, _sandbox) in waits {
        let screen = || terminal.screen.lock().to_lowercase();
        wait_until("the notice", || {
            let screen = screen().replace("azbroker", "");
            screen.contains("waiting") && screen.contains("az")
        });
        az.heal();
        process.wait().success();
    }
    piped_az.heal();
    assert_eq!(piped.wait().success().stderr, "");
}
