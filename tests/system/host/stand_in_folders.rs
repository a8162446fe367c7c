//! The stand-in's folders on mounts that are full, read-only or `noexec`.

use kit::*;

/// Runs `script` in an application's run on a person's machine, after `mounts` in a namespace of its own.
fn exec_after(mounts: &str, script: &str) -> Output {
    let (mut sandbox, _entra) = runner();
    let real = sandbox.signed_in_az();
    let whole =
        format!(r#"(set -e; PATH=/usr/bin:/bin; {mounts}) && exec "$0" exec -- /bin/sh -c "$1""#);
    let mut unshare = sandbox.program(on_path("unshare"));
    let output = finish(unshare.args(["--mount", "/bin/sh", "-c", &whole, azbroker(), script]));
    assert_eq!((real.count(), real.other_calls().len()), (0, 0));
    output
}

const TOKEN: &str = "az account get-access-token --query accessToken -o tsv";

#[test]
fn a_full_temporary_folder_is_passed_over() {
    let full =
        r#"mount -t tmpfs -o size=4k none "$TMPDIR"; head -c 4096 /dev/zero >"$TMPDIR/filler""#;
    let script = format!(r#"[ -s "$AZURE_CONFIG_DIR/azureProfile.json" ] && {TOKEN}"#);
    exec_after(full, &script)
        .claims()
        .assert_is(&Identity::app());
}

#[test]
fn on_noexec_mounts_a_process_that_outlives_the_run_never_reaches_the_persons_az() {
    let noexec = r#"for folder in "$HOME" "$TMPDIR"; do mount --bind "$folder" "$folder"; mount -o remount,bind,noexec "$folder"; done"#;
    let script = format!(
        r#"{TOKEN}; (while [ -e "$AZBROKER_STAND_IN" ]; do /bin/sleep 0.05; done; hash -r; {TOKEN}; echo "exit $?" >&2) &"#
    );
    let output = exec_after(noexec, &script).says(&["ERROR: azbroker", "exit 1"]);
    output.claims().assert_is(&Identity::app());
}

#[test]
fn with_no_folder_to_write_in_exec_fails_and_offers_the_endpoint() {
    let read_only = r#"for folder in "$HOME" "$TMPDIR" /tmp /var/tmp; do mount --rbind "$folder" "$folder"; mount -o remount,bind,ro "$folder"; done"#;
    exec_after(read_only, TOKEN)
        .exits(125)
        .says(&["stand-in", "--via endpoint"]);
}
