//! rclone, with a container in Blob storage.

use super::{ONLY_AZ, ONLY_VARIABLES};
use kit::rig::*;

/// `sign_in` is the remote's setting that says how it signs in.
fn assert_lists(cloud: &Cloud, machine: &Machine, sign_in: &str, pins: &[&str]) {
    let (account, suffix) = (Blob::ACCOUNT, cloud.blob.suffix());
    let config = format!(
        "[azure]\ntype = azureblob\naccount = {account}\nendpoint = https://{account}.blob.{suffix}\n\
         disable_instance_discovery = true\n{sign_in} = true\n"
    );
    machine
        .sandbox
        .write("home/.config/rclone/rclone.conf", config);
    let rclone = tools::installed("rclone/bin/rclone");
    let command = words([&rclone, "lsf", &format!("azure:{}", Blob::CONTAINER)]);
    machine.alone_and_under_exec(pins, &[], command, |_| {
        assert_called_only_by(&cloud.blob.server, &machine.identity);
    });
}

#[test]
fn as_a_person() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    assert_lists(&cloud, &laptop, "env_auth", &[ONLY_AZ]);
    assert_lists(&cloud, &laptop, "use_az", &[]);
}

#[test]
fn as_a_service_principal() {
    let cloud = Cloud::start();
    let pipeline = Machine::sdk_pipeline(&cloud);
    assert_lists(&cloud, &pipeline, "env_auth", &[ONLY_VARIABLES]);
}
