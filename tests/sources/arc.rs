//! Azure Arc, whose agent has its caller read a key file.

use std::path::Path;

use crate::steps::*;
use crate::support::*;

const KEY_FOLDER: &str = "/var/opt/azcmagent/tokens";

/// Checks that a challenge for `path` is refused and that nothing is sent in answer.
#[track_caller]
fn assert_challenge_is_refused(path: &Path) {
    let challenge = format!("Basic realm={}", path.display());
    let agent =
        Server::http(move |_| Reply::new(401, "").with_header("www-authenticate", &challenge));
    let mut sandbox = Sandbox::new();
    let az = sandbox.signed_in_az();
    sandbox.set("IDENTITY_ENDPOINT", agent.url() + TOKEN_PATH);
    no_token(sandbox.set("IMDS_ENDPOINT", agent.url()), &["Arc"]);
    assert_eq!((agent.count(), az.count()), (1, 0));
}

#[test]
fn a_challenge_for_a_file_outside_arcs_folder_is_refused() {
    let elsewhere = Sandbox::new();
    let key = elsewhere.write("tokens/own.key", "PLANTED-file");
    let roundabout = format!("{KEY_FOLDER}/../../../..{}", key.display());
    for path in [&key, Path::new(&roundabout), Path::new("")] {
        assert_challenge_is_refused(path);
    }
}

/// These need Arc's real folder, so they run only where a thread may have mounts of its own.
#[cfg(target_os = "linux")]
mod in_its_own_folder {
    use std::ffi::CStr;

    use super::*;

    fn mount(target: &CStr, flags: libc::c_ulong) -> bool {
        let tmpfs = c"tmpfs".as_ptr();
        // SAFETY: the strings end in NUL and outlive the call, and the data may be null.
        unsafe { libc::mount(tmpfs, target.as_ptr(), tmpfs, flags, std::ptr::null()) == 0 }
    }

    /// Runs `test` on a thread that sees an empty `/var/opt`, as do the processes that it starts.
    /// The machine's own is never written.
    fn with_key_folder(test: fn(&Path)) {
        let thread = std::thread::spawn(move || {
            // SAFETY: takes no pointers, and affects only this thread.
            let isolated = unsafe { libc::unshare(libc::CLONE_NEWNS) } == 0
                && mount(c"/", libc::MS_REC | libc::MS_PRIVATE)
                && mount(c"/var/opt", 0);
            if !isolated {
                let why = std::io::Error::last_os_error();
                return eprintln!("skipped, as there is no private mount namespace: {why}");
            }
            std::fs::create_dir_all(KEY_FOLDER).unwrap();
            test(Path::new(KEY_FOLDER));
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
            let serve = ready_daemon(sandbox.attach(&agent));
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
                assert_challenge_is_refused(&folder.join(name));
            }
        });
    }
}
