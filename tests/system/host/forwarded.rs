//! The daemon's port, forwarded by a real `ssh -R`. The far end is another user, and looks like ours.

use kit::rig::as_another_user;
use kit::*;

const GUEST: u32 = 1234;

/// Returns the far end of the forward. The server runs on a pipe, and opens no port but that one. Its user
/// exists only in the server's own mount namespace.
fn forward(daemon: &Endpoint) -> (Endpoint, Process, Sandbox) {
    let mut remote = Sandbox::new();
    let (address, far_end) = fix_port(&mut remote);
    set_mode(remote.root(), 0o755);
    for key in ["host", "user"] {
        let mut keygen = remote.program(on_path("ssh-keygen"));
        finish(keygen.args(["-q", "-t", "ed25519", "-N", "", "-f", key])).success();
    }
    std::os::unix::fs::chown(remote.path("host"), Some(GUEST), None).unwrap();
    // That user may not be able to reach the folder where it is installed.
    finish(
        remote
            .program(on_path("install"))
            .arg(on_path("sshd"))
            .arg("sshd"),
    )
    .success();
    let root = remote.root().display();
    remote.write("passwd", format!("guest:*:{GUEST}:{GUEST}::/:/bin/sh\n"));
    remote.write(
        "server",
        format!(
            "PATH=/usr/bin:/bin
            mount --bind {root}/passwd /etc/passwd &&
            exec setpriv --reuid {GUEST} --regid {GUEST} --clear-groups {root}/sshd -i -e -f /dev/null \
            -h {root}/host -o AuthorizedKeysFile={root}/user.pub -o StrictModes=no"
        ),
    );
    let unshare = on_path("unshare");
    let server = format!(
        "ProxyCommand={} --mount /bin/sh {root}/server",
        unshare.display()
    );
    let mut ssh = remote.program(on_path("ssh"));
    ssh.args(["-F", "none", "-N", "-i", "user", "-o", &server]);
    for option in [
        "IdentitiesOnly=yes",
        "BatchMode=yes",
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
    ] {
        ssh.args(["-o", option]);
    }
    let ports = format!("{address}:{}", daemon.url.trim_start_matches("http://"));
    let mut ssh = Process::spawn(ssh.args(["-R", &ports, "guest@remote.mock.test"]));
    wait_until("the forward", || {
        assert!(ssh.is_running());
        Connection::try_open(&far_end.url).is_ok()
    });
    (far_end, ssh, remote)
}

#[test]
fn the_far_end_gets_no_profile_with_or_without_the_daemons_key() {
    for callers in ["same-user", "key"] {
        let (mut sandbox, _az, _entra) = with_profiles();
        set_key(sandbox.set("AZBROKER_CALLERS", callers), KEY);
        let daemon = sandbox.serve();
        let (far_end, _ssh, _remote) = forward(&daemon);
        let admin = ServedProfile::at(&far_end, &sandbox, "admin");
        let send = |call: Call| as_another_user(|| call.send());

        for call in [
            admin.endpoint.call(VAULT),
            with_key(&admin, KEY),
            far_end.call(VAULT),
        ] {
            send(call).refusal("not_admitted");
        }
        send(with_key(&far_end, KEY))
            .claims()
            .assert_is(&Identity::person());
        // The forward passes for the daemon's user, so the profile's key is all that was missing.
        send(admin.call(VAULT))
            .claims()
            .assert_is(&Identity::other_person());
    }
}
