//! `state` with the paths and the file locks of Windows.

use std::os::windows::fs::OpenOptionsExt;

use kit::*;

use crate::state::support::{EXPORT, SCRUBBED};

#[test]
fn a_file_that_is_open_elsewhere_is_left_until_it_is_closed_and_its_backup_has_a_plain_path() {
    const OTHERS_MAY_READ: u32 = 1;
    let sandbox = Sandbox::new();
    let file = sandbox.write("s.json", EXPORT);
    let scrub = || sandbox.run(["state", "scrub", "--write", "s.json"]);
    let editor = std::fs::File::options()
        .read(true)
        .share_mode(OTHERS_MAY_READ)
        .open(&file)
        .unwrap();
    scrub()
        .exits(1)
        .says(&["close any program that has the file open"]);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), EXPORT);

    drop(editor);
    let said = scrub().success().says(&["backup: "]).stderr;
    assert!(!said.contains(r"\?\"), "{said}");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), SCRUBBED);
}

#[test]
fn a_wildcard_is_expanded_since_no_shell_does_it() {
    let sandbox = Sandbox::new();
    for name in ["st/a.tf", "st/B.TF", "st/c.tofu"] {
        sandbox.write(name, "provider \"azurerm\" {}\n");
    }
    let report = sandbox
        .run(["state", "check", "--json", r"st\*.tf"])
        .success()
        .json();
    assert_eq!(report["files"].as_array().unwrap().len(), 2, "{report}");
}
