//! A file that cannot be opened holds up only what needs it. A lease makes each `open` wait.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use kit::*;

const F_SETSIG: i32 = 10;

/// The kernel lets others in after 45 s, or when the result is dropped.
fn stall(path: &Path) -> File {
    let file = File::open(path).unwrap();
    // The kernel signals the holder of a lease at each attempt. SIGURG is ignored by default.
    // SAFETY: the calls take no pointers, and the descriptor is open.
    let lease = || unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) == 0
    };
    // Another test's child may hold the descriptor through which the file was written, until it execs.
    wait_until("a lease", lease);
    file
}

fn threads(serve: &Serve) -> usize {
    std::fs::read_dir(format!("/proc/{}/task", serve.process.pid()))
        .unwrap()
        .count()
}

/// New tokens are refused with the file's name, cached ones are served, and no thread is left for each try.
#[track_caller]
fn assert_holds_up_only_new_tokens(sandbox: &mut Sandbox, path: &Path) {
    let serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "4s"));
    let (token, name) = (serve.ask(VAULT).token(), path.to_str().unwrap());
    let lease = stall(path);
    let mut waiting = serve.call(STORAGE).start();
    assert_eq!(serve.get("/healthz").status, 200);
    assert_eq!(serve.ask(VAULT).token(), token);
    assert_mentions(&waiting.reply().unwrap().refusal("timeout"), &[name]);
    for number in 0..40 {
        assert_mentions(
            &serve.ask(&numbered_resource(number)).refusal("timeout"),
            &[name],
        );
    }
    assert!(threads(&serve) < 15, "{} threads", threads(&serve));
    get_token(sandbox).exits(1).says(&[name]);
    failed_exec(sandbox, []).says(&[name]);
    drop(lease);
    wait_until("recovery", || serve.ask(DATABASE).status == 200);
}

#[test]
fn azs_profile() {
    let (mut sandbox, az) = laptop();
    assert_holds_up_only_new_tokens(&mut sandbox, &az.profile());
}

#[test]
fn a_secret_file() {
    let (mut sandbox, _entra) = application();
    let path = sandbox.write("secret", CLIENT_SECRET);
    assert_holds_up_only_new_tokens(sandbox.set("ARM_CLIENT_SECRET_FILE_PATH", &path), &path);
}

#[test]
fn a_new_key_that_cannot_be_read_ends_the_old_one_and_holds_up_nobody_else() {
    let mut sandbox = emulated();
    let path = set_key(&mut sandbox, KEY);
    let serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "2s"));
    set_key(&mut sandbox, NEXT_KEY);
    let lease = stall(&path);
    for key in [KEY, NEXT_KEY] {
        assert_mentions(
            &with_key(&serve, key).send().refusal("timeout"),
            &["broker.key"],
        );
    }
    serve.ask(VAULT).token();
    sandbox.run(["serve"]).exits(1).says(&["broker.key"]);
    drop(lease);
    wait_until("the new key", || {
        with_key(&serve, NEXT_KEY).send().status == 200
    });
}

#[test]
fn the_settings_file_is_named() {
    let sandbox = emulated();
    let _lease = stall(&sandbox.write("home/.config/azbroker/config.toml", ""));
    sandbox
        .run(["whoami"])
        .exits(2)
        .says(&["config.toml", "did not answer"]);
}

#[test]
fn a_program_file_does_not_keep_the_run_from_starting() {
    let sandbox = emulated();
    let _lease = stall(&sandbox.write("main.tf", "a = 1"));
    let output = sandbox.exec([]).finish(0).success();
    assert!(output.elapsed < seconds(30), "it waited for the lease");
}
