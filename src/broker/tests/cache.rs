use super::*;

#[tokio::test(start_paused = true)]
async fn a_token_in_use_is_renewed_before_twenty_minutes_remain() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    rig.always(seconds(3), Act::Issue(HOUR));
    rig.arm().await.unwrap();
    for _ in 0..18 {
        sleep(minutes(10)).await;
        let grant = rig.broker.cached(&ask(ARM)).unwrap().unwrap();
        assert!(grant.remaining > minutes(20), "{:?}", grant.remaining);
    }
    assert_eq!(rig.calls(), 6, "one every 35 minutes");
}

#[tokio::test(start_paused = true)]
async fn a_token_that_nobody_has_used_is_not_renewed() {
    let rig = Rig::daemon(HostKind::NamedIdentity);
    rig.broker.account(rig.broker.deadline()).await.unwrap();
    assert_eq!(rig.broker.cached_tokens(), 1, "the probe's token");
    sleep(minutes(61)).await;
    assert_eq!((rig.calls(), rig.broker.cached_tokens()), (0, 0));

    rig.arm().await.unwrap();
    sleep(HOUR * 2).await;
    assert_eq!(
        rig.calls(),
        2,
        "the token that was used, and its unused successor"
    );
    assert_eq!(rig.broker.cached_tokens(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_repeats_its_token_is_left_alone_until_it_can_do_better() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.for_a_while(minutes(55), Duration::ZERO, Act::Repeat(HOUR));
    for _ in 0..55 * 6 {
        rig.arm().await.unwrap();
        sleep(seconds(10)).await;
    }
    assert_eq!(rig.calls(), 2);
    sleep(seconds(30)).await;
    assert_eq!(rig.calls(), 3);
    assert!(rig.arm().await.unwrap().remaining > minutes(59));
}

#[tokio::test(start_paused = true)]
async fn a_valid_token_is_served_through_an_outage_and_the_source_is_not_hammered() {
    let rig = Rig::daemon(HostKind::SystemIdentity);
    rig.arm().await.unwrap();
    rig.always(Duration::ZERO, transient_fault());
    sleep(minutes(35)).await;
    for _ in 0..24 * 60 {
        assert!(rig.broker.cached(&ask(ARM)).unwrap().is_ok());
        sleep(seconds(1)).await;
    }
    assert!((24..24 * 15).contains(&rig.calls()), "{}", rig.calls());
    sleep(minutes(1)).await;
    assert_eq!(rig.refusal(&ask(ARM)).await.code, Code::SourceFailed);
}

#[tokio::test(start_paused = true)]
async fn after_a_two_hour_sleep_the_old_token_is_not_served() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.arm().await.unwrap();
    rig.world.set_clock_forward(HOUR * 2);
    assert!(!rig.broker.is_ready());
    assert_eq!(rig.arm().await.unwrap().expires_on, rig.world.wall() + HOUR);
}

#[tokio::test(start_paused = true)]
async fn a_token_that_ran_out_in_a_sleep_while_it_was_fetched_is_fetched_again() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.arm().await.unwrap();
    rig.world.flush(&rig.broker);
    rig.for_a_while(seconds(1), seconds(2), Act::Repeat(HOUR));
    let (outcome, ()) = tokio::join!(rig.arm(), async {
        sleep(seconds(1)).await;
        rig.world.set_clock_forward(HOUR * 2);
    });
    assert_eq!(outcome.unwrap().remaining, HOUR);
}

#[tokio::test(start_paused = true)]
async fn setting_the_clock_back_does_not_lengthen_a_tokens_life() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    rig.arm().await.unwrap();
    rig.world.set_clock_back(HOUR * 24);
    sleep(minutes(10)).await;
    let grant = rig.arm().await.unwrap();
    assert_eq!(grant.remaining, minutes(50));
    assert_eq!(grant.expires_on, rig.world.wall() + minutes(50));
}

#[tokio::test(start_paused = true)]
async fn one_call_serves_all_who_wait_and_outlives_the_caller_who_started_it() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    rig.always(seconds(5), Act::Issue(HOUR));
    assert!(timeout(seconds(1), rig.arm()).await.is_err());
    sleep(seconds(1)).await;
    let outcomes = join_all((0..100).map(|_| rig.arm())).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!((rig.calls(), rig.elapsed()), (1, seconds(5)));
}

#[tokio::test(start_paused = true)]
async fn a_cached_reply_does_not_wait_for_a_renewal_that_hangs() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.arm().await.unwrap();
    rig.always(HOUR, Act::Issue(HOUR));
    rig.world.set_clock_forward(minutes(50));
    rig.arm().await.unwrap();
    sleep(seconds(1)).await;
    assert_eq!(rig.calls(), 2);
    rig.arm().await.unwrap();
    assert_eq!(rig.elapsed(), seconds(1));
}

#[tokio::test(start_paused = true)]
async fn many_renewals_do_not_starve_a_caller_and_the_most_urgent_go_first() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.always(seconds(2), Act::Issue(HOUR));
    for index in 0..40 {
        rig.ask(&numbered(index)).await.unwrap();
    }
    rig.world.set_clock_forward(minutes(40));
    sleep(seconds(6)).await;
    rig.arm().await.unwrap();
    assert_eq!(rig.world.state().calls[40].ask, numbered(0));
    sleep(minutes(3)).await;
    assert_eq!(rig.calls(), 81);
}

#[tokio::test(start_paused = true)]
async fn a_flush_cancels_the_fetches_that_had_not_begun() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.always(seconds(1), Act::Issue(HOUR));
    let asks: Vec<Ask> = (0..10).map(numbered).collect();
    let (outcomes, ()) = tokio::join!(join_all(asks.iter().map(|ask| rig.ask(ask))), async {
        sleep(Duration::from_millis(500)).await;
        rig.world.flush(&rig.broker);
    });
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(rig.calls(), 11);
}

#[tokio::test(start_paused = true)]
async fn the_sixty_fifth_different_fetch_is_refused_at_once() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.arm().await.unwrap();
    rig.always(HOUR, Act::Issue(HOUR));
    for index in 0..64 {
        let waiting = timeout(Duration::from_millis(1), rig.ask(&numbered(index))).await;
        assert!(waiting.is_err());
    }
    let before = rig.elapsed();
    assert!(
        rig.refusal(&numbered(64))
            .await
            .cause()
            .contains("limit of 64")
    );
    assert!(rig.arm().await.is_ok());
    assert_eq!(rig.elapsed(), before);
}

#[tokio::test(start_paused = true)]
async fn the_cache_holds_1024_tokens_and_keeps_those_in_use() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    for index in 0..1200 {
        rig.arm().await.unwrap();
        rig.ask(&numbered(index)).await.unwrap();
    }
    assert_eq!((rig.broker.cached_tokens(), rig.calls()), (1024, 1201));
    assert!(rig.broker.cached(&numbered(1199)).is_some());
    assert!(rig.broker.cached(&numbered(0)).is_none());
}

#[tokio::test(start_paused = true)]
async fn requests_that_fail_push_no_token_out() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    rig.arm().await.unwrap();
    rig.always(Duration::ZERO, failing(Retry::No));
    for index in 0..1200 {
        rig.refusal(&numbered(index)).await;
    }
    assert!(rig.arm().await.is_ok());
}
