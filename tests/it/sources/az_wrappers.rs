//! An `az` that is a wrapper, or a version manager's shim.

use kit::*;

/// Puts a script in the place of `az`. It can run the fake one as `"$real"`.
pub(super) fn wrap(sandbox: &Sandbox, az: &FakeAz, script: &str) {
    az.put_in(&sandbox.path("real"));
    std::fs::remove_file(sandbox.path("bin/az")).unwrap();
    let real = sandbox.path("real/az");
    set_mode(
        &sandbox.write(
            "bin/az",
            format!("#!/bin/sh\nreal={real:?}\n{script}\nexec \"$real\" \"$@\"\n"),
        ),
        0o755,
    );
}

/// Answers `account list` from the profile in the folder that the call names.
fn list_accounts(az: &FakeAz) {
    az.on_other_call(|call| {
        let profile = std::fs::read_to_string(format!(
            "{}/azureProfile.json",
            call.var("AZURE_CONFIG_DIR").unwrap()
        ))
        .unwrap();
        let profile: Value = serde_json::from_str(profile.trim_start_matches('\u{feff}')).unwrap();
        Answer::success(&profile["subscriptions"])
    });
}

#[test]
fn an_az_with_its_profile_elsewhere_is_asked_before_giving_up() {
    let mut sandbox = Sandbox::new();
    let (az, elsewhere) = (sandbox.az(), sandbox.path("windows"));
    wrap(
        &sandbox,
        &az,
        &format!("export AZURE_CONFIG_DIR=${{AZURE_CONFIG_DIR:-{elsewhere:?}}}"),
    );
    no_token(&sandbox, &["not signed in", "az login"]);

    az.log_in_at(&elsewhere, Account::new(SUBSCRIPTION, Identity::person()));
    list_accounts(&az);
    let exec = sandbox.exec([]);
    assert_eq!(exec.cmd.var("ARM_SUBSCRIPTION_ID"), Some(SUBSCRIPTION));
    exec.ask(VAULT).claims().assert_is(&Identity::person());
    kit::az(&exec, "group list").success();

    az.log_in_at(
        &elsewhere,
        Account::new(SUBSCRIPTION, Identity::other_person()),
    );
    exec.ask(STORAGE).refusal("wrong_identity");
    kit::az(&exec, "group list")
        .exits(1)
        .says(&[Identity::other_person().name()]);
}

#[test]
fn a_shim_sees_the_projects_version_file_but_none_of_its_modules() {
    let (sandbox, az) = laptop();
    let script = r#"
[ -f ../.tool-versions ] && [ -f mise.toml ] || { echo "No version is set for command az" >&2; exit 126; }
for module in azure json.py linked .azure ../.azure; do
    [ -e $module ] && { echo "ERROR: $module could be loaded" >&2; exit 1; }
done"#;
    wrap(&sandbox, &az, script);
    for file in [
        ".tool-versions",
        ".azure/config",
        "infra/mise.toml",
        "infra/json.py",
        "infra/azure/cli/__main__.py",
        "infra/.azure/config",
    ] {
        sandbox.write(&format!("project/{file}"), "");
    }
    std::os::unix::fs::symlink("azure", sandbox.path("project/infra/linked")).unwrap();
    no_token(&sandbox, &["No version is set"]);
    let mut token = sandbox.command(["token"]);
    finish(token.current_dir(sandbox.path("project/infra")))
        .claims()
        .assert_is(&Identity::person());
    assert_eq!(
        std::fs::read_dir(sandbox.path("home/.local/share/azbroker"))
            .unwrap()
            .count(),
        0
    );
    assert!(sandbox.path("project/.tool-versions").exists());
}

#[test]
fn a_wrapper_that_needs_the_folders_full_path_is_given_it() {
    let (sandbox, az) = laptop();
    let script =
        r#"case $AZURE_CONFIG_DIR in /*) ;; *) echo "no such volume" >&2; exit 125 ;; esac"#;
    wrap(&sandbox, &az, script);
    get_token(&sandbox).claims().assert_is(&Identity::person());
}
