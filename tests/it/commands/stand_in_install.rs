//! `stand-in install`.

use kit::*;

#[test]
fn the_copies_serve_beside_a_daemon_and_replace_only_earlier_copies() {
    let (pod, _entra) = runner();
    let (daemon, mut job) = (ready(&pod), Sandbox::new());
    let file = |name: &str| format!("shared/{name}{}", std::env::consts::EXE_SUFFIX);
    let az = job.write(&file("az"), "the real one");
    let install = ["stand-in", "install", "shared"];
    job.run(install).exits(1).says(&["not ours"]);
    assert_eq!(std::fs::read(&az).unwrap(), b"the real one");

    for name in ["az", "azbroker"] {
        job.write(&file(name), "an earlier version");
    }
    job.run(install).success();
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&az.metadata().unwrap()) & 0o777,
        0o755
    );
    job.set("AZBROKER_URL", &daemon.url);
    let call = "account get-access-token --query accessToken -o tsv".split(' ');
    let token = finish(job.program(az).args(call));
    token.claims().assert_is(&Identity::app());
    finish(job.program(job.path(&file("azbroker"))).arg("--version")).success();
}

#[test]
fn a_file_in_the_place_of_the_folder_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("shared", "");
    let output = sandbox.run(["stand-in", "install", "shared"]);
    output.exits(1).says(&["shared", "emptyDir"]);
}
