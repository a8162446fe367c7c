//! Profiles, and runs that come and go. Each is the emulator with a client id of its own, so no fault excuses it.

use std::thread::sleep;
use std::time::Instant;

use fastrand::Rng;

use super::daemon::Daemon;
use kit::measure::azbroker;
use kit::*;

const PROFILES: [&str; 3] = ["kept", "changed", "other"];

/// One profile's settings differ in each cycle, so that its broker is replaced.
pub fn write_profiles(home: &Sandbox, cycle: usize) {
    let tables = PROFILES.map(|name| {
        let alias = if name == "changed" { cycle } else { 0 };
        format!("[profiles.{name}]\nsource = 'emulator'\nclient_id = '{name}'\nclient_id_aliases = ['a{alias}']\n")
    });
    home.write(SETTINGS_FILE, tables.concat());
}

pub fn profile(daemon: &Daemon, random: &mut Rng) {
    let (name, began) = (random.choice(PROFILES).unwrap(), Instant::now());
    let profile = ServedProfile::at(&daemon.serve, daemon.home, name);
    let reply = profile.call(VAULT).start().reply();
    judge(
        daemon,
        "profiles",
        name,
        reply.map_or_else(|error| error.to_string(), |reply| reply.text()),
        began,
    );
}

/// The run's command asks at the daemon's port, as a provider does.
pub fn run(daemon: &Daemon, random: &mut Rng) {
    let (name, began) = (format!("run{}", random.u32(..)), Instant::now());
    let listen = daemon.serve.url.trim_start_matches("http://");
    let url = format!("{}{TOKEN_PATH}?resource={VAULT}", daemon.serve.url);
    let mut exec = azbroker(
        daemon.home,
        &[
            "exec",
            "--source=emulator",
            "--listen",
            listen,
            "--client-id",
            &name,
            "--",
        ],
    );
    let output =
        finish(
            exec.arg(on_path("curl"))
                .args(["--silent", "--header", "Metadata: true", &url]),
        );
    judge(daemon, "runs", &name, output.stdout, began);
    sleep(millis(300));
}

fn judge(daemon: &Daemon, kind: &str, name: &str, reply: String, began: Instant) {
    let body: Value = serde_json::from_str(&reply).unwrap_or_default();
    match body["access_token"].as_str().map(Claims::of) {
        Some(claims) if claims["appid"] == name => daemon.count(&format!("tokens of {kind}")),
        None if daemon.was_short(began) => daemon.count(&format!("{kind} refused in a shortage")),
        Some(claims) => daemon.report_wrong(format!("{name} got the token of {}", claims["oid"])),
        None => daemon.report_wrong(format!("{name}: {reply}")),
    }
}
