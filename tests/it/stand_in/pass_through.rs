//! Calls that the stand-in hands to the real `az`. None may run silently as another identity or in
//! another subscription.

use std::path::PathBuf;

use kit::*;

use super::support::*;

/// The account that the real `az` acts in.
#[track_caller]
fn acting_account(exec: &Exec) -> Value {
    az(exec, "group list").json()["account"].take()
}

#[track_caller]
fn set_account(exec: &Exec, id: &str) {
    az(exec, &format!("account set --subscription {id}")).success();
}

#[track_caller]
fn assert_refused(exec: &Exec, real: &FakeAz, line: &str, words: &[&str]) {
    let output = az(exec, line).exits(1).says(&["azbroker"]).says(words);
    assert_eq!(output.stdout, "");
    let ran = |call: &Invocation| call.args.join(" ") == line;
    assert!(!real.other_calls().iter().any(ran), "az ran {line}");
}

#[test]
fn with_az_as_the_source_a_call_runs_as_typed_in_the_users_own_profile() {
    let (sandbox, real) = own_profile();
    let exec = sandbox.exec([]);
    let words = ["az", "rest", "--body", "{\"a b\": \"$(c)\"}", ""];
    let answer = exec.cmd.run(words).json();
    assert_eq!(answer["args"], json!(words[1..]));
    assert_eq!(answer["account"]["id"], SUBSCRIPTION);

    let calls = real.other_calls();
    assert_eq!(calls.len(), 1);
    assert_eq!(config_folder(&calls[0]), real.config_folder);
    let leads_back = |value: &String| value.contains(&exec.url);
    assert!(!calls[0].env.values().any(leads_back));

    let line = format!("group list --subscription {OTHER_TENANT_SUBSCRIPTION}");
    assert_eq!(az(&exec, &line).json()["account"]["tenantId"], OTHER_TENANT);

    real.on_other_call(|_| Answer::error(3, "no such group"));
    az(&exec, "group show").exits(3).says(&["no such group"]);
}

#[test]
fn the_users_default_subscription_is_not_used_in_place_of_the_runs() {
    let (mut sandbox, real) = own_profile();
    let exec = sandbox
        .set("ARM_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION)
        .exec([]);
    let profile = std::fs::read(real.profile()).unwrap();
    sandbox.write("home/.azure/config", "[defaults]\ngroup = mine\n");
    let answer = az(&exec, "group list").json();
    assert_eq!(
        [&answer["account"]["id"], &answer["config"]],
        [SECOND_SUBSCRIPTION, "[defaults]\ngroup = mine\n"]
    );
    set_account(&exec, OTHER_TENANT_SUBSCRIPTION);
    assert_eq!(acting_account(&exec)["tenantId"], OTHER_TENANT);
    exec.finish(0).success();
    wait_until("the run's folder to go", || {
        std::fs::read_dir(sandbox.path("tmp")).unwrap().count() == 0
    });
    assert_eq!(std::fs::read(real.profile()).unwrap(), profile);
    assert!(real.config_folder.join("config").exists());
}

#[test]
fn an_account_set_in_another_terminal_does_not_move_the_run() {
    let (sandbox, real) = own_profile();
    let exec = sandbox.exec([]);
    real.set_account(SECOND_SUBSCRIPTION);
    assert_eq!(az(&exec, "account show").json()["id"], SUBSCRIPTION);
    assert_eq!(acting_account(&exec)["id"], SUBSCRIPTION);
}

#[test]
fn a_call_never_runs_as_another_person_in_the_users_profile() {
    let (sandbox, real) = own_profile();
    let admin = Identity::other_person();
    real.log_in_to([
        Account::new(SUBSCRIPTION, Identity::person()),
        Account::new(SECOND_SUBSCRIPTION, admin.clone()),
    ]);
    let exec = sandbox.exec([]);
    let line = format!("group list --subscription {SECOND_SUBSCRIPTION}");
    assert_refused(&exec, &real, &line, &[admin.name()]);
    assert_refused(
        &exec,
        &real,
        &format!("group list --sub={SECOND_SUBSCRIPTION}"),
        &[admin.name()],
    );
    // Flags such as --ids name a subscription too, so az must not know the other account at all.
    az(&exec, "vm show --ids any").success();
    let shown = std::fs::read_to_string(
        config_folder(&real.other_calls().pop().unwrap()).join("azureProfile.json"),
    )
    .unwrap();
    assert!(shown.contains(SUBSCRIPTION) && !shown.contains(admin.name()));

    real.log_in(admin.clone());
    assert_refused(&exec, &real, "group list", &[admin.name()]);
    assert_refused(&exec, &real, "ad app list", &[admin.name()]);
}

#[test]
fn a_sign_in_reaches_the_real_az_when_the_broker_has_no_source() {
    let (sandbox, real) = own_profile();
    real.log_out();
    real.on_other_call(|_| Answer::success("[]"));
    let exec = sandbox.exec(["--lazy"]);
    assert_refused(&exec, &real, "group list", &["no credential"]);
    az(&exec, "login").success();
    assert_eq!(config_folder(&real.other_calls()[0]), real.config_folder);
}

#[test]
fn with_another_source_a_call_runs_as_the_broker_in_a_private_profile() {
    let (sandbox, real, _cloud) = private_profile(SECOND_SUBSCRIPTION);
    let users_profile = std::fs::read(real.profile()).unwrap();
    let exec = sandbox.exec([]);
    for _ in 0..2 {
        let account = acting_account(&exec);
        assert_eq!(account["objectId"], Identity::app().object_id);
        assert_eq!(account["id"], SECOND_SUBSCRIPTION);
    }
    let calls = real.other_calls();
    assert_eq!(
        (real.count(), calls.len()),
        (1, 2),
        "who answers is checked once"
    );
    assert_no_secrets(&format!("{calls:?}"));
    assert_eq!(std::fs::read(real.profile()).unwrap(), users_profile);

    let private = config_folder(calls.last().unwrap());
    exec.finish(0).success();
    wait_until("the private profile to go", || !private.exists());
}

#[test]
fn the_private_profile_keeps_the_users_config_and_extensions() {
    let (sandbox, real, _cloud) = private_profile(SUBSCRIPTION);
    let exec = sandbox.exec([]);
    // The second is what `az configure --defaults` does in the middle of a script.
    for config in ["[core]\noutput = tsv\n", "[defaults]\ngroup = staging\n"] {
        sandbox.write("home/.azure/config", config);
        assert_eq!(az(&exec, "vm list").json()["config"], config);
    }
    let call = real.other_calls().pop().unwrap();
    let extensions = call.var("AZURE_EXTENSION_DIR").map(PathBuf::from);
    assert_eq!(extensions, Some(real.config_folder.join("cliextensions")));
}

#[test]
fn account_set_moves_later_calls_and_the_stand_ins_answers_there_and_back() {
    let (own, _real) = own_profile();
    let (private, _other_real, _cloud) = private_profile(SUBSCRIPTION);
    for sandbox in [own, private] {
        let exec = sandbox.exec([]);
        for id in [SECOND_SUBSCRIPTION, SUBSCRIPTION, SECOND_SUBSCRIPTION] {
            set_account(&exec, id);
            assert_eq!(acting_account(&exec)["id"], id);
            assert_eq!(az(&exec, "account show").json()["id"], id);
        }
        az(&exec, "account set --subscription unknown").exits(1);
        assert_eq!(acting_account(&exec)["id"], SECOND_SUBSCRIPTION);
    }
}

#[test]
fn the_private_profiles_sign_in_cannot_be_changed() {
    let (sandbox, real, _cloud) = private_profile(SUBSCRIPTION);
    let (exec, ours) = (sandbox.exec([]), Identity::app().client_id);
    let other = Identity::other_app().client_id;
    for line in [
        "login",
        "--debug login",
        &format!("login --service-principal -u {other} -p PLANTED-password -t {TENANT}"),
        &format!("login --identity --client-id {other}"),
        // az takes a command's words in any case.
        "Login",
    ] {
        assert_refused(&exec, &real, line, &[&ours]);
    }
    for line in ["logout", "--debug Logout", "account clear"] {
        az(&exec, line).success().says(&["stays signed in", &ours]);
    }
    assert_eq!(real.other_calls().len(), 0);
    az(&exec, &format!("login --identity --client-id {ours}")).success();
    assert_eq!(acting_account(&exec)["objectId"], Identity::app().object_id);
}

#[test]
fn a_help_flag_meant_for_another_program_does_not_bring_the_users_profile() {
    let (sandbox, _real, _cloud) = private_profile(SUBSCRIPTION);
    let answer = az(&sandbox.exec([]), "ssh vm --name web -- df -h").json();
    assert_eq!(answer["account"]["objectId"], Identity::app().object_id);
}

#[test]
fn the_first_subscription_is_never_used_for_want_of_the_right_one() {
    let (mut sandbox, real, _cloud) = private_profile("");
    let exec = sandbox.exec([]);
    assert_refused(&exec, &real, "group list", &["ARM_SUBSCRIPTION_ID"]);
    let line = format!("group list --subscription {SECOND_SUBSCRIPTION}");
    assert_eq!(
        az(&exec, &line).json()["account"]["id"],
        SECOND_SUBSCRIPTION
    );
    az(&exec, "ad app list").success();

    let unlisted = "99999999-0000-0000-0000-000000000009";
    let exec = sandbox.set("ARM_SUBSCRIPTION_ID", unlisted).exec([]);
    assert_eq!(acting_account(&exec)["id"], unlisted);
}

#[test]
fn a_failed_private_sign_in_stops_the_call_and_is_tried_again() {
    let (sandbox, real, _cloud) = private_profile(SUBSCRIPTION);
    let exec = sandbox.exec([]);
    real.fail(Fault::body(400, "ERROR: az is broken"));
    assert_refused(&exec, &real, "group list", &["az is broken"]);
    real.heal();
    assert_eq!(acting_account(&exec)["objectId"], Identity::app().object_id);
}

#[test]
fn bicep_reads_a_template_as_the_broker() {
    let (sandbox, _real, _cloud) = private_profile(SUBSCRIPTION);
    let exec = sandbox.exec([]);
    for command in ["build", "build-params", "lint", "restore"] {
        let answer = az(&exec, &format!("bicep {command} --file main.bicep")).json();
        assert_eq!(answer["account"]["objectId"], Identity::app().object_id);
    }
}

#[test]
fn the_real_az_describes_an_application_under_its_own_name() {
    let (sandbox, _real, _cloud) = private_profile(SECOND_SUBSCRIPTION);
    let exec = sandbox.exec([]);
    for flags in ["-o yaml", "-o table", "--query keys(@)", "--query [["] {
        let account = az(&exec, &format!("account show {flags}")).json()["account"].take();
        assert_eq!(
            [&account["id"], &account["user"]["name"]],
            [SECOND_SUBSCRIPTION, &Identity::app().client_id]
        );
    }
}

#[test]
fn account_set_stays_within_one_run_on_a_daemon() {
    let (mut sandbox, _real, _cloud) = private_profile(SUBSCRIPTION);
    let serve = sandbox.serve();
    let first = sandbox.set("AZBROKER_URL", &serve.url).exec([]);
    set_account(&first, SECOND_SUBSCRIPTION);
    assert_eq!(acting_account(&sandbox.exec([]))["id"], SUBSCRIPTION);
    assert_eq!(acting_account(&first)["id"], SECOND_SUBSCRIPTION);
}

#[test]
fn an_az_that_signs_in_as_somebody_else_is_not_used() {
    let (sandbox, real, _cloud) = private_profile(SUBSCRIPTION);
    let exec = sandbox.exec([]);
    let users_profile = real.profile();
    real.before_token(move |call| {
        std::fs::copy(
            &users_profile,
            config_folder(call).join("azureProfile.json"),
        )
        .unwrap();
    });
    assert_refused(
        &exec,
        &real,
        "group list",
        &[Identity::person().name(), &Identity::app().client_id],
    );
}

#[test]
fn the_choices_of_shells_that_are_long_gone_are_deleted() {
    let (mut sandbox, _real, _cloud) = private_profile(SUBSCRIPTION);
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    let folder = PathBuf::from(sandbox.eval_env(&["--stand-in"]).var("AZBROKER_STAND_IN"));
    let choices = || {
        let files = walkdir::WalkDir::new(&folder)
            .into_iter()
            .map(Result::unwrap);
        Vec::from_iter(files.filter(|file| {
            file.file_name()
                .to_string_lossy()
                .starts_with("subscription_")
        }))
    };
    for (shell, days_unused, left) in [("shell-1", 40, 1), ("shell-2", 1, 1), ("shell-3", 0, 2)] {
        let mut set = sandbox
            .set("AZBROKER_RUN", shell)
            .program(folder.join("az"));
        finish(set.args(["account", "set", "--subscription", SECOND_SUBSCRIPTION])).success();
        assert_eq!(choices().len(), left, "{shell}");
        for choice in choices() {
            let file = std::fs::File::options()
                .write(true)
                .open(choice.path())
                .unwrap();
            file.set_modified(std::time::SystemTime::now() - seconds(days_unused * 86_400))
                .unwrap();
        }
    }
}

#[test]
fn in_a_daemons_shell_account_set_reaches_the_users_az_which_the_daemon_follows() {
    let (mut sandbox, real) = own_profile();
    fix_port(&mut sandbox);
    let _daemon = ready(&sandbox);
    let stand_in = format!(
        "{}/az",
        sandbox.eval_env(&["--stand-in"]).var("AZBROKER_STAND_IN")
    );
    finish(sandbox.program(&stand_in).args([
        "account",
        "set",
        "--subscription",
        SECOND_SUBSCRIPTION,
    ]))
    .success();
    assert_eq!(config_folder(&real.other_calls()[0]), real.config_folder);
    wait_until("the daemon to follow", || {
        whoami(&sandbox)["subscription_id"] == SECOND_SUBSCRIPTION
    });
}

#[test]
fn a_profile_of_ours_has_the_users_bicep_and_leaves_room_for_azs_own_paths() {
    let (private, private_az, _mocks) = private_profile(SUBSCRIPTION);
    let (mut viewed, viewed_az) = own_profile();
    viewed.set("ARM_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION);
    for (sandbox, real) in [(private, private_az), (viewed, viewed_az)] {
        sandbox.write("home/.azure/bin/bicep", "the compiler");
        let exec = sandbox.exec([]);
        acting_account(&exec);
        let folder = config_folder(real.other_calls().last().unwrap());
        assert_eq!(
            std::fs::read(folder.join("bin/bicep")).unwrap(),
            b"the compiler"
        );
        let below_temp = folder.strip_prefix(sandbox.path("tmp")).unwrap();
        assert!(
            cfg!(unix) || below_temp.as_os_str().len() < 80,
            "{below_temp:?}"
        );
    }
}
