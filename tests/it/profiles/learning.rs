//! What `login` keeps of a sign-in, and what it does when a later one differs.

use kit::*;

use super::{entry, follow, profile, write_entries};

const USER: &str = "a@mock.example";

/// Makes `az login` find these accounts. Like the real one, it fails if none is a subscription, unless that is allowed.
fn finds(az: &FakeAz, entries: Vec<Value>) {
    az.on_other_call(move |call| {
        let is_allowed = call
            .args
            .iter()
            .any(|arg| arg == "--allow-no-subscriptions");
        let has_none = entries.iter().all(|it| it["id"] == it["tenantId"]);
        match call.args[0].as_str() {
            "login" if has_none && !is_allowed => {
                return Answer::error(1, "No subscriptions found");
            }
            "login" => write_entries(&FakeAz::folder_of(call), &entries),
            "account" => write_entries(&FakeAz::folder_of(call), &[]),
            _ => {
                let config = format!("[cloud]\nname = {}", call.flag("--name").unwrap());
                std::fs::write(FakeAz::folder_of(call).join("config"), config).unwrap();
            }
        }
        Answer::default()
    });
}

fn two_subscriptions(default: &str) -> Vec<Value> {
    [SUBSCRIPTION, SECOND_SUBSCRIPTION]
        .map(|id| entry(USER, id, TENANT, id == default))
        .into()
}

#[test]
fn the_pick_is_saved_with_a_domain_too_and_a_later_pick_is_offered() {
    let (sandbox, az, _entra) = with_profiles();
    finds(&az, two_subscriptions(SECOND_SUBSCRIPTION));
    sandbox
        .run(["login", "prod", "--tenant", "mock.example"])
        .success();
    let ids = || ["tenant_id", "subscription_id"].map(|key| profile(&sandbox, "prod")[key].clone());
    assert_eq!(ids(), [TENANT, SECOND_SUBSCRIPTION]);

    finds(&az, two_subscriptions(SUBSCRIPTION));
    let again = sandbox.run(["login", "prod", "--fresh"]).success();
    let said = again
        .says(&[
            "in subscription Mock 2222",
            "picked the subscription Mock 1111",
        ])
        .stderr;
    assert_eq!(ids(), [TENANT, SECOND_SUBSCRIPTION]);
    follow(&sandbox, &said, "azbroker profiles set").success();
    assert_eq!(ids(), [TENANT, SUBSCRIPTION]);

    let said = sandbox
        .run(["login", "prod", "-s", SECOND_SUBSCRIPTION])
        .success()
        .stderr;
    follow(&sandbox, &said, "azbroker profiles set").success();
    assert_eq!(ids(), [TENANT, SECOND_SUBSCRIPTION]);
}

#[test]
fn a_profile_with_no_subscription_signs_in_again() {
    let (sandbox, az, _entra) = with_profiles();
    finds(&az, vec![entry(USER, TENANT, TENANT, true)]);
    sandbox
        .run(["login", "graph", "--", "--allow-no-subscriptions"])
        .success();
    sandbox.run(["login", "graph", "--fresh"]).success();
    assert_eq!(profile(&sandbox, "graph")["signed_in"], true);
}

#[test]
fn a_profile_keeps_the_cloud_of_az_or_of_a_variable() {
    let (mut sandbox, az, _entra) = with_profiles();
    finds(&az, two_subscriptions(SUBSCRIPTION));
    let file = sandbox.path(SETTINGS_FILE);
    let saved = || std::fs::read_to_string(&file).unwrap();
    sandbox.write("home/.azure/config", "[cloud]\nname = AzureUSGovernment\n");
    sandbox.run(["login", "gov"]).success();
    assert_mentions(&saved(), &["cloud = \"usgovernment\""]);

    sandbox
        .run(["profiles", "set", "gov", "--unset", "cloud"])
        .success();
    let said = sandbox.run(["token", "-p", "gov"]).exits(1).stderr;
    follow(&sandbox, &said, "azbroker profiles set").success();
    sandbox.run(["login", "gov"]).success();

    sandbox.write("home/.azure/config", "");
    sandbox
        .set("ARM_ENVIRONMENT", "china")
        .run(["login", "east"])
        .success();
    assert_mentions(&saved(), &["cloud = \"china\""]);
    let moves = az
        .other_calls()
        .into_iter()
        .filter(|call| call.args[0] == "cloud");
    assert_eq!(
        Vec::from_iter(moves.map(|call| call.args.join(" "))),
        ["cloud set --name AzureChinaCloud"]
    );
}

#[test]
fn a_renamed_account_is_cured_by_the_fix_as_it_is_printed() {
    let (sandbox, az, _entra) = with_profiles();
    finds(&az, two_subscriptions(SUBSCRIPTION));
    let said = sandbox.run(["login", "admin", "--fresh"]).exits(1).stderr;
    follow(&sandbox, &said, "azbroker profiles set").success();
    sandbox.run(["login", "admin"]).success().says(&[USER]);
}

#[test]
fn a_sign_in_as_somebody_else_is_refused_even_beside_the_right_one() {
    let (sandbox, az, _entra) = with_profiles();
    let earlier = entry("admin@mock.example", SUBSCRIPTION, TENANT, false);
    finds(
        &az,
        vec![earlier, entry(USER, SECOND_SUBSCRIPTION, TENANT, true)],
    );
    sandbox
        .run(["login", "admin", "-s", SUBSCRIPTION])
        .exits(1)
        .says(&[USER, "--fresh"]);

    // A command without these flags would save whoever is picked next.
    let new = sandbox
        .run(["login", "new", "--account", "b@mock.example"])
        .exits(1);
    assert!(!new.says(&["run this again"]).stderr.contains('`'));
}

#[test]
fn mfa_with_an_az_that_lacks_it_signs_nobody_out() {
    let (sandbox, az, _entra) = with_profiles();
    az.be_old();
    sandbox
        .run(["login", "admin", "--mfa"])
        .exits(1)
        .says(&["2.77", "2.45.0", "upgrade"]);
    assert_eq!(az.other_calls().len(), 0);
}

#[test]
fn az_gets_a_file_by_its_full_path() {
    let (sandbox, az, _entra) = with_profiles();
    finds(&az, two_subscriptions(SUBSCRIPTION));
    let file = sandbox.write("keys/app.pem", "");
    let words = [
        "--certificate",
        "keys/app.pem",
        "--x=@./keys/app.pem",
        "keys",
    ];
    sandbox
        .run([&["login", "ci", "--"], &words[..]].concat())
        .success();
    let call = az.other_calls().remove(0);
    let [.., path, attached, folder] = &call.args[..] else {
        panic!("{:?}", call.args)
    };
    for given in [path.as_str(), attached.strip_prefix("--x=@").unwrap()].map(std::path::Path::new)
    {
        assert!(given.is_absolute());
        assert_eq!(given.canonicalize().unwrap(), file.canonicalize().unwrap());
    }
    assert_eq!(folder, "keys");
}

#[cfg(unix)]
#[test]
fn an_az_that_ignores_its_folder_is_not_used_and_a_shim_is() {
    let (sandbox, az, _entra) = with_profiles();
    finds(&az, two_subscriptions(SUBSCRIPTION));
    az.put_in(&sandbox.path("real"));
    let wrap = |first: &str| {
        std::fs::remove_file(sandbox.bin().join("az")).unwrap();
        let real = sandbox.path("real/az");
        sandbox.write_program(
            "bin/az",
            &format!("#!/bin/sh\n{first}\nexec {real:?} \"$@\"\n"),
        );
    };
    wrap("unset AZURE_CONFIG_DIR");
    for args in [
        &["login", "prod"][..],
        &["login", "admin", "--fresh"],
        &["logout", "admin"],
    ] {
        sandbox
            .run(args)
            .exits(1)
            .says(&["ignores AZURE_CONFIG_DIR", "WSL"]);
    }
    assert_eq!(az.other_calls().len(), 0);

    wrap("[ -e .tool-versions ] || { echo No version is set >&2; exit 126; }");
    sandbox.write(".tool-versions", "");
    sandbox.run(["login", "prod"]).success();
}
