use super::*;

const REFUSED: Result<String, Code> = Err(Code::WrongIdentity);

fn served(whom: &str) -> Result<String, Code> {
    Ok(whom.into())
}

fn in_tenant(tenant: &str) -> Ask {
    Ask {
        tenant: Some(id(tenant)),
        ..ask(ARM)
    }
}

#[tokio::test(start_paused = true)]
async fn a_foreign_client_id_is_answered_by_the_kind_of_principal() {
    for (host, name, reply) in [
        (HostKind::AzPerson, "ci", served("user0 in home")),
        (HostKind::CloudShell, "ci", served("user0 in home")),
        (HostKind::SystemIdentity, "extra1", served("extra1 in home")),
        (HostKind::SystemIdentity, "ci", REFUSED),
        (HostKind::ClientSecret, "ci", REFUSED),
        (HostKind::AzApplication, "ci", REFUSED),
    ] {
        let rig = Rig::daemon(host);
        assert_eq!(rig.holder(&for_client(name)).await, reply, "{host:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_alias_gets_our_own_token_from_every_kind_of_principal() {
    for host in HostKind::ALL {
        let rig = Rig::new(host, Mode::Pinned, &[("client_id_aliases", "ci-app")]);
        assert_eq!(rig.holder(&for_client("ci")).await, served("user0 in home"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_principals_refusal_names_both_ids_and_the_setting() {
    let message = Rig::daemon(HostKind::ClientSecret)
        .refusal(&for_client("ci"))
        .await
        .message();
    for part in ["ci-app", "user0-app", "client_id_aliases"] {
        assert!(message.contains(part), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn another_tenant_is_served_within_allow_tenants_but_never_by_a_managed_identity() {
    for (host, tenant, reply) in [
        (HostKind::AzPerson, "guest", served("user0 in guest")),
        (HostKind::ClientSecret, "guest", served("user0 in guest")),
        (HostKind::ClientSecret, "third", Err(Code::NotAllowed)),
        (HostKind::SystemIdentity, HOME, served("user0 in home")),
        (HostKind::SystemIdentity, "guest", REFUSED),
        (HostKind::CloudShell, "guest", REFUSED),
    ] {
        let rig = Rig::new(host, Mode::Pinned, &[("allow_tenants", "home,guest")]);
        assert_eq!(rig.holder(&in_tenant(tenant)).await, reply, "{host:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_from_another_tenant_than_the_configured_one_is_refused() {
    let rig = Rig::new(
        HostKind::SystemIdentity,
        Mode::Pinned,
        &[("tenant_id", "guest")],
    );
    assert_eq!(rig.holder(&ask(ARM)).await, REFUSED);
}

#[tokio::test(start_paused = true)]
async fn a_selected_identity_must_be_in_the_hosts_tenant() {
    let rig = Rig::daemon(HostKind::SystemIdentity);
    rig.holder(&ask(ARM)).await.unwrap();
    rig.always(Duration::ZERO, Act::WrongTenant);
    let refusal = rig.refusal(&for_client("extra1")).await;
    assert!(refusal.cause().contains("elsewhere"), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn a_pinned_run_refuses_a_new_principal_even_after_a_flush() {
    for host in [HostKind::AzPerson, HostKind::SystemIdentity] {
        let rig = Rig::new(host, Mode::Pinned, &[]);
        rig.holder(&ask(ARM)).await.unwrap();
        rig.world.sign_in_as("user1");
        assert_eq!(rig.holder(&ask(ARM)).await, served("user0 in home"));
        assert!(
            rig.refusal(&ask(VAULT))
                .await
                .cause()
                .contains("principal has changed")
        );
        rig.world.flush(&rig.broker);
        assert!(
            rig.refusal(&ask(ARM))
                .await
                .cause()
                .contains("principal has changed")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_daemon_follows_a_new_sign_in_even_for_a_caller_who_was_waiting() {
    let rig = Rig::daemon(HostKind::AzPerson);
    rig.arm().await.unwrap();
    rig.always(seconds(2), Act::Issue(HOUR));
    let vault = ask(VAULT);
    let (waiting, ()) = tokio::join!(rig.holder(&vault), async {
        sleep(seconds(1)).await;
        rig.world.sign_in_as("user1");
    });
    assert_eq!(waiting, served("user1 in home"));
    assert_eq!(rig.holder(&ask(ARM)).await, served("user1 in home"));
}

#[tokio::test(start_paused = true)]
async fn a_daemon_takes_a_replaced_managed_identity_only_after_a_flush() {
    let rig = Rig::daemon(HostKind::SystemIdentity);
    rig.holder(&ask(ARM)).await.unwrap();
    rig.world.sign_in_as("user1");
    assert!(
        rig.refusal(&ask(VAULT))
            .await
            .fix()
            .contains("azbroker flush")
    );
    rig.world.flush(&rig.broker);
    assert_eq!(rig.holder(&ask(VAULT)).await, served("user1 in home"));
}

#[tokio::test(start_paused = true)]
async fn only_expect_principal_refuses_a_token_that_cannot_be_read() {
    let rig = Rig::daemon(HostKind::ClientSecret);
    rig.always(Duration::ZERO, Act::Opaque(HOUR));
    assert_eq!(rig.holder(&ask(ARM)).await, served("user0 in home"));
    for (expected, act, reply) in [
        ("user0-app", Act::Opaque(HOUR), REFUSED),
        ("user0-app", Act::Issue(HOUR), served("user0 in home")),
        ("user0-in-home", Act::Issue(HOUR), served("user0 in home")),
        ("user1-app", Act::Issue(HOUR), REFUSED),
    ] {
        let settings = [("expect_principal", expected)];
        let rig = Rig::new(HostKind::ClientSecret, Mode::Pinned, &settings);
        rig.always(Duration::ZERO, act);
        assert_eq!(rig.holder(&ask(ARM)).await, reply, "{expected}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_that_cannot_be_read_neither_hides_nor_erases_who_we_are() {
    let rig = Rig::daemon(HostKind::SystemIdentity);
    for (index, act) in [Act::Opaque, Act::Issue, Act::Opaque]
        .into_iter()
        .enumerate()
    {
        rig.always(Duration::ZERO, act(HOUR));
        rig.ask(&numbered(index)).await.unwrap();
    }
    let account = rig.broker.whoami(rig.broker.deadline()).await.unwrap();
    assert_eq!(account.principal.object_id, Some(object_id("user0", HOME)));
    assert_eq!(account.principal.tenant_id, Some(id(HOME)));
}

#[tokio::test(start_paused = true)]
async fn a_token_stays_in_reach_when_its_selector_turns_out_to_be_our_own() {
    let rig = Rig::daemon(HostKind::SystemIdentity);
    rig.ask(&for_client("user0")).await.unwrap();
    rig.ask(&ask(VAULT)).await.unwrap();
    rig.always(Duration::ZERO, failing(Retry::No));
    assert_eq!(
        rig.holder(&for_client("user0")).await,
        served("user0 in home")
    );
}
