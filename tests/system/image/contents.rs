//! What is in the image, and what it trusts.

use super::name_server;
use super::podman::*;
use super::site::*;
use kit::*;

#[test]
fn it_holds_one_program_and_no_shell() {
    let root = podman(["image", "mount", BROKER_IMAGE]).success().stdout;
    let entries = walkdir::WalkDir::new(root.trim()).sort_by_file_name();
    let files: Vec<_> = entries
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| !entry.file_type().is_dir())
        .map(|entry| entry.path().to_str().unwrap().replace(root.trim(), ""))
        .collect();
    let expected = [
        "/LICENSE",
        "/azbroker",
        "/etc/nsswitch.conf",
        SYSTEM_ROOTS,
        "/stand-in/az",
        "/stand-in/azbroker",
    ];
    assert_eq!(files, expected);
    assert_eq!(inspect(BROKER_IMAGE)["Config"]["User"], "65532:65532");
}

#[test]
fn its_own_roots_load_and_do_not_trust_the_mock() {
    let site = Site::start();
    let mut given = site.for_broker_with_secret();
    given.mounts.clear();
    site.start_broker(&given);

    let wait = ["exec", "broker", "/azbroker", "wait", "--timeout=5s"];
    podman(wait).exits(1).says(&["certificate is not trusted"]);
    assert_eq!(site.cloud.entra.count(), 0);
}

#[test]
fn it_finds_entra_through_dns_and_trusts_an_added_authority() {
    let site = Site::start();
    name_server::start();
    let mut given = site.for_broker_with_secret();
    let authority = given.mounts.remove(SYSTEM_ROOTS).unwrap();
    let given = given
        .mount(&authority, "/ca.pem")
        .set("SSL_CERT_FILE", "/ca.pem");
    given.create(
        "broker",
        &["--network=host", "--dns=127.0.0.1", BROKER_IMAGE],
    );
    podman(["start", "broker"]).success();

    assert_healthy("broker");
    let entra = &site.cloud.entra;
    assert_eq!(entra.requests()[0].origin, entra.url_named(MOCK_HOST));
}
