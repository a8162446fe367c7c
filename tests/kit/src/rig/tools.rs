//! Where `tests/system/clients/install` put each client.

use std::env;
use std::path::PathBuf;

/// A file or folder of the installation. A missing one fails the test.
#[track_caller]
pub fn installed(relative: &str) -> String {
    let home = || env::home_dir().unwrap().join(".cache/azbroker-tools");
    let root = env::var_os("AZBROKER_TOOLS").map_or_else(home, PathBuf::from);
    let path = root.join("clients").join(relative);
    assert!(
        path.exists(),
        "no {path:?}: run tests/system/clients/install"
    );
    path.display().to_string()
}

/// The `modules` group runs Pulumi's tests again, with a current CLI.
pub fn is_pulumi_new() -> bool {
    env::var_os("NEW_PULUMI").is_some()
}

pub fn pulumi() -> String {
    let folder = if is_pulumi_new() { "pulumi" } else { "conda" };
    installed(&format!("{folder}/bin/pulumi"))
}

/// The exit code of a command that has failed.
pub fn pulumis_failure() -> i32 {
    if is_pulumi_new() { 1 } else { 255 }
}

/// One of the small programs in `tests/system/clients/programs`.
pub fn program(name: &str) -> String {
    let folder = crate::in_repository("tests/system/clients/programs");
    folder.join(name).display().to_string()
}

/// A client that is not redirected as a test expects falls back on Azure's real addresses.
pub fn assert_network_is_loopback_only() {
    let routes = std::fs::read_to_string("/proc/net/route").expect("Linux's routing table");
    // The bridges of the tests' own Docker Engine lead only to its containers.
    let devices = ["lo\t", "docker0\t", "br-"];
    let isolated = (routes.lines().skip(1)).all(|route| {
        devices.iter().any(|device| route.starts_with(device))
            && route.split('\t').nth(2) == Some("00000000")
    });
    assert!(
        isolated,
        "this network has routes: use tests/system/run clients"
    );
}
