//! What every client must do when the source behind the broker fails.

use kit::rig::*;
use kit::*;

/// Runs a client where the secret is wrong. It must ask once, print the broker's text and fail.
#[track_caller]
pub fn assert_shows_failure(client: impl FnOnce(&Cloud, &Machine) -> Words) {
    let cloud = Cloud::start();
    let mut machine = Machine::pipeline(&cloud);
    let audit_log = machine.sandbox.path("audit.log");
    machine
        .sandbox
        .set("ARM_CLIENT_SECRET", "PLANTED-but-rotated")
        .set("AZBROKER_AUDIT_LOG", &audit_log);

    let output = machine.exec(&["--lazy"], client(&cloud, &machine));

    // Terraform wraps lines.
    let printed = format!("{} {}", output.stdout, output.stderr);
    let printed = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(matches!(output.code, Some(1..125)), "{output:?}");
    assert_mentions(&printed, &["azbroker", "AADSTS7000215"]);
    assert_no_secrets(&printed);
    let requests = std::fs::read_to_string(audit_log).unwrap();
    assert_eq!(requests.lines().count(), 1, "{requests}");
}
