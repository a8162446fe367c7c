//! Folders on a mount that has stopped answering: a FUSE mount that no process serves.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::ptr::null;

use kit::*;

/// Gives this thread, and the processes that it starts later, mounts of their own.
fn own_mounts() {
    // SAFETY: the strings end in a zero, and the calls affect only this thread.
    let status = unsafe {
        libc::unshare(libc::CLONE_NEWNS)
            | libc::mount(
                null(),
                c"/".as_ptr(),
                null(),
                libc::MS_REC | libc::MS_PRIVATE,
                null(),
            )
    };
    assert_eq!(status, 0, "a mount namespace needs root");
}

struct DeadMount {
    folder: CString,
    _device: File,
}

impl DeadMount {
    fn over(folder: &Path) -> Self {
        let device = File::options()
            .read(true)
            .write(true)
            .open("/dev/fuse")
            .expect("/dev/fuse");
        let options = CString::new(format!(
            "fd={},rootmode=40000,user_id=0,group_id=0",
            device.as_raw_fd()
        ))
        .unwrap();
        let folder = CString::new(folder.to_str().unwrap()).unwrap();
        // SAFETY: every string ends in a zero and outlives the call.
        let status = unsafe {
            libc::mount(
                c"dead".as_ptr(),
                folder.as_ptr(),
                c"fuse".as_ptr(),
                0,
                options.as_ptr().cast(),
            )
        };
        assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
        Self {
            folder,
            _device: device,
        }
    }
}

impl Drop for DeadMount {
    fn drop(&mut self) {
        // SAFETY: the string ends in a zero.
        unsafe { libc::umount2(self.folder.as_ptr(), libc::MNT_DETACH) };
    }
}

fn new_folder(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox
        .write(&format!("{name}/file"), "")
        .parent()
        .unwrap()
        .into()
}

#[track_caller]
fn assert_holds_up_only_what_needs_it(sandbox: &mut Sandbox, folder: &Path) {
    let serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "3s"));
    let (token, name) = (serve.ask(VAULT).token(), folder.to_str().unwrap());
    let mount = DeadMount::over(folder);
    let mut waiting = serve.call(STORAGE).start();
    for _ in 0..10 {
        assert_eq!(serve.get("/healthz").status, 200);
        assert_eq!(serve.ask(VAULT).token(), token);
        std::thread::sleep(millis(60));
    }
    assert_mentions(&waiting.reply().unwrap().refusal("timeout"), &[name]);
    for number in 0..40 {
        serve.ask(&numbered_resource(number)).refusal("timeout");
    }
    let threads = std::fs::read_dir(format!("/proc/{}/task", serve.process.pid()))
        .unwrap()
        .count();
    assert!(threads < 15, "{threads} threads");
    drop(mount);
    wait_until("recovery", || serve.ask(DATABASE).status == 200);

    // The kernel cannot end a process that waits behind another for the same name, so the daemon goes first.
    drop(serve);
    let _mount = DeadMount::over(folder);
    get_token(sandbox).exits(1).says(&[name]);
    sandbox.run(["exec", "--", "true"]).exits(125).says(&[name]);
    sandbox.run(["doctor"]).exits(1);
}

#[test]
fn azs_folder() {
    own_mounts();
    let (mut sandbox, az) = laptop();
    assert_holds_up_only_what_needs_it(&mut sandbox, &az.config_folder);
}

#[test]
fn an_entry_of_path() {
    own_mounts();
    let (mut sandbox, _az) = laptop();
    let folder = new_folder(&sandbox, "share");
    let path = std::env::join_paths([&folder, &sandbox.bin()]).unwrap();
    assert_holds_up_only_what_needs_it(sandbox.set("PATH", path), &folder);

    // With another source, only the search for the command meets it.
    let _mount = DeadMount::over(&folder);

    sandbox
        .run(["exec", "--source", "emulator", "--", "true"])
        .exits(125)
        .says(&["share"]);
}

#[test]
fn a_secrets_folder() {
    own_mounts();
    let (mut sandbox, _entra) = application();
    let file = sandbox.write("secrets/client", CLIENT_SECRET);
    assert_holds_up_only_what_needs_it(
        sandbox.set("ARM_CLIENT_SECRET_FILE_PATH", &file),
        file.parent().unwrap(),
    );
}

#[test]
fn the_key_files_folder() {
    own_mounts();
    let mut sandbox = emulated();
    let file = sandbox.write("keys/key", KEY);
    let serve = ready(
        sandbox
            .set("AZBROKER_KEY_FILE", &file)
            .set("AZBROKER_REQUEST_TIMEOUT", "2s"),
    );
    let _mount = DeadMount::over(file.parent().unwrap());
    for _ in 0..20 {
        with_key(&serve, KEY).send().token();
    }
    with_key(&serve, NEXT_KEY).send().refusal("not_admitted");
    drop(serve);
    sandbox.run(["env"]).exits(1).says(&["keys/key"]);
}
