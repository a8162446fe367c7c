//! The helper's protocol. The system tests have it run by the real git.

use kit::*;

use super::helper;

#[test]
fn it_is_silent_for_anything_but_azure_devops_over_https() {
    let (sandbox, az) = laptop();
    for request in [
        "",
        "protocol=https\nhost=github.com\n",
        "protocol=http\nhost=dev.azure.com\n",
        "protocol=https\nhost=dev.azure.com.mock.test\n",
        "protocol=https\nhost=mockvisualstudio.com\n",
        "protocol=https\nhost=dev.azure.com:8443\n",
        "protocol=https\nhost=dev.azure.com\nhost=mock.test\n",
        "protocol=https\npath=host=dev.azure.com\n\nhost=dev.azure.com\n",
    ] {
        assert_eq!(
            helper(&sandbox, &["git", "get"], request).success().stdout,
            "",
            "{request}"
        );
    }
    for action in ["store", "erase", "newer"] {
        let request = "protocol=https\nhost=dev.azure.com\npassword=PLANTED\n";
        assert_eq!(
            helper(&sandbox, &["git", action], request).success().stdout,
            ""
        );
    }
    assert_eq!(az.count(), 0);
}

#[test]
fn a_failure_stops_git_from_prompting() {
    let output = helper(
        &Sandbox::new(),
        &["git", "get"],
        "protocol=https\r\nhost=dev.azure.com\r\n\r\n",
    );
    assert_eq!(output.exits(1).says(&["fix"]).stdout, "quit=1\n");
}
