//! `scrub --write` against a full disk, a kill and another writer.

use std::os::unix::fs::MetadataExt;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::json;

use super::support::*;

const STACKS: &str = ".pulumi/stacks/shop";
const STACK: &str = ".pulumi/stacks/shop/prod.json";

/// A state and its scrubbed form, with `kept` bytes that stay and `secret` bytes that go.
fn state(kept: usize, secret: usize) -> (Vec<u8>, Vec<u8>) {
    let with = |settings| checkpoint(&export(&[provider("azure", "p", settings)])).into_bytes();
    let filler = "x".repeat(kept / 2);
    let old = with(json!({"a": filler, "oidcToken": "x".repeat(secret / 2)}));
    (old, with(json!({"a": filler})))
}

/// Whatever is left behind is either private or free of secrets, and a backup is whole.
fn assert_nothing_exposed(folder: &Folder, old: &[u8], new: &[u8]) {
    for name in folder.list(STACKS, "").iter().filter(|n| *n != "prod.json") {
        let path = format!("{STACKS}/{name}");
        let mode = folder.path(&path).metadata().unwrap().mode();
        assert!(mode & 0o077 == 0 || folder.get(&path) == new, "{name}");
        assert!(name.ends_with(".tmp") || folder.get(&path) == old, "{name}");
    }
}

/// A limit on file size fails a write at a chosen byte: with an error as a full disk does, or
/// with a fatal signal.
#[test]
fn a_write_that_fails_or_dies_at_any_point_leaves_the_old_file() {
    let (old, new) = state(20_000, 100_000);
    // A block is 512 or 1024 bytes. The first three stop the new file, the others the backup.
    for blocks in [0, 1, 15, 50, 100] {
        for trap in ["trap '' XFSZ", "trap - XFSZ"] {
            let folder = Folder::with(STACK, &old);
            let script = format!("{trap}; ulimit -c 0; ulimit -f {blocks}; exec \"$@\"");
            let mut shell = folder.command("/bin/sh");
            shell.args([
                "-c", &script, "sh", BINARY, "state", "scrub", "--write", STACK,
            ]);
            let run = Run::of(shell.spawn().unwrap());
            assert_ne!(run.code, 0);
            assert!(folder.get(STACK) == old);
            assert_nothing_exposed(&folder, &old, &new);
            assert_eq!(folder.list(STACKS, ""), ["prod.json"]);
            if trap.contains("''") {
                run.ends(1, &["was not replaced", "room"]);
            }
            folder.run(&["scrub", "--write", STACK]).ends(0, &[]);
            assert!(folder.get(STACK) == new);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_stdout_is_a_failure() {
    for command in ["check", "scrub"] {
        let folder = Folder::with("s", SCRUBBED);
        let full = std::fs::File::create("/dev/full").unwrap();
        let child = folder.state(&[command, "s"]).stdout(full).spawn().unwrap();
        Run::of(child).ends(1, &["cannot write"]);
    }
}

/// Starts a scrub and returns once it has put a file with this `ending` beside the state.
fn scrub_until(folder: &Folder, ending: &str) -> Child {
    let child = folder.state(&["scrub", "--write", STACK]).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    let has = |ending| !folder.list(STACKS, ending).is_empty();
    while !has(ending) && !has(".bak") && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(100));
    }
    child
}

#[test]
fn a_kill_leaves_the_old_file_or_the_new_one() {
    let (old, new) = state(1 << 20, 1000);
    for ending in [".tmp", ".bak"] {
        for micros in [0, 200, 500, 1000, 3000, 10_000] {
            let folder = Folder::with(STACK, &old);
            let mut child = scrub_until(&folder, ending);
            std::thread::sleep(Duration::from_micros(micros));
            child.kill().unwrap();
            child.wait().unwrap();
            let now = folder.get(STACK);
            let has_backup = !folder.list(STACKS, ".bak").is_empty();
            assert!(now == old || (now == new && has_backup));
            assert_nothing_exposed(&folder, &old, &new);
        }
    }
}

/// Stops a scrub after it has read the file and before it has made its backup, and interferes.
fn interrupted(old: &[u8], interfere: impl Fn(&Folder, Pid)) -> (Folder, Run) {
    for _ in 0..200 {
        let folder = Folder::with(STACK, old);
        let child = scrub_until(&folder, ".tmp");
        let pid = Pid::from_child(&child);
        let _ = kill_process(pid, Signal::STOP);
        let settled = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(pid), settled).unwrap();
        let in_time = folder.list(STACKS, ".bak").is_empty();
        if in_time {
            interfere(&folder, pid);
        }
        let _ = kill_process(pid, Signal::CONT);
        let run = Run::of(child);
        if in_time {
            return (folder, run);
        }
    }
    panic!("the scrub was never caught in mid-write");
}

#[test]
fn a_file_that_changes_meanwhile_is_refused() {
    let (old, _) = state(4 << 20, 1000);
    let mut same_length = old.clone();
    same_length[old.len() / 4] = b'y';
    let (folder, run) = interrupted(&old, |folder, _| folder.put(STACK, &same_length));
    run.ends(1, &["changed"]);
    assert!(folder.get(STACK) == same_length);
    assert_eq!(folder.list(STACKS, ""), ["prod.json"]);
}

#[test]
fn a_lock_that_appears_meanwhile_is_respected() {
    let (old, _) = state(4 << 20, 1000);
    let lock = ".pulumi/locks/organization/shop/prod/1.json";
    let (folder, run) = interrupted(&old, |folder, _| folder.put(lock, "{}"));
    run.ends(1, &["is locked"]);
    assert!(folder.get(STACK) == old);
    assert_eq!(folder.list(STACKS, ""), ["prod.json"]);
}

#[test]
fn a_signal_in_mid_write_leaves_the_old_file_and_nothing_else() {
    let (old, _) = state(4 << 20, 1000);
    let (folder, run) = interrupted(&old, |_, pid| kill_process(pid, Signal::TERM).unwrap());
    assert_ne!(run.code, 0);
    assert!(folder.get(STACK) == old);
    assert_eq!(folder.list(STACKS, ""), ["prod.json"]);
}

/// The limit on the heap rises until the scrub works, so each of its large allocations fails in turn.
#[cfg(target_os = "linux")]
#[test]
fn a_lack_of_memory_is_a_clear_error_and_leaves_nothing() {
    let (old, new) = state(8 << 20, 1000);
    let folder = Folder::with(STACK, &old);
    let scrub = |mib: usize| {
        let script = format!("ulimit -d {}; exec \"$@\"", mib << 10);
        let mut shell = folder.command("/bin/sh");
        shell.args([
            "-c", &script, "sh", BINARY, "state", "scrub", "--write", STACK,
        ]);
        Run::of(shell.spawn().unwrap())
    };
    let failures = (8..200)
        .step_by(3)
        .map(scrub)
        .take_while(|run| run.code != 0)
        .inspect(|run| {
            run.ends(2, &["memory", "azbroker: fix: "]);
            assert!(folder.get(STACK) == old);
            assert_eq!(folder.list(STACKS, ""), ["prod.json"]);
        });
    assert!(failures.count() > 1);
    assert!(folder.get(STACK) == new);
}
