//! podman, on the private store that `tests/system/run image` made.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use kit::rig::CLIENT_PATIENCE;
use kit::*;

pub const BROKER_IMAGE: &str = "localhost/azbroker";
pub const JOB_IMAGE: &str = "localhost/job";
/// This address is on the loopback device, but outside 127.0.0.0/8.
pub const BRIDGE_ADDRESS: &str = "192.0.2.1";

fn from_script(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use tests/system/run image"))
}

pub fn scratch(relative: &str) -> PathBuf {
    PathBuf::from(from_script("IMAGE_SCRATCH")).join(relative)
}

pub fn command(args: impl IntoIterator<Item: AsRef<str>>) -> Command {
    let mut command = Command::new("podman");
    command.env_clear();
    for name in ["PATH", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF"] {
        command.env(name, from_script(name));
    }
    // Timed health checks need systemd, so the tests run each check themselves.
    command.env("DISABLE_HC_SYSTEMD", "true");
    command.args(args.into_iter().map(|arg| arg.as_ref().to_owned()));
    command
}

#[track_caller]
pub fn podman(args: impl IntoIterator<Item: AsRef<str>>) -> Output {
    Process::spawn(&mut command(args)).wait_within(CLIENT_PATIENCE)
}

#[track_caller]
pub fn inspect(name: &str) -> Value {
    podman(["inspect", name]).json()[0].take()
}

/// The container's stderr.
#[track_caller]
pub fn log(container: &str) -> String {
    podman(["logs", container]).success().stderr
}

#[track_caller]
pub fn assert_ends_with(container: &str, code: i32) {
    let ended = podman(["wait", container]).success().stdout;
    assert_eq!(ended.trim(), code.to_string(), "{}", log(container));
}

/// Empties the store of containers and volumes when a test ends.
pub struct Cleanup;

impl Drop for Cleanup {
    fn drop(&mut self) {
        podman(["pod", "rm", "--all", "--force", "--time=0"]);
        // podman cannot remove a container while another one shares its network.
        if podman(["rm", "--all", "--force", "--time=0"]).code != Some(0) {
            podman(["rm", "--all", "--force", "--time=0"]);
        }
        podman(["volume", "rm", "--all", "--force"]);
    }
}
