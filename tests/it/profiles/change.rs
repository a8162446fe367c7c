//! `profiles set`, `rename` and `remove`, and `login --from`.

use std::fs;

use kit::*;

use super::{entry, follow, profile, write_entries};

const COMMENTED: &str = "# My settings
request_timeout = '20s'

# The customer
[profiles.admin] # since May
# Not my daily account
account   = 'admin@mock.example' # with MFA

[profiles.fake]
source = 'emulator'
# The end
";

#[track_caller]
fn change(sandbox: &Sandbox, line: &str) -> Output {
    sandbox.run(format!("profiles {line}").split(' '))
}

#[track_caller]
fn assert_is_admin(sandbox: &Sandbox, name: &str) {
    sandbox
        .run(["token", "-p", name])
        .claims()
        .assert_is(&Identity::other_person());
}

#[test]
fn each_edit_keeps_the_comments_the_layout_and_the_encoding() {
    let steps = [
        (
            "set admin --account b@mock.example",
            "'admin@mock.example'",
            "\"b@mock.example\"",
        ),
        (
            "set fake --allow-resources vault",
            "'emulator'\n",
            "'emulator'\nallow_resources = \"vault\"\n",
        ),
        (
            "set fake --unset allow-resources",
            "allow_resources = \"vault\"\n",
            "",
        ),
        ("rename admin boss", "profiles.admin", "profiles.boss"),
        (
            "set new --source emulator",
            "# The end\n",
            "# The end\n\n[profiles.new]\nsource = \"emulator\"\n",
        ),
        ("remove new", "[profiles.new]\nsource = \"emulator\"\n", ""),
    ];
    fn windows(text: &str) -> String {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }
    let forms: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| windows(text).into(),
        |text| Vec::from_iter(windows(text).encode_utf16().flat_map(u16::to_le_bytes)),
    ];
    for saved in forms {
        let (sandbox, mut expected) = (Sandbox::new(), COMMENTED.to_owned());
        let file = sandbox.write(SETTINGS_FILE, saved(COMMENTED));
        for (line, old, new) in steps {
            change(&sandbox, line).success();
            expected = expected.replace(old, new);
            let found = fs::read(&file).unwrap();
            assert!(
                found == saved(&expected),
                "{line}: {}",
                String::from_utf8_lossy(&found)
            );
        }
    }
}

#[test]
fn every_spelling_of_a_table_can_be_edited() {
    for content in [
        "profiles = { a = { source = 'emulator' } }",
        "profiles.a.source = 'emulator'",
        "[profiles]\n# Mine\na = { source = 'emulator' }",
        "[profiles]\na.source = 'emulator'",
        "[profiles.\"a\"]\nsource = ['emulator']",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(SETTINGS_FILE, content);
        for line in [
            "set c --source emulator",
            "rename a b",
            &format!("set b -s {SUBSCRIPTION}"),
            "remove c",
        ] {
            change(&sandbox, line).success();
        }
        assert_eq!(change(&sandbox, "--names").stdout, "b\n", "{content}");
        assert_eq!(
            sandbox.run(["whoami", "-p", "b", "--json"]).json()["subscription_id"],
            SUBSCRIPTION
        );
    }
}

#[test]
fn a_change_that_would_break_or_lose_something_changes_nothing() {
    let (sandbox, _az, _entra) = with_profiles();
    write_entries(
        &profile_folder(&sandbox, "lost"),
        &[entry("x@mock.example", SUBSCRIPTION, TENANT, true)],
    );
    let before = fs::read(sandbox.path(SETTINGS_FILE)).unwrap();
    for (line, code, words) in [
        ("set admni -s Prod", 2, "known: admin, deploy"),
        ("set admin", 2, "nothing to change"),
        ("set admin --cloud mars", 2, "unknown cloud"),
        ("set admin --callers key", 2, "top of the settings file"),
        (
            "set admin --unset account --source emulator",
            1,
            "azbroker logout admin",
        ),
        ("set admin --unset account,az_config_dir", 1, "left behind"),
        ("rename lost admin", 1, "signed in already"),
        ("rename lost deploy", 1, "not the one"),
        ("set admin --unset acount", 2, "no setting acount"),
        ("rename admin deploy", 1, "a profile called deploy"),
        ("rename admin lost", 1, "a sign-in called lost"),
        ("rename admin Admin", 2, "lower-case"),
        ("rename nobody new", 2, "no profile nobody"),
        ("remove nobody", 2, "no profile nobody"),
    ] {
        change(&sandbox, line).exits(code).says(&[words]);
    }
    assert_eq!(fs::read(sandbox.path(SETTINGS_FILE)).unwrap(), before);
    assert_is_admin(&sandbox, "admin");

    // The longer name does not fit into the file, which shows only after the folder has moved.
    let padding = format!("#{}\n", "x".repeat(256 * 1024 - before.len() - 2));
    sandbox.write(SETTINGS_FILE, [padding.as_bytes(), &before].concat());
    change(&sandbox, "rename admin administrator")
        .exits(1)
        .says(&["limit"]);
    assert_is_admin(&sandbox, "admin");
}

#[test]
fn the_sign_in_moves_with_a_rename_and_goes_with_a_removal() {
    let (mut sandbox, _az, _entra) = with_profiles();
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    assert_is_admin(&sandbox, "admin");
    change(&sandbox, "rename admin boss").success();
    assert_is_admin(&sandbox, "boss");
    assert!(!profile_folder(&sandbox, "admin").exists());

    change(&sandbox, "remove boss")
        .success()
        .says(&["and its sign-in"]);
    assert!(!profile_folder(&sandbox, "boss").parent().unwrap().exists());
    sandbox.run(["token", "-p", "boss"]).exits(2);
    change(&sandbox, "remove deploy").success();
    assert!(sandbox.path("home/.config/azbroker/secret").exists());
    get_token(&sandbox).claims().assert_is(&Identity::person());
}

#[test]
fn a_sign_in_that_a_rename_by_hand_has_stranded_is_shown_and_can_be_moved_or_removed() {
    for (fix, is_kept) in [
        ("azbroker profiles rename", true),
        ("azbroker profiles remove", false),
    ] {
        let (sandbox, _az, _entra) = with_profiles();
        sandbox.write(
            SETTINGS_FILE,
            "[profiles.boss]\naccount = 'admin@mock.example'",
        );
        let said = sandbox.run(["profiles"]).success().stderr;
        follow(&sandbox, &said.replace("NEW", "boss"), fix).success();
        assert_eq!(profile(&sandbox, "boss")["signed_in"], is_kept);
        assert_eq!(sandbox.run(["profiles"]).stderr, "");
    }
}

#[test]
fn a_second_profile_shares_a_sign_in_through_renames_and_removals() {
    let (sandbox, az) = laptop_in_two_tenants();
    let signed_in = fs::read_to_string(az.profile()).unwrap();
    let folder = profile_folder(&sandbox, "one");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("azureProfile.json"), signed_in).unwrap();
    let one = format!(
        "[profiles.one]\naccount = 'dev@mock.example'\ntenant_id = '{TENANT}'\nsubscription_id = '{SUBSCRIPTION}'\nallow_resources = ['arm']"
    );
    sandbox.write(SETTINGS_FILE, one);
    sandbox
        .run(["login", "two", "--from", "one", "-s", "Mock 2222"])
        .success();
    sandbox
        .run(["login", "three", "--from", "two", "--tenant", OTHER_TENANT])
        .success();
    sandbox
        .run(["login", "four", "--from", "one", "-s", "Mok 3333"])
        .exits(1)
        .says(&["'Mock 3333'"]);
    sandbox
        .run(["login", "two", "--from", "one"])
        .exits(2)
        .says(&["exists"]);
    assert_eq!(az.other_calls().len(), 0);
    sandbox
        .run(["token", "-p", "two", "--for", "vault"])
        .exits(1)
        .says(&["allow_resources"]);

    let check = || {
        for (name, tenant, subscription) in [
            ("two", TENANT, SECOND_SUBSCRIPTION),
            ("three", OTHER_TENANT, OTHER_TENANT_SUBSCRIPTION),
        ] {
            let who = sandbox.run(["whoami", "--json", "-p", name]).json();
            assert_eq!(
                [&who["tenant_id"], &who["subscription_id"]],
                [tenant, subscription]
            );
        }
    };
    check();
    for line in ["rename one first", "remove first"] {
        change(&sandbox, line).success();
        check();
    }
    sandbox
        .run(["logout", "two"])
        .success()
        .says(&["for three too"]);
    for line in ["remove three", "remove two"] {
        change(&sandbox, line).success();
    }
    assert_eq!(
        folder
            .ancestors()
            .nth(2)
            .unwrap()
            .read_dir()
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn an_applications_credential_is_shared_too() {
    let (sandbox, _az, _entra) = with_profiles();
    sandbox
        .run([
            "login",
            "test",
            "--from",
            "deploy",
            "-s",
            SECOND_SUBSCRIPTION,
        ])
        .success();
    let who = sandbox.run(["whoami", "--json", "-p", "test"]).json();
    assert_eq!(
        [&who["client_id"], &who["subscription_id"]],
        [&Identity::app().client_id, SECOND_SUBSCRIPTION]
    );
}

#[test]
fn edits_at_once_all_arrive() {
    let sandbox = Sandbox::new();
    let add = |name| {
        Process::spawn(&mut sandbox.command(["profiles", "set", name, "--source", "emulator"]))
    };
    for process in ["a", "b", "c", "d"].map(add) {
        process.wait().success();
    }
    assert_eq!(change(&sandbox, "--names").stdout, "a\nb\nc\nd\n");
}

#[test]
fn comments_stay_when_their_key_or_profile_goes() {
    for (content, line) in [
        (
            "[profiles.a]\n# One\ntenant_id = 'x.example' # Two\nsource = 'emulator'\n",
            "set a --unset tenant",
        ),
        (
            "[profiles.a]\nsource = 'emulator'\n# One\ncloud = 'china' # Two\n[profiles.b]\nsource = 'emulator'",
            "set a --unset cloud",
        ),
        (
            "[profiles]\n# One\na.source = 'emulator'\n# Two\nb.source = 'emulator'\n",
            "remove a",
        ),
        (
            "[profiles]\n# One\na = { source = 'emulator' }\n# Two\nb = { source = 'emulator' }\n",
            "remove a",
        ),
    ] {
        let sandbox = Sandbox::new();
        let file = sandbox.write(SETTINGS_FILE, content);
        change(&sandbox, line).success();
        assert_mentions(&fs::read_to_string(file).unwrap(), &["# One\n", "# Two\n"]);
        assert!(change(&sandbox, "--json").json()[0]["problem"].is_null());
    }
}

#[test]
fn a_profile_with_no_account_keeps_its_own_sign_in() {
    let (sandbox, _az, _entra) = with_profiles();
    change(&sandbox, "set admin --unset account").success();
    assert_is_admin(&sandbox, "admin");
}

#[test]
fn a_sign_in_stays_for_a_profile_that_has_a_typo() {
    let (sandbox, _az, _entra) = with_profiles();
    sandbox.run(["login", "two", "--from", "admin"]).success();
    let file = sandbox.path(SETTINGS_FILE);
    let content = fs::read_to_string(&file).unwrap();
    fs::write(file, content + "allow_resources = ['vualt']\n").unwrap();
    change(&sandbox, "remove admin").success();
    change(&sandbox, "set two --unset allow_resources").success();
    assert_is_admin(&sandbox, "two");
}

#[test]
fn one_settings_file_never_takes_a_sign_in_from_another() {
    let (sandbox, _az, _entra) = with_profiles();
    let namesake = "[profiles.admin]\naccount = 'admin@mock.example'";
    sandbox.write("other.toml", "");
    let in_other = |line: &str| change(&sandbox, &format!("{line} --config other.toml"));
    assert_eq!(
        in_other("--json").stderr + &change(&sandbox, "--config other.toml").stderr,
        ""
    );
    in_other("remove admin")
        .exits(2)
        .says(&["login admin --config"]);
    for lines in [&["remove admin"][..], &["rename admin boss", "remove boss"]] {
        sandbox.write("other.toml", namesake);
        lines.iter().for_each(|line| drop(in_other(line).success()));
        assert_is_admin(&sandbox, "admin");
    }

    sandbox.write("other.toml", namesake);
    sandbox
        .run(["login", "admin", "--config", "other.toml"])
        .success();
    change(&sandbox, "remove admin")
        .success()
        .says(&["other.toml keeps"]);
    assert_eq!(sandbox.run(["profiles"]).stderr, "");
    in_other("remove admin")
        .success()
        .says(&["and its sign-in"]);
}

#[test]
fn a_profile_that_its_sign_in_cannot_serve_is_listed_with_the_problem() {
    let (sandbox, _az, _entra) = with_profiles();
    change(&sandbox, "set admin -s Nope").success();
    assert_mentions(
        profile(&sandbox, "admin")["problem"].as_str().unwrap(),
        &["Nope"],
    );
}

#[test]
fn a_profile_is_told_of_its_missing_setting_and_not_of_a_variable() {
    let (sandbox, _az, _entra) = with_profiles();
    change(&sandbox, "set deploy --unset tenant").success();
    let said = sandbox.run(["token", "-p", "deploy"]).exits(1).stderr;
    follow(
        &sandbox,
        &said.replace('…', TENANT),
        "azbroker profiles set",
    )
    .success();
    sandbox
        .run(["token", "-p", "deploy"])
        .claims()
        .assert_is(&Identity::app());
}
