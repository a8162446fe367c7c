//! `az` as a source: how it is run, and how its sign-in is followed.

use std::sync::mpsc;

use kit::*;

fn log_in_to_two_tenants(az: &FakeAz) -> Identity {
    let second = Identity::other_person().in_tenant(OTHER_TENANT);
    az.log_in_to([
        Account::new(SUBSCRIPTION, Identity::person()),
        Account::new(OTHER_TENANT_SUBSCRIPTION, second.clone()),
    ]);
    second
}

#[test]
fn many_cold_callers_cause_one_run_for_each_resource_and_never_two_at_once() {
    let (sandbox, az) = laptop();
    az.fail(Fault::Held);
    let serve = sandbox.serve();
    let resources = [&sandbox.arm_resource(), VAULT, STORAGE];
    let callers = resources.iter().cycle().take(120);
    let callers: Vec<_> = callers
        .map(|resource| (resource, serve.call(resource).start()))
        .collect();
    az.wait_for_run();
    az.heal();
    for (resource, mut connection) in callers {
        assert_eq!(connection.reply().unwrap().claims()["aud"], *resource);
    }
    assert_eq!((az.count(), az.overlaps()), (3, 0));
}

#[test]
fn an_old_az_gives_the_right_expiry_in_any_time_zone() {
    for zone in ["AAA+8", "BBB-5:30"] {
        let (mut sandbox, az) = laptop();
        az.be_old();
        let serve = sandbox.set("TZ", zone).serve();
        assert!(
            (3500..=3600).contains(&seconds_left(&serve.ask(VAULT))),
            "{zone}"
        );
        // An opaque token has no claims, so the expiry can come only from az's local time.
        az.issue_opaque_tokens();
        assert!(
            (3500..=3600).contains(&seconds_left(&serve.ask(STORAGE))),
            "{zone}"
        );
    }
}

#[test]
fn a_configured_subscription_or_tenant_picks_the_account() {
    let subscription = ("ARM_SUBSCRIPTION_ID", OTHER_TENANT_SUBSCRIPTION);
    let tenant = ("ARM_TENANT_ID", OTHER_TENANT);
    for variables in [&[subscription][..], &[tenant], &[subscription, tenant]] {
        let (mut sandbox, az) = laptop();
        let second = log_in_to_two_tenants(&az);
        for (name, value) in variables {
            sandbox.set(name, value);
        }
        assert!(get_token(&sandbox).claims().is(&second), "{variables:?}");
    }
}

#[test]
fn the_profile_is_found_through_azure_config_dir_however_it_was_saved() {
    let (mut sandbox, az) = laptop();
    let profile = std::fs::read_to_string(az.profile()).unwrap();
    std::fs::remove_file(az.profile()).unwrap();
    let folder = sandbox.path("elsewhere");
    sandbox.set("AZURE_CONFIG_DIR", folder);
    for content in saved_forms(profile.trim_start_matches('\u{feff}')) {
        sandbox.write("elsewhere/azureProfile.json", content);
        get_token(&sandbox).claims().assert_is(&Identity::person());
    }
}

#[test]
fn a_damaged_profile_is_named_and_leads_to_no_other_identity() {
    let (mut sandbox, imds) = virtual_machine();
    let az = sandbox.signed_in_az();
    std::fs::write(az.profile(), r#"{"subscriptions": [{"id": "#).unwrap();
    get_token(&sandbox).exits(1).says(&["azureProfile.json"]);
    assert_eq!(imds.count(), 0);
}

#[test]
fn an_expired_sign_in_gives_its_reason_and_no_other_identity() {
    let (mut sandbox, imds) = virtual_machine();
    let az = sandbox.signed_in_az();
    let text = "ERROR: AADSTS700082: The refresh token has expired due to inactivity.\naz login";
    az.fail(Fault::body(400, text));
    failed_exec(&sandbox, []).says(&["AADSTS700082", "az login"]);
    assert_eq!(imds.count(), 0);
}

#[test]
fn a_token_cache_caught_in_mid_write_is_tried_again() {
    let (sandbox, az) = laptop();
    let text = "ERROR: User 'dev' does not exist in MSAL token cache. Run `az login`.";
    az.fail_next([Fault::body(400, text)]);
    get_token(&sandbox).claims().assert_is(&Identity::person());
}

#[test]
fn an_az_signed_in_with_a_managed_identity_gives_its_selector_and_is_not_run() {
    let (mut sandbox, _imds) = virtual_machine();
    let az = sandbox.az();
    az.log_in(Identity::assigned(2));
    sandbox
        .set("ARM_TENANT_ID", TENANT)
        .set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    get_token(&sandbox)
        .claims()
        .assert_is(&Identity::assigned(2));
    assert_eq!(az.count(), 0);
}

#[test]
fn az_is_found_in_a_folder_with_spaces_and_parentheses() {
    let (mut sandbox, az) = laptop();
    let folder = sandbox.path("Program Files (x86)/Azure CLI");
    az.put_in(&folder);
    get_token(sandbox.set("PATH", folder)).success();
    assert_eq!(az.count_for(VAULT), 1);
}

#[test]
fn az_gets_no_input_and_nothing_that_points_at_a_broker() {
    let (mut sandbox, az) = laptop();
    let (sender, lines) = mpsc::channel();
    az.before_token(move |run| drop(sender.send(run.read_line())));
    let closed = ClosedPort::reserve();
    let pointers = [
        "AZBROKER_URL",
        "IDENTITY_ENDPOINT",
        "MSI_ENDPOINT",
        "AZURE_POD_IDENTITY_AUTHORITY_HOST",
    ];
    for name in pointers {
        sandbox.set(name, closed.url("http"));
    }
    sandbox
        .set("AZBROKER_SOURCE", "azure-cli")
        .set("ARM_CLIENT_SECRET", CLIENT_SECRET);
    sandbox.set("REQUESTS_CA_BUNDLE", "kept");
    Process::spawn_with_input(&mut sandbox.command(["token"]), "y\n")
        .wait()
        .success();
    assert_eq!(lines.try_recv().unwrap(), "");
    let call = &az.calls()[0];
    assert_eq!(pointers.map(|name| call.var(name)), [None; 4]);
    assert_eq!(call.var("REQUESTS_CA_BUNDLE"), Some("kept"));
    assert_no_secrets(&format!("{call:?}"));
}

#[test]
fn a_flood_on_stderr_is_no_error() {
    let (sandbox, az) = laptop();
    az.before_token(|run| run.eprint("WARNING: noise\n".repeat(200_000)).unwrap());
    let output = get_token(&sandbox).success();
    assert!(output.stderr.len() < 10_000);
}

#[test]
fn a_child_that_az_leaves_holding_stdout_neither_blocks_nor_survives() {
    let (sandbox, az) = laptop();
    az.before_token(Puppet::leave_child);
    az.fail_next([Fault::Held]);
    let serve = sandbox.serve();
    let child = az.wait_for_left_child();
    az.heal();
    serve.ask(&sandbox.arm_resource()).token();
    child.wait_until_gone();
}

#[test]
fn output_that_is_no_token_is_refused_and_not_repeated() {
    for fault in [Fault::Malformed, Fault::Oversized, Fault::body(200, "")] {
        let (sandbox, az) = laptop();
        az.fail(fault);
        let output = get_token(&sandbox).exits(1).says(&["az"]);
        assert_no_secrets(&(output.stdout + &output.stderr));
    }
}

#[test]
fn serve_follows_account_set_login_and_logout() {
    let (sandbox, az) = laptop();
    let second = log_in_to_two_tenants(&az);
    let serve = sandbox.serve();
    serve.ask(VAULT).claims().assert_is(&Identity::person());

    az.set_account(OTHER_TENANT_SUBSCRIPTION);
    serve.ask(VAULT).claims().assert_is(&second);
    serve.process.wait_for_line(second.name());

    az.log_out();
    assert_mentions(&serve.ask(VAULT).refusal("no_credential"), &["az login"]);
    assert_eq!(serve.get("/readyz").status, 503);

    az.log_in(Identity::app());
    serve.ask(VAULT).claims().assert_is(&Identity::app());
}

#[cfg(unix)]
#[test]
fn a_token_that_was_on_its_way_during_a_switch_is_not_kept() {
    let (sandbox, az) = laptop();
    let serve = ready(&sandbox);
    // The wrapper has the whole token before it tells the test so, and prints it only when told to.
    let script = r#"token=$("$real" "$@"); : >"$HOME/fetched"
until [ -e "$HOME/switched" ]; do /bin/sleep 0.01; done
echo "$token"; exit"#;
    super::az_wrappers::wrap(&sandbox, &az, script);
    let mut early = serve.call(VAULT).start();
    wait_until("az's token", || sandbox.path("home/fetched").exists());
    az.log_in(Identity::other_person());
    sandbox.write("home/switched", "");
    early.reply().unwrap();
    wait_to_be(&serve, &Identity::other_person());
}

#[test]
fn a_subscription_that_az_lacks_or_an_az_that_is_gone_leads_to_no_other_identity() {
    let (mut sandbox, imds) = virtual_machine();
    let _az = sandbox.signed_in_az();
    let output = sandbox.run(["token", "--subscription-id", SECOND_SUBSCRIPTION]);
    output.exits(1).says(&[SECOND_SUBSCRIPTION]);
    let home = sandbox.home();
    get_token(sandbox.set("PATH", home))
        .exits(1)
        .says(&["PATH"]);
    assert_eq!(imds.count(), 0);
}

#[test]
fn an_az_in_the_working_directory_is_not_run() {
    let (mut sandbox, az) = laptop();
    az.put_in(sandbox.root());
    get_token(sandbox.set("PATH", ".")).exits(1).says(&["PATH"]);
    assert_eq!(az.count(), 0);
}

#[test]
fn a_profile_caught_in_mid_write_neither_signs_the_daemon_out_nor_drops_its_cache() {
    let (sandbox, az) = laptop();
    let serve = sandbox.serve();
    let token = serve.ask(VAULT).token();
    std::fs::write(az.profile(), "").unwrap();
    assert_eq!(serve.ask(VAULT).token(), token);
    az.log_in(Identity::other_person());
    wait_to_be(&serve, &Identity::other_person());
}

#[test]
fn a_daemon_never_runs_an_az_that_has_since_signed_in_with_a_managed_identity() {
    let (mut sandbox, _imds) = virtual_machine();
    let az = sandbox.signed_in_az();
    let serve = ready(&sandbox);
    az.log_in(Identity::system());
    serve.ask(VAULT);
    assert_eq!(az.count_for(VAULT), 0);
}

#[test]
fn several_azbroker_processes_take_turns_at_one_az_folder() {
    let (sandbox, az) = laptop();
    az.fail(Fault::Slow(millis(200)));
    for process in [(); 5].map(|()| Process::spawn(&mut sandbox.command(["token"]))) {
        process.wait().claims().assert_is(&Identity::person());
    }
    assert_eq!((az.count(), az.overlaps()), (5, 0));
}

#[test]
fn a_daemon_drops_its_identity_when_the_new_profile_cannot_be_parsed() {
    let (sandbox, az) = laptop();
    let serve = ready(&sandbox);
    serve.ask(VAULT).token();
    std::fs::write(az.profile(), "{\"subscriptions\": [").unwrap();
    wait_until("a refusal", || serve.ask(VAULT).status == 403);
    assert_mentions(
        &serve.ask(VAULT).refusal("source_failed"),
        &["azureProfile.json"],
    );
    az.log_in(Identity::other_person());
    wait_to_be(&serve, &Identity::other_person());
}

#[test]
fn one_odd_entry_does_not_spoil_the_profile() {
    let (sandbox, az) = laptop();
    let profile = std::fs::read_to_string(az.profile()).unwrap();
    let with_odd_entry =
        profile.replace("\"subscriptions\":[", "\"subscriptions\":[{\"id\":null},");
    assert_ne!(with_odd_entry, profile);
    std::fs::write(az.profile(), with_odd_entry).unwrap();
    get_token(&sandbox).claims().assert_is(&Identity::person());
}

#[test]
fn a_client_id_is_refused_when_az_is_another_application_and_noticed_when_it_is_a_person() {
    let (mut sandbox, az) = laptop();
    let (signed_in, asked) = (Identity::app(), Identity::other_app().client_id);
    get_token(sandbox.set("ARM_CLIENT_ID", &asked))
        .says(&["notice", &asked])
        .claims()
        .assert_is(&Identity::person());
    az.log_in(signed_in.clone());
    no_token(&sandbox, &[&asked, &signed_in.client_id]);
    get_token(sandbox.set("AZBROKER_CLIENT_ID_ALIASES", &asked))
        .claims()
        .assert_is(&signed_in);
}

#[test]
fn a_domain_that_the_profile_does_not_list_still_gives_the_subscription() {
    let (mut sandbox, _az) = laptop_in_two_tenants();
    for (domain, tenant, subscription) in [
        ("mock.example", TENANT, SUBSCRIPTION),
        ("other.example", OTHER_TENANT, OTHER_TENANT_SUBSCRIPTION),
    ] {
        let exec = sandbox.set("ARM_TENANT_ID", domain).exec([]);
        assert_eq!(exec.cmd.var("ARM_SUBSCRIPTION_ID"), Some(subscription));
        exec.ask(VAULT)
            .claims()
            .assert_is(&Identity::person().in_tenant(tenant));
    }
}

#[test]
fn a_run_gets_new_tokens_when_its_own_person_signs_in_again_and_keeps_its_own_otherwise() {
    let (sandbox, az) = laptop();
    let outer = sandbox.exec([]);
    let runs = [&outer.nest(&sandbox, [], &[]), &outer];
    let before = runs.map(|run| run.ask(VAULT).token());
    az.log_in(Identity::person());
    let after = runs.map(|run| run.ask(VAULT).token());
    assert!(before[0] != after[0] && before[1] != after[1]);
    az.log_in(Identity::other_person());
    assert_eq!(outer.ask(VAULT).token(), after[1]);
}
