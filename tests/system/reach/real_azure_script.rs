//! The two checks of `tests/real-azure/run` that need a container engine and an sshd.

use super::desk::*;
use super::ssh::Remote;
use kit::rig::*;
use kit::*;

#[test]
fn a_container_and_another_machine_are_tried() {
    let cloud = Cloud::start();
    let mut desk = Desk::new(Machine::pipeline(&cloud).sandbox);
    let remote = Remote::start(&desk);
    // These supply what a user's own image and ssh config would have.
    let mounts = mounting(machines_folders()).join(" ");
    let docker = format!(
        "#!/bin/sh\n[ \"$1\" != run ] || {{ shift; set -- run {mounts} \"$@\"; }}\nexec /run/docker-bin/docker \"$@\"\n"
    );
    let ssh = format!(
        "#!/bin/sh\nexec /usr/bin/ssh -F {:?} \"$@\"\n",
        remote.files.path("config")
    );
    desk.0.write_program("first/docker", &docker);
    let first = desk.0.write_program("first/ssh", &ssh);
    let path = format!(
        "{}:{}",
        first.parent().unwrap().display(),
        desk.0.var("PATH")
    );
    desk.0.set("PATH", path);

    let script = in_repository("tests/real-azure/run").display().to_string();
    let report = desk.ok([
        &script,
        "--image",
        BASE_IMAGE,
        "--ssh",
        "alice@remote.mock.test",
    ]);

    assert_mentions(&report, &["ok       container", "ok       ssh"]);
}
