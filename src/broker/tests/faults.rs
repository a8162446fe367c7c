use super::*;

#[tokio::test(start_paused = true)]
async fn a_silent_source_is_a_timeout_at_the_deadline() {
    for host in [
        HostKind::AzPerson,
        HostKind::ClientSecret,
        HostKind::SystemIdentity,
    ] {
        let rig = Rig::daemon(host);
        rig.always(HOUR, Act::Issue(HOUR));
        assert_eq!(rig.refusal(&ask(ARM)).await.code, Code::Timeout);
        assert_eq!(rig.elapsed(), seconds(15));
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_that_az_gives_after_the_deadline_is_cached() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.always(seconds(50), Act::Issue(HOUR));
    assert_eq!(rig.refusal(&ask(ARM)).await.code, Code::Timeout);
    sleep(seconds(36)).await;
    assert!(rig.broker.cached(&ask(ARM)).unwrap().is_ok());
    assert_eq!(rig.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn signing_in_allows_az_sixty_seconds_and_others_only_the_deadline() {
    for (host, takes, ends, succeeds) in [
        (HostKind::AzPerson, 59, 59, true),
        (HostKind::AzPerson, 600, 60, false),
        (HostKind::ClientSecret, 59, 15, false),
    ] {
        let rig = Rig::new(host, Mode::Pinned, &[]);
        rig.always(seconds(takes), Act::Issue(HOUR));
        assert_eq!(rig.broker.sign_in().await.is_ok(), succeeds);
        assert_eq!(rig.elapsed(), seconds(ends));
    }
}

#[tokio::test(start_paused = true)]
async fn a_transient_fault_is_retried_inside_the_deadline() {
    let rig = Rig::daemon(HostKind::SystemIdentity);
    rig.for_a_while(seconds(12), Duration::ZERO, transient_fault());
    rig.arm().await.unwrap();
    assert!((3..=12).contains(&rig.calls()), "{}", rig.calls());
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_does_not_pass_in_time_is_reported_by_its_cause() {
    let rig = Rig::daemon(HostKind::SystemIdentity);
    rig.always(Duration::ZERO, transient_fault());
    let late = async {
        sleep(seconds(10)).await;
        rig.refusal(&ask(ARM)).await
    };
    let arm = ask(ARM);
    let (first, late) = tokio::join!(rig.refusal(&arm), late);
    assert!(first.cause().contains("it is down"), "{first}");
    assert!(late.cause().contains("it is down"), "{late}");
    assert!(rig.elapsed() <= seconds(25));
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_joins_a_failing_fetch_late_still_has_its_whole_deadline() {
    for (takes, act) in [
        (Duration::ZERO, transient_fault()),
        (HOUR, Act::Issue(HOUR)),
    ] {
        let rig = Rig::daemon(HostKind::SystemIdentity);
        rig.for_a_while(seconds(15), takes, act);
        let (first, late) = tokio::join!(rig.arm(), async {
            sleep(seconds(12)).await;
            rig.arm().await
        });
        assert!(first.is_err() && late.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_lasting_fault_is_not_retried_and_is_remembered_for_a_second() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    rig.for_a_while(Duration::from_millis(1), Duration::ZERO, failing(Retry::No));
    rig.refusal(&ask(ARM)).await;
    sleep(Duration::from_millis(999)).await;
    rig.refusal(&ask(ARM)).await;
    assert_eq!(rig.calls(), 1);
    sleep(Duration::from_millis(1)).await;
    assert!(rig.arm().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_short_retry_after_is_waited_out() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    rig.for_a_while(
        seconds(1),
        Duration::ZERO,
        failing(Retry::After(seconds(7))),
    );
    rig.arm().await.unwrap();
    assert_eq!((rig.calls(), rig.elapsed()), (2, seconds(7)));
}

#[tokio::test(start_paused = true)]
async fn a_long_retry_after_fails_callers_at_once_until_its_end_is_in_their_reach() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    rig.for_a_while(
        seconds(1),
        Duration::ZERO,
        failing(Retry::After(seconds(60))),
    );
    for _ in 0..5 {
        rig.refusal(&ask(ARM)).await;
        sleep(seconds(10)).await;
    }
    assert_eq!((rig.calls(), rig.elapsed()), (1, seconds(50)));
    rig.arm().await.unwrap();
    assert_eq!((rig.calls(), rig.elapsed()), (2, seconds(60)));
}

#[tokio::test(start_paused = true)]
async fn nothing_found_is_remembered_for_a_second_and_a_choice_for_good() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.world.state().search.1 = Some(Failure::new(Code::NoCredential, "none", "sign in"));
    assert_eq!(rig.refusal(&ask(ARM)).await.code, Code::NoCredential);
    rig.world.state().search.1 = None;
    sleep(Duration::from_millis(999)).await;
    assert_eq!(rig.refusal(&ask(ARM)).await.code, Code::NoCredential);
    sleep(Duration::from_millis(1)).await;
    rig.arm().await.unwrap();
    rig.world.flush(&rig.broker);
    rig.arm().await.unwrap();
    assert_eq!(rig.world.state().searches, 2);
}

#[tokio::test(start_paused = true)]
async fn a_search_that_hangs_is_given_up_and_made_again() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.world.state().search.0 = HOUR;
    assert_eq!(rig.refusal(&ask(ARM)).await.code, Code::Timeout);
    rig.world.state().search.0 = Duration::ZERO;
    sleep(minutes(2)).await;
    assert!(rig.arm().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_host_that_needs_a_selector_stays_ready_when_a_bad_resource_is_asked_for() {
    let rig = Rig::daemon(HostKind::SystemIdentity);
    rig.always(
        Duration::ZERO,
        Act::Fail(
            Failure::upstream("pick one", "name it").because(crate::model::Reason::NeedsSelector),
        ),
    );
    rig.broker.whoami(rig.broker.deadline()).await.unwrap();
    rig.always(Duration::ZERO, failing(Retry::No));
    rig.refusal(&ask(VAULT)).await;
    assert!(rig.broker.is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_daemon_becomes_ready_again_by_itself_after_a_sleep_and_an_outage() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    tokio::spawn(Arc::clone(&rig.broker).keep_ready());
    sleep(seconds(1)).await;
    assert!(rig.broker.is_ready());
    rig.for_a_while(minutes(5), Duration::ZERO, failing(Retry::No));
    rig.world.set_clock_forward(HOUR * 2);
    sleep(minutes(5)).await;
    assert!(!rig.broker.is_ready());
    assert!(rig.calls() < 20, "{}", rig.calls());
    sleep(seconds(31)).await;
    assert!(rig.broker.is_ready());
}
