//! `scrub --write` against a full disk, a kill and a signal.

use std::os::unix::fs::MetadataExt;

use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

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

/// A backup is private and whole, and nothing beside the state has wider rights than the state.
fn assert_nothing_exposed(folder: &Folder, old: &[u8]) {
    let mode = |path: &Path| path.metadata().unwrap().mode();
    for name in folder.list(STACKS, "") {
        assert_eq!(
            mode(&folder.path(STACKS).join(&name)) & !mode(&folder.path(STACK)),
            0,
            "{name}"
        );
    }
    for backup in folder.backups() {
        assert_eq!(mode(&backup) & 0o077, 0);
        assert!(backup.extension().unwrap() == "tmp" || std::fs::read(&backup).unwrap() == old);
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
            assert!(folder.backups().is_empty());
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
        let folder = Folder::with("s", settled(SCRUBBED));
        let full = std::fs::File::create("/dev/full").unwrap();
        let child = folder.state(&[command, "s"]).stdout(full).spawn().unwrap();
        Run::of(child).ends(1, &["cannot write"]);
    }
}

/// Starts a scrub and returns once it has begun to write, or with `backed_up` once it has made its backup.
fn scrub_until(folder: &Folder, backed_up: bool) -> Child {
    let child = folder.state(&["scrub", "--write", STACK]).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    let has_begun = || !backed_up && !folder.list(STACKS, ".tmp").is_empty();
    while !has_begun() && !has_backup(folder) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(100));
    }
    child
}

fn has_backup(folder: &Folder) -> bool {
    folder
        .backups()
        .iter()
        .any(|file| file.extension().unwrap() == "bak")
}

#[test]
fn a_kill_leaves_the_old_file_or_the_new_one() {
    let (old, new) = state(1 << 20, 1000);
    for backed_up in [false, true] {
        for micros in [0, 200, 500, 1000, 3000, 10_000] {
            let folder = Folder::with(STACK, &old);
            let mut child = scrub_until(&folder, backed_up);
            std::thread::sleep(Duration::from_micros(micros));
            child.kill().unwrap();
            child.wait().unwrap();
            let now = folder.get(STACK);

            assert!(now == old || (now == new && has_backup(&folder)));
            assert_nothing_exposed(&folder, &old);
        }
    }
}

/// The kernel sends the signal itself, at the moment when the scrub creates a file beside the state.
#[cfg(target_os = "linux")]
#[test]
fn a_signal_in_mid_write_leaves_the_old_file_and_nothing_else() {
    use std::os::unix::process::{CommandExt, ExitStatusExt};

    const F_SETSIG: libc::c_int = 10;
    const DN_CREATE: libc::c_int = 4;
    let (old, _) = state(1000, 1000);
    let folder = Folder::with(STACK, &old);
    let mut scrub = folder.state(&["scrub", "--write", STACK]);
    // SAFETY: these calls are safe in a forked child, and the path ends in a zero.
    unsafe {
        scrub.pre_exec(|| {
            let stacks = libc::open(c".pulumi/stacks/shop".as_ptr(), libc::O_RDONLY);
            libc::fcntl(stacks, F_SETSIG, libc::SIGTERM);
            match libc::fcntl(stacks, libc::F_NOTIFY, DN_CREATE) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        });
    }
    assert_eq!(scrub.output().unwrap().status.signal(), Some(libc::SIGTERM));
    assert!(folder.get(STACK) == old && folder.backups().is_empty());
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
