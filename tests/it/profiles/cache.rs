//! The daemon as a cache for commands in a plain shell.

use kit::*;

#[test]
fn token_and_exec_start_no_az_for_the_account_or_the_profile_that_the_daemon_serves() {
    let (sandbox, az, entra) = with_profiles();
    let _daemon = ready(&sandbox);
    let people = [
        (&[][..], Identity::person()),
        (&["-p", "admin"], Identity::other_person()),
        (&["-p", "deploy"], Identity::app()),
    ];
    for (flags, identity) in &people {
        let token = ["token", "--resource", VAULT];
        let first = sandbox.run([&token[..], flags].concat()).success().stdout;
        Claims::of(&first).assert_is(identity);
        let runs = [(); 5].map(|()| {
            Process::spawn(
                &mut sandbox.command([&["exec"][..], flags, &["--", azbroker()], &token].concat()),
            )
        });
        for run in runs {
            assert_eq!(run.wait().success().stdout, first);
        }
    }
    assert_eq!((az.count_for(VAULT), entra.count_for(VAULT)), (2, 1));
    assert_eq!(az.count_for(&sandbox.arm_resource()), 2);
}

#[test]
fn a_daemon_with_another_identity_is_not_asked_for_a_token() {
    let (sandbox, _az, _entra) = with_profiles();
    for flags in [["--source", "emulator"], ["-p", "admin"]] {
        let daemon = Serve::start(sandbox.command(["serve"]).args(flags));
        get_token(&sandbox).claims().assert_is(&Identity::person());
        assert_eq!(metric(&daemon, "requests_total{outcome=\"served\"}"), 0.0);
    }
}

#[test]
fn the_commands_own_subscription_decides_the_tenant() {
    let (sandbox, _az) = laptop_in_two_tenants();
    let daemon = ready(&sandbox);
    let claims = sandbox
        .run(["token", "--subscription-id", OTHER_TENANT_SUBSCRIPTION])
        .claims();
    claims.assert_is(&Identity::person().in_tenant(OTHER_TENANT));
    assert_eq!(metric(&daemon, "requests_total{outcome=\"served\"}"), 1.0);
}

#[test]
fn a_run_goes_on_by_itself_when_the_daemon_refuses_or_goes_away() {
    let (sandbox, _az) = laptop();
    let daemon = Serve::start(&mut sandbox.command(["serve", "--allow-resources", VAULT]));
    let run = sandbox.exec([]);
    assert_eq!(run.ask(VAULT).token(), daemon.ask(VAULT).token());
    run.ask(STORAGE).claims().assert_is(&Identity::person());
    drop(daemon);
    run.ask(DATABASE).claims().assert_is(&Identity::person());
}

#[cfg(unix)]
#[test]
fn a_daemon_that_is_stuck_is_passed_over() {
    let (sandbox, _az) = laptop();
    let daemon = ready(&sandbox);
    daemon.process.signal(libc::SIGSTOP);
    get_token(&sandbox).claims().assert_is(&Identity::person());
}

#[test]
fn a_run_does_not_follow_the_daemon_to_another_person() {
    let (sandbox, az) = laptop();
    let (daemon, run) = (ready(&sandbox), sandbox.exec([]));
    az.log_in(Identity::other_person());
    wait_to_be(&daemon, &Identity::other_person());
    run.ask(VAULT).refusal("wrong_identity");
}

#[test]
fn a_daemon_that_stops_takes_its_address_with_it() {
    let sandbox = emulated();
    let (daemon, file) = (
        sandbox.serve(),
        sandbox.path("home/.local/share/azbroker/daemon"),
    );
    assert_eq!(std::fs::read_to_string(&file).unwrap(), daemon.url);
    stop(&sandbox, daemon);
    assert!(!file.exists());
}

#[test]
fn a_second_daemon_does_not_take_the_first_ones_place() {
    let (sandbox, _az) = laptop();
    let first = sandbox.serve();
    stop(
        &sandbox,
        Serve::start(&mut sandbox.command(["serve", "--source", "emulator"])),
    );
    assert_eq!(
        get_token(&sandbox).success().stdout.trim(),
        first.ask(VAULT).token()
    );
}

#[test]
fn flush_inside_a_run_reaches_the_daemon_that_serves_as_its_cache() {
    let (sandbox, _az, _entra) = with_profiles();
    let _daemon = ready(&sandbox);
    for run in [sandbox.exec([]), sandbox.exec(["-p", "deploy"])] {
        let before = run.ask(VAULT).token();
        run.cmd.run([azbroker(), "flush"]).success();
        assert_ne!(run.ask(VAULT).token(), before);
    }
}
