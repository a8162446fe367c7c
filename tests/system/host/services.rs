//! The service files in `config` and those that `service install` writes, read by the tools that they are for.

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
    let agent = property_list(&sandbox, &shipped("azbroker.plist"));
    assert_eq!(agent["Label"], "azbroker");
    let words: Vec<String> = serde_json::from_value(agent["ProgramArguments"].clone()).unwrap();
    let daemon = Process::spawn(sandbox.program(&words[0]).args(&words[1..]));
    sandbox.run(["wait"]).success();
    daemon.signal(libc::SIGTERM);
    daemon.wait().success();
    assert_mentions(&std::fs::read_to_string(log).unwrap(), &[&broker.url]);
}

fn property_list(sandbox: &Sandbox, file: &str) -> Value {
    let to_json =
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    finish(
        sandbox
            .program("/usr/bin/python3")
            .args(["-c", to_json, file]),
    )
    .json()
}

const AWKWARD: &str = "a b%h$HOME<&>;";

/// Installs from a copy of the binary in a folder with an awkward name, and returns that copy and the settings file.
fn install_service(sandbox: &mut Sandbox, manager: &str) -> [String; 2] {
    let config = sandbox.write(&format!("{AWKWARD}/'\"\\.toml"), "source = 'emulator'");
    let program = config.with_file_name("azbroker");
    finish(sandbox.program("/bin/cp").arg(azbroker()).arg(&program)).success();
    fix_port(sandbox);
    let mut install = sandbox.program(&program);
    install
        .args(["service", "install", "--manager", manager, "--config"])
        .arg(&config);
    for _ in 0..2 {
        finish(&mut install).success();
    }
    [program, config].map(|path| path.display().to_string())
}

#[test]
fn systemd_accepts_enables_and_disables_the_installed_units() {
    let mut sandbox = Sandbox::new();
    let runtime = sandbox.path("tmp");
    // With no manager running, the real systemctl can only change the links.
    let script = format!(
        "#!/bin/sh\ncase $2 in *able) shift; verb=$1; shift; [ $1 = --now ] && shift; exec {:?} --user $verb \"$@\" ;; esac\n",
        on_path("systemctl")
    );
    sandbox
        .set("XDG_RUNTIME_DIR", runtime)
        .set("SYSTEMD_OFFLINE", "1")
        .write_program("bin/systemctl", &script);
    let [program, _] = install_service(&mut sandbox, "systemd");
    let units = sandbox.path("home/.config/systemd/user");
    assert!(units.join("default.target.wants/azbroker.service").exists());

    let mut verify = sandbox.program(on_path("systemd-analyze"));
    verify.args(["--user", "verify", "azbroker.service", "azbroker.socket"]);
    assert_eq!(finish(&mut verify).success().stderr, "");
    std::fs::remove_file(&program).unwrap();
    finish(&mut verify).exits(1).says(&[&program]);

    sandbox.run(["service", "uninstall"]).success();
    assert!(
        walkdir::WalkDir::new(units)
            .into_iter()
            .all(|entry| entry.unwrap().file_type().is_dir())
    );
}

#[test]
fn the_installed_agent_is_a_property_list_whose_command_starts_the_daemon() {
    let mut sandbox = Sandbox::new();
    sandbox.write_program("bin/launchctl", "#!/bin/sh\n");
    let [program, config] = install_service(&mut sandbox, "launchd");
    let agent = property_list(
        &sandbox,
        sandbox
            .path("home/Library/LaunchAgents/azbroker.plist")
            .to_str()
            .unwrap(),
    );
    assert_eq!(agent["EnvironmentVariables"]["PATH"], sandbox.var("PATH"));
    let words: Vec<String> = serde_json::from_value(agent["ProgramArguments"].clone()).unwrap();
    assert_eq!(
        [&words[0], &words[3]],
        [&program, &format!("--config={config}")]
    );
    let _daemon = Serve::start(sandbox.program(&words[0]).args(&words[1..]));
    sandbox
        .run(["service", "status", "--manager", "launchd"])
        .success();
}
