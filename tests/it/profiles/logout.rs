//! `logout` signs out the account that was named, and no other.

use kit::*;

use super::{entry, write_entries};

fn calls(az: &FakeAz) -> Vec<String> {
    let describe = |call: Invocation| {
        let folder = FakeAz::folder_of(&call);
        let owner = folder.parent().unwrap().file_name().unwrap();
        format!("{}: {}", owner.display(), call.args.join(" "))
    };
    az.other_calls().into_iter().map(describe).collect()
}

/// The profile `second` is the account that is not the default, in a folder of the user's.
fn with_a_shared_folder() -> (Sandbox, FakeAz, Entra) {
    let (sandbox, az, entra) = with_profiles();
    let folder = sandbox.path("work/.azure");
    let accounts = [
        entry("dev@mock.example", SUBSCRIPTION, TENANT, true),
        entry("second@mock.example", SECOND_SUBSCRIPTION, TENANT, false),
    ];
    write_entries(&folder, &accounts);
    let flags = [
        "--account",
        "second@mock.example",
        "--az-config-dir",
        folder.to_str().unwrap(),
    ];
    sandbox
        .run([&["profiles", "set", "second"], &flags[..]].concat())
        .success();
    (sandbox, az, entra)
}

#[test]
fn in_a_folder_with_two_accounts_only_the_profiles_own_is_signed_out() {
    let (sandbox, az, _entra) = with_a_shared_folder();
    sandbox
        .run(["logout", "second"])
        .success()
        .says(&["signed second@mock.example out"]);
    let picked = entry("second@mock.example", SECOND_SUBSCRIPTION, TENANT, true);
    write_entries(&sandbox.path("work/.azure"), &[picked]);
    sandbox.run(["login", "second", "--fresh"]).success();
    assert_eq!(
        calls(&az)[..2],
        ["work: logout --username=second@mock.example"; 2]
    );

    sandbox
        .run([
            "profiles",
            "set",
            "second",
            "--account",
            "third@mock.example",
        ])
        .success();
    sandbox
        .run(["logout", "second"])
        .success()
        .says(&["not signed in"]);
    assert_eq!(calls(&az).len(), 3);
}

#[test]
fn all_reaches_every_profile_and_a_stranded_sign_in_but_not_the_users_own_az() {
    let (mut sandbox, az, _entra) = with_a_shared_folder();
    write_entries(
        &profile_folder(&sandbox, "lost"),
        &[entry("x@mock.example", SUBSCRIPTION, TENANT, true)],
    );
    let own = az.profile().parent().unwrap().display().to_string();
    sandbox
        .run([
            "profiles",
            "set",
            "mine",
            "--account",
            "dev@mock.example",
            "--az-config-dir",
            &own,
        ])
        .success();
    az.on_other_call(|call| {
        if FakeAz::folder_of(call).parent().unwrap().ends_with("admin") {
            return Answer::error(1, "locked");
        }
        Answer::default()
    });
    let output = sandbox
        .set("AZBROKER_PROFILE", "gone")
        .run(["logout", "--all"]);
    output
        .exits(1)
        .says(&["admin is still signed in", "signed lost out"]);
    let expected = [
        "admin: account clear",
        "lost: account clear",
        "work: logout --username=second@mock.example",
    ];
    assert_eq!(calls(&az), expected);
}
