//! azcopy uploads as the run's identity, in the tenant that it was told.

use kit::rig::*;
use kit::*;

fn upload(cloud: &Cloud, machine: &Machine, account: &str) -> Words {
    let file = machine.sandbox.write("upload.txt", "text");
    let url = format!(
        "https://{account}.blob.{}/{}/copy.txt",
        cloud.blob.suffix(),
        Blob::CONTAINER
    );
    let trusted = format!("--trusted-microsoft-suffixes=*.{}", cloud.blob.suffix());
    let azcopy = tools::installed("azcopy/bin/azure-storage-azcopy");
    words([
        &azcopy,
        "copy",
        file.to_str().unwrap(),
        &url,
        &trusted,
        "--from-to=LocalBlob",
        "--skip-version-check",
    ])
}

#[track_caller]
fn assert_uploads(
    cloud: &Cloud,
    machine: &Machine,
    mode: &str,
    account: &str,
    identity: &Identity,
) {
    let pin = format!("AZCOPY_AUTO_LOGIN_TYPE={mode}");
    machine.alone_and_under_exec(&[&pin], &[], upload(cloud, machine, account), |_| {
        assert_called_only_by(&cloud.blob.server, identity);
    });
}

#[test]
fn as_a_person_in_either_tenant() {
    let cloud = Cloud::start();
    let mut laptop = Machine::laptop(&cloud);
    assert_uploads(&cloud, &laptop, "AZCLI", Blob::ACCOUNT, &laptop.identity);
    laptop.sandbox.set("AZCOPY_TENANT_ID", OTHER_TENANT);
    let guest = laptop.identity.in_tenant(OTHER_TENANT);
    assert_uploads(&cloud, &laptop, "AZCLI", Blob::OTHER_TENANT_ACCOUNT, &guest);
    assert_eq!(laptop.identity_host.count(), 0);
}

#[test]
fn as_a_managed_identity() {
    let cloud = Cloud::start();
    let app = Machine::container_app(&cloud);
    assert_uploads(&cloud, &app, "MSI", Blob::ACCOUNT, &app.identity);
}

#[test]
fn as_an_application_in_either_tenant() {
    let cloud = Cloud::start();
    let job = Machine::az_pipeline(&cloud);
    assert_uploads(&cloud, &job, "AZCLI", Blob::ACCOUNT, &job.identity);

    let mut pipeline = Machine::pipeline(&cloud);
    for (account, tenant) in [
        (Blob::ACCOUNT, TENANT),
        (Blob::OTHER_TENANT_ACCOUNT, OTHER_TENANT),
    ] {
        pipeline
            .exec(&[], never_asking_imds(upload(&cloud, &pipeline, account)))
            .success();
        assert_called_only_by(&cloud.blob.server, &pipeline.identity.in_tenant(tenant));
        pipeline.sandbox.set("AZCOPY_TENANT_ID", OTHER_TENANT);
    }
    assert_eq!(pipeline.identity_host.count(), 0);
}
