//! Azure Arc's real key folder, in a mount namespace of the test's own.

use std::ffi::CStr;
use std::path::Path;

use kit::*;

fn mount(target: &CStr, flags: libc::c_ulong) -> bool {
    let tmpfs = c"tmpfs".as_ptr();
    // SAFETY: the strings end in NUL and outlive the call, and the data may be null.
    unsafe { libc::mount(tmpfs, target.as_ptr(), tmpfs, flags, std::ptr::null()) == 0 }
}

/// Runs `test` on a thread that sees an empty `/var/opt`, as do the processes that it starts.
/// The machine's real `/var/opt` is never written.
fn with_key_folder(test: fn(&Path)) {
    let thread = std::thread::spawn(move || {
        // SAFETY: takes no pointers, and affects only this thread.
        let isolated = unsafe { libc::unshare(libc::CLONE_NEWNS) } == 0
            && mount(c"/", libc::MS_REC | libc::MS_PRIVATE)
            && mount(c"/var/opt", 0);
        let error = std::io::Error::last_os_error();
        assert!(isolated, "a mount namespace needs root: {error}");
        std::fs::create_dir_all(ARC_KEY_FOLDER).unwrap();
        test(Path::new(ARC_KEY_FOLDER));
    });
    thread.join().unwrap();
}

#[test]
fn the_challenge_is_answered_with_the_key() {
    with_key_folder(|folder| {
        let (mut sandbox, agent) = (Sandbox::new(), ManagedIdentity::arc(folder));
        sandbox.attach(&agent).set("RUST_LOG", "trace");
        get_token(&sandbox).claims().assert_is(&Identity::system());
        assert_eq!(agent.count_for(VAULT), 2);

        let challenge = Call::get(&(agent.url() + TOKEN_PATH))
            .query("api-version", "2020-06-01")
            .header("Metadata", "true")
            .send();
        let echo = Reply::json(403, &json!({"error": "refused PLANTED-arc-key"}));
        agent.fail_next([challenge, echo].map(Fault::Reply));
        no_token(&sandbox, &["403", "refused"]);
    });
}

#[test]
fn an_old_agent_that_ignores_a_selector_gives_no_other_identity() {
    with_key_folder(|folder| {
        let (mut sandbox, agent) = (Sandbox::new(), ManagedIdentity::arc(folder));
        let serve = ready(sandbox.attach(&agent));
        let assigned = Identity::assigned(1).client_id;
        serve.ask_as(&assigned, VAULT).refusal("wrong_identity");
        agent.issue_opaque_tokens();
        serve.ask_as(&assigned, STORAGE).refusal("wrong_identity");
    });
}

#[test]
fn only_a_small_plain_key_file_is_read() {
    with_key_folder(|folder| {
        std::fs::write(folder.join("notes.txt"), "PLANTED-file").unwrap();
        std::fs::write(folder.join("large.key"), [b'x'; 4097]).unwrap();
        std::os::unix::fs::symlink("notes.txt", folder.join("link.key")).unwrap();
        for name in ["notes.txt", "large.key", "link.key", "missing.key"] {
            assert_arc_challenge_is_refused(&folder.join(name));
        }
    });
}
