//! Profiles, and the runs, jobs and containers that come and go. Each is the emulator with a client id of its own, so no fault excuses it.

use std::thread::sleep;
use std::time::Instant;

use fastrand::Rng;

use super::daemon::Daemon;
use kit::rig::engines::{BASE_IMAGE, machines_folders, mounting};
use kit::*;

const PROFILES: [&str; 3] = ["kept", "changed", "other"];
/// A container's endpoint starts just after the container does.
const WAIT_FOR_RELAY: &str = "--retry 5 --retry-connrefused";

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
    visit(
        daemon,
        random,
        "runs",
        300,
        r#"azbroker exec "$@" -- sh -c "$ASK""#,
    );
}

pub fn job(daemon: &Daemon, random: &mut Rng) {
    let script =
        r#"eval "$(azbroker job start --format=sh "$@")" && sh -c "$ASK"; azbroker job stop >&2"#;
    visit(daemon, random, "jobs", 700, script);
}

pub fn container(daemon: &Daemon, random: &mut Rng) {
    let mounts = mounting(machines_folders()).join(" ");
    let script = format!(
        r#"azbroker exec "$@" --containers -- docker run --rm --network=none {mounts} {BASE_IMAGE} sh -c "$ASK {WAIT_FOR_RELAY}""#
    );
    visit(daemon, random, "containers", 1500, &script);
}

/// `script` gets the flags of a new identity, and runs `$ASK` as that. Then comes a `pause`, in milliseconds.
fn visit(daemon: &Daemon, random: &mut Rng, kind: &str, pause: u64, script: &str) {
    let (name, began) = (format!("{kind}{}", random.u32(..)), Instant::now());
    let listen = daemon.serve.url.trim_start_matches("http://");
    let ask = format!(r#"curl -s -H 'Metadata: true' "$ARM_MSI_ENDPOINT?resource={VAULT}""#);
    let mut shell = daemon.home.program("/bin/sh");
    shell.env("ASK", ask).args(["-c", script, "sh"]);
    let output = finish(shell.args([
        "--source=emulator",
        "--listen",
        listen,
        "--client-id",
        &name,
    ]));
    let reply = if output.stdout.is_empty() {
        output.stderr
    } else {
        output.stdout
    };
    judge(daemon, kind, &name, reply, began);
    sleep(millis(pause));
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
