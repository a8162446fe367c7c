//! Terraform stops gracefully on one signal, and abandons its lock on a second.

use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::ptr::{null, null_mut};

use kit::rig::*;
use kit::*;

#[test]
fn ctrl_c_in_mid_apply_frees_the_lock() {
    interrupt_an_apply(|_, mut keyboard| keyboard.write_all(b"\x03").unwrap());
}

#[test]
fn sigterm_to_the_pid_in_mid_apply_frees_the_lock() {
    interrupt_an_apply(|exec, _| exec.signal(libc::SIGTERM));
}

#[test]
fn sigterm_to_the_group_in_mid_apply_frees_the_lock() {
    interrupt_an_apply(|exec, _| exec.signal_group(libc::SIGTERM));
}

fn interrupt_an_apply(interrupt: impl FnOnce(&Process, &File)) {
    let cloud = Cloud::start();
    let (machine, project) = (Machine::runner(&cloud), Project::empty());
    // Terraform renews a token with under 20 minutes left before every call, so unlocking needs the broker.
    machine.identity_host.set_lifetime(seconds(900));
    project.use_blob_backend();
    machine.exec(&[], project.terraform(["init"])).success();
    project.manage_a_group();

    let (keyboard, terminal) = open_terminal();
    let mut command = machine.exec_command(&[], project.terraform(["apply", "-auto-approve"]));
    command.stdin(terminal);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    // SAFETY: the closure makes two system calls and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(
                std::os::fd::BorrowedFd::borrow_raw(0),
            )?)
        })
    };
    let exec = Process::spawn_as_is(&mut command);
    // The provider goes on polling for 20 s after this.
    wait_until("the group", || cloud.has_group(Project::GROUP));
    assert!(cloud.blob.is_leased());

    interrupt(&exec, &keyboard);

    let output = exec.wait_within(CLIENT_PATIENCE).exits(1);
    let printed = output.stdout + &output.stderr;
    assert_mentions(&printed, &["Gracefully shutting down"]);
    assert!(!printed.contains("Two interrupts"), "{printed}");
    assert!(!cloud.blob.is_leased(), "{printed}");
}

/// The two ends of a new pseudo-terminal: the user's, then the program's.
fn open_terminal() -> (File, File) {
    let (mut user, mut program) = (0, 0);
    // SAFETY: both pointers are to live integers, and the optional arguments are null.
    let result = unsafe { libc::openpty(&mut user, &mut program, null_mut(), null(), null()) };
    assert_eq!(result, 0);
    // SAFETY: `openpty` has just opened both, and nothing else owns them.
    unsafe { (File::from_raw_fd(user), File::from_raw_fd(program)) }
}
