//! The real Azure CLI, as the broker's source and as its client.

use super::failure::assert_shows_failure;
use super::original_bug::FAR_EAST;
use kit::rig::*;
use kit::*;

fn is_a_source(install: fn(&Sandbox, &Cloud) -> RealAz, identity: &Identity) {
    let cloud = Cloud::start();
    let mut machine = Machine::bare(&cloud, identity.clone());
    machine.sandbox.unset("ARM_SUBSCRIPTION_ID");
    let sandbox = machine.sandbox.set("TZ", FAR_EAST);
    install(sandbox, &cloud).log_in(sandbox, identity);

    let exec = sandbox.exec([]);

    assert_eq!(exec.cmd.var("ARM_SUBSCRIPTION_ID"), Some(SUBSCRIPTION));
    let reply = exec.ask(VAULT);
    let claims = reply.claims();
    assert_eq!(claims.assert_is(identity)["aud"], VAULT);
    let expires_on: i64 = reply.value()["expires_on"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let error = expires_on - claims["exp"].as_i64().unwrap();
    assert!(error.abs() < 120, "the expiry is off by {error} s");
    let refusal = exec.ask(UNKNOWN_RESOURCE).refusal("source_failed");
    assert_mentions(&refusal, &["AADSTS500011"]);
    exec.finish(0).says(&["azure-cli", identity.name()]);
    assert_eq!(machine.identity_host.count(), 0);
}

#[test]
fn the_current_az_is_a_source() {
    is_a_source(RealAz::install, &Identity::person());
    is_a_source(RealAz::install, &Identity::app());
}

#[test]
fn az_2_45_is_a_source() {
    is_a_source(RealAz::install_old, &Identity::app());
}

#[test]
fn serve_follows_login_account_set_and_logout() {
    let cloud = Cloud::start();
    let mut machine = Machine::bare(&cloud, Identity::person());
    let sandbox = machine.sandbox.unset("ARM_SUBSCRIPTION_ID");
    let az = RealAz::install(sandbox, &cloud);
    let serve = sandbox.serve();
    let serves = |identity: &Identity| {
        let reply = serve.ask(VAULT);
        reply.status == 200 && reply.claims().is(identity)
    };
    assert_mentions(&serve.ask(VAULT).refusal("no_credential"), &["az login"]);

    az.log_in(sandbox, &machine.identity);
    wait_until("the sign-in", || serves(&machine.identity));

    let switch = ["account", "set", "-s", OTHER_TENANT_SUBSCRIPTION];
    az.run(sandbox, &switch).success();
    let guest = machine.identity.in_tenant(OTHER_TENANT);
    wait_until("the other tenant", || serves(&guest));

    az.run(sandbox, &["logout"]).success();
    wait_until("the sign-out", || serve.ask(VAULT).status == 403);
}

/// The real `az` on the folder that knows the mock cloud. A run gives it an empty one otherwise.
fn on_its_own_folder(az: &RealAz, sandbox: &Sandbox, args: [&str; 2]) -> Vec<String> {
    let folder = format!("AZURE_CONFIG_DIR={}", sandbox.path("home/.azure").display());
    words(["/usr/bin/env", &folder, &az.program, args[0], args[1]])
}

#[test]
fn the_current_az_is_a_client() {
    let cloud = Cloud::start();
    let machine = Machine::pipeline(&cloud);
    let az = RealAz::install(&machine.sandbox, &cloud);

    for args in [["login", "--identity"], ["group", "list"]] {
        let command = on_its_own_folder(&az, &machine.sandbox, args);
        let output = machine.exec(&[], command).success();
        assert_mentions(&output.stdout, &[SUBSCRIPTION]);
        cloud.assert_arm_called_only_by(&machine.identity);
    }
}

#[test]
fn the_current_az_shows_a_failure() {
    assert_shows_failure(|cloud, machine| {
        let az = RealAz::install(&machine.sandbox, cloud);
        on_its_own_folder(&az, &machine.sandbox, ["login", "--identity"])
    });
}

#[test]
fn behind_a_shim_the_real_az_loads_nothing_from_the_project() {
    let cloud = Cloud::start();
    let sandbox = Machine::laptop(&cloud).sandbox;
    let real = std::fs::read_link(sandbox.path("bin/az")).unwrap();
    std::fs::remove_file(sandbox.path("bin/az")).unwrap();
    set_mode(
        &sandbox.write(
            "bin/az",
            format!("#!/bin/sh\n[ -f .tool-versions ] || exit 126\nexec {real:?} \"$@\"\n"),
        ),
        0o755,
    );
    let mark = sandbox.path("loaded");
    sandbox.write(".tool-versions", "azure-cli 2.91.0");
    for module in ["json.py", "azure/__init__.py", "knack/__init__.py"] {
        sandbox.write(module, format!("open({mark:?}, 'w')"));
    }
    get_token(&sandbox).claims().assert_is(&Identity::person());
    assert!(!mark.exists());
}

#[test]
fn az_does_not_upgrade_itself_in_the_brokers_calls() {
    let cloud = Cloud::start();
    let sandbox = Machine::laptop(&cloud).sandbox;
    let config = std::fs::read_to_string(sandbox.path("home/.azure/config")).unwrap();
    sandbox.write(
        "home/.azure/config",
        config + "\n[auto-upgrade]\nenable = yes\nprompt = no\n",
    );
    // An upgrade would begin by asking for the newest version, and would then rewrite this file.
    let versions = json!({"versions": {"core": {"local": "2.91.0", "pypi": "9.0.0"}}, "update_time": "2000-01-01 00:00:00.0"});
    let checked = sandbox.write("home/.azure/versionCheck.json", versions.to_string());
    let proxy = Proxy::start();
    let mut token = sandbox.command(["token"]);
    finish(token.env("HTTPS_PROXY", proxy.url()))
        .claims()
        .assert_is(&Identity::person());
    assert_eq!(proxy.targets(), [""; 0]);
    assert_eq!(
        std::fs::read_to_string(checked).unwrap(),
        versions.to_string()
    );
}

/// The wrapper does what the user's own az does in mid-write, at the moment when ours first starts.
#[test]
fn the_brokers_az_never_writes_the_profile_and_shares_the_token_cache() {
    let cloud = Cloud::start();
    let mut sandbox = Machine::laptop(&cloud).sandbox;
    let real = std::fs::read_link(sandbox.path("bin/az")).unwrap();
    std::fs::remove_file(sandbox.path("bin/az")).unwrap();
    let script = format!(
        r#"#!/bin/sh
[ -e "$HOME/written" ] && exec {real:?} "$@"
profile=$SIGN_IN/azureProfile.json
whole=$(/bin/cat "$profile"); : >"$profile"
{real:?} "$@"
/bin/cat "$profile" >"$HOME/written"; printf %s "$whole" >"$profile"
"#
    );
    sandbox.write_program("bin/az", &script);
    let mut folder = sandbox.path("home/.azure");
    for (place, resource) in [("home/.azure", VAULT), ("outside the home", STORAGE)] {
        std::fs::rename(&folder, sandbox.path(place)).unwrap();
        folder = sandbox.path(place);
        sandbox
            .set("AZURE_CONFIG_DIR", &folder)
            .set("SIGN_IN", &folder);

        let token = sandbox.run(["token", "--resource", resource]);

        token.claims().assert_is(&Identity::person());
        assert_eq!(std::fs::read(sandbox.path("home/written")).unwrap(), b"");
        std::fs::remove_file(sandbox.path("home/written")).unwrap();
        let cache = std::fs::read_to_string(folder.join("msal_token_cache.json")).unwrap();
        assert!(cache.contains(resource));
        assert_eq!(
            sandbox
                .path("home/.local/share/azbroker")
                .read_dir()
                .unwrap()
                .count(),
            0
        );
    }
}
