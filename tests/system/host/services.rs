//! The service files in `config`, read by the tools that they are for.

use kit::*;

fn shipped(name: &str) -> String {
    format!("{}/config/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Puts the binary where `cargo install` does, which is where the service files look.
fn install(sandbox: &Sandbox) {
    std::fs::create_dir_all(sandbox.path("home/.cargo/bin")).unwrap();
    std::os::unix::fs::symlink(azbroker(), sandbox.path("home/.cargo/bin/azbroker")).unwrap();
}

#[test]
fn systemds_own_activator_starts_the_daemon_at_the_first_request() {
    let mut sandbox = emulated();
    let (address, broker) = fix_port(&mut sandbox);
    let mut activator = sandbox.program(on_path("systemd-socket-activate"));
    // The activator passes on only the variables that `--setenv` names.
    for (name, _) in sandbox.command(["serve"]).get_envs() {
        activator.arg("--setenv").arg(name);
    }
    let daemon =
        Process::spawn(activator.args(["--listen", &address.to_string(), azbroker(), "serve"]));
    daemon.wait_for_line("Listening on");
    broker.ask(VAULT).token();
    sandbox.run(["stop"]).success();
    daemon.wait().success();
}

#[test]
fn systemd_accepts_the_units() {
    let mut sandbox = Sandbox::new();
    let runtime = sandbox.path("tmp");
    sandbox.set("XDG_RUNTIME_DIR", runtime);
    let verify = || {
        let mut analyze = sandbox.program(on_path("systemd-analyze"));
        analyze.args(["--user", "verify"]);
        finish(analyze.args(["azbroker.service", "azbroker.socket"].map(shipped)))
    };
    verify().exits(1).says(&[".cargo/bin/azbroker"]);
    install(&sandbox);
    assert_eq!(verify().success().stderr, "");
}

#[test]
fn the_launchd_file_is_a_property_list_whose_command_starts_the_daemon() {
    let mut sandbox = emulated();
    let (_, broker) = fix_port(&mut sandbox);
    install(&sandbox);
    let log = sandbox.write("home/Library/Logs/azbroker.log", "");
    let to_json =
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let agent = finish(sandbox.program("/usr/bin/python3").args([
        "-c",
        to_json,
        &shipped("azbroker.plist"),
    ]))
    .json();
    assert_eq!(agent["Label"], "azbroker");
    let words: Vec<String> = serde_json::from_value(agent["ProgramArguments"].clone()).unwrap();
    let daemon = Process::spawn(sandbox.program(&words[0]).args(&words[1..]));
    sandbox.run(["wait"]).success();
    daemon.signal(libc::SIGTERM);
    daemon.wait().success();
    assert_mentions(&std::fs::read_to_string(log).unwrap(), &[&broker.url]);
}
