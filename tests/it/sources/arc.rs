//! Azure Arc, whose agent has its caller read a key file.

use std::path::Path;

use kit::*;

#[test]
fn a_challenge_for_a_file_outside_arcs_folder_is_refused() {
    let elsewhere = Sandbox::new();
    let key = elsewhere.write("tokens/own.key", "PLANTED-file");
    let roundabout = format!("{ARC_KEY_FOLDER}/../../../..{}", key.display());
    for path in [&key, Path::new(&roundabout), Path::new("")] {
        assert_arc_challenge_is_refused(path);
    }
}
