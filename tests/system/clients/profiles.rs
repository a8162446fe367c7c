//! Profiles, with the real `az`, Terraform, direnv and kubectl.

use super::kubernetes::api_server;
use kit::rig::*;
use kit::*;

#[test]
fn two_commands_give_terraform_a_named_identity_and_leave_the_users_az_alone() {
    let cloud = Cloud::start();
    let mut laptop = Machine::bare(&cloud, Identity::person());
    let sandbox = laptop.sandbox.unset("ARM_SUBSCRIPTION_ID");
    // The user's own az is an application, so a token of the person can only be the profile's.
    RealAz::install(sandbox, &cloud).log_in(sandbox, &Identity::app());
    let users = || {
        ["azureProfile.json", "config", "msal_token_cache.json"]
            .map(|name| std::fs::read(sandbox.home().join(".azure").join(name)).ok())
    };
    let before = users();
    sandbox
        .run([
            "login",
            "prod",
            "--subscription-id",
            "Mock Two",
            "--",
            "--use-device-code",
        ])
        .success();
    let token = || sandbox.run(["token", "-p", "prod"]).success().stdout;
    let first = token();
    sandbox
        .run(["login", "prod", "--mfa", "--", "--use-device-code"])
        .success();
    assert_ne!(token(), first);
    assert!(cloud.entra.requests().iter().any(|request| {
        request
            .form("claims")
            .is_some_and(|claims| claims.contains("p1"))
    }));
    assert!(users() == before, "the user's az changed");

    cloud.arm.take_requests();
    let projects = [(); 2].map(|()| Project::reading_a_group(""));
    let plans =
        [(&["-p", "prod"][..], &projects[0]), (&[], &projects[1])].map(|(flags, project)| {
            Process::spawn(&mut laptop.exec_command(flags, project.terraform(["plan"])))
        });
    for plan in plans {
        plan.wait_within(CLIENT_PATIENCE).success();
    }
    laptop
        .exec(&["-p", "prod"], words(["az", "group", "list"]))
        .success();
    cloud.assert_subscription_used_only_by(SECOND_SUBSCRIPTION, &Identity::person());
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &Identity::app());

    laptop.sandbox.run(["logout", "prod"]).success();
    failed_exec(&laptop.sandbox, ["-p", "prod"]).says(&["azbroker login prod"]);
    get_token(&laptop.sandbox)
        .claims()
        .assert_is(&Identity::app());
}

#[test]
fn one_sign_in_serves_two_profiles_through_a_rename_and_only_its_own_account_is_signed_out() {
    let cloud = Cloud::start();
    let mut laptop = Machine::bare(&cloud, Identity::person());
    let sandbox = laptop.sandbox.unset("ARM_SUBSCRIPTION_ID");
    let (az, app) = (RealAz::install(sandbox, &cloud), Identity::app());
    let run = |line: &str| {
        Process::spawn(&mut sandbox.command(line.split(' '))).wait_within(CLIENT_PATIENCE)
    };
    run("login one -- --use-device-code").success();
    run(&format!("login two --from one -s {SECOND_SUBSCRIPTION}"))
        .success()
        .says(&["Mock Two"]);
    run("profiles rename one first").success();
    run("profiles remove first").success();
    run("token -p two").claims().assert_is(&Identity::person());

    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let certificate = rcgen::CertificateParams::default()
        .self_signed(&key)
        .unwrap();
    cloud
        .entra
        .change_app(|app| app.certificates.push(certificate.der().to_vec()));
    sandbox.write("app.pem", key.serialize_pem() + &certificate.pem());
    let as_app = format!(
        "--service-principal -u {} --certificate ./app.pem",
        app.client_id
    );
    run(&format!("login ci --tenant {TENANT} -- {as_app}")).success();
    run("token -p ci --for vault").claims().assert_is(&app);
    run("logout --all").success();
    for name in ["two", "ci"] {
        run(&format!("token -p {name}"))
            .exits(1)
            .says(&["not signed in"]);
    }

    // The person keeps only the other tenant, since the later sign-in takes the subscriptions that both have.
    az.log_in(sandbox, &Identity::person());
    az.log_in(sandbox, &app);
    let flags = format!(
        "--account {} --az-config-dir ~/.azure",
        Identity::person().name()
    );
    run(&format!(
        "profiles set person {flags} -s {OTHER_TENANT_SUBSCRIPTION}"
    ))
    .success();
    run("token -p person").success();
    run("logout person").success();
    run("token -p person").exits(1);
    run("token").claims().assert_is(&app);
}

/// The daily account and the profile `admin` share a subscription. Entra's mock has one person, so `az` is the fake.
fn with_three_identities(cloud: &Cloud) -> (Machine, FakeAz, [(&'static str, Identity); 3]) {
    let mut laptop = Machine::bare(cloud, Identity::person());
    let sandbox = laptop.sandbox.unset("ARM_SUBSCRIPTION_ID");
    let (az, admin, app) = (
        sandbox.signed_in_az(),
        Identity::other_person(),
        Identity::app(),
    );
    az.log_in_at(
        &profile_folder(sandbox, "admin"),
        Account::new(SUBSCRIPTION, admin.clone()),
    );
    let secret = sandbox.write("secret", CLIENT_SECRET);
    sandbox.write(SETTINGS_FILE, format!(
        "subscription_id = {SUBSCRIPTION:?}\n[profiles.admin]\naccount = {:?}\n[profiles.deploy]\ntenant_id = {TENANT:?}\nclient_id = {:?}\nclient_secret_file = {secret:?}\n",
        admin.name(), app.client_id
    ));
    fix_port(sandbox);
    (
        laptop,
        az,
        [
            ("", Identity::person()),
            ("-p admin", admin),
            ("-p deploy", app),
        ],
    )
}

/// Its plan shows the object id in the token that the provider got.
fn showing_who() -> Project {
    let project = Project::reading_a_group("");
    project.write("who.tf", "data \"azurerm_client_config\" \"me\" {\n  provider = azurerm.main\n}\noutput \"who\" {\n  value = data.azurerm_client_config.me.object_id\n}\n");
    project
}

#[test]
fn three_terminals_plan_at_once_through_one_daemon_each_as_its_own_identity() {
    let cloud = Cloud::start();
    let (laptop, _az, identities) = with_three_identities(&cloud);
    let _daemon = laptop.sandbox.serve();
    let terminals = identities.map(|(flags, identity)| {
        let (project, script) = (
            showing_who(),
            format!(r#"eval "$("$0" env {flags})" && "$@""#),
        );
        let shell = [
            words(["/bin/sh", "-c", &script, azbroker()]),
            project.terraform(["plan"]),
        ];
        (
            Process::spawn(&mut laptop.command(shell.concat())),
            identity,
            project,
        )
    });
    for (plan, identity, _project) in terminals {
        assert_mentions(
            &plan.wait_within(CLIENT_PATIENCE).success().stdout,
            &[&identity.object_id],
        );
        assert!(
            cloud
                .calls_in(SUBSCRIPTION)
                .iter()
                .any(|call| call.claims().unwrap().is(&identity))
        );
    }
}

#[test]
fn with_direnv_cd_switches_the_identity() {
    let cloud = Cloud::start();
    let (mut laptop, _az, [(_, daily), admin, deploy]) = with_three_identities(&cloud);
    let _daemon = laptop.sandbox.serve();
    let path = format!(
        "{}:{}:/usr/bin:/bin",
        laptop.sandbox.var("PATH"),
        tools::installed("helpers/bin")
    );
    let sandbox = laptop.sandbox.set("PATH", path).set("BROKER", azbroker());
    for (folder, flags) in [("one", admin.0), ("two", deploy.0)] {
        sandbox.write(
            &format!("{folder}/.envrc"),
            format!(r#"eval "$("$BROKER" env {flags})""#),
        );
    }
    // The function is what direnv's hook runs before each prompt.
    let script = r#"enter() { cd "$1" && eval "$(direnv export bash)"; }
        as_provider() { curl -fsS -H Metadata:true "$ARM_MSI_ENDPOINT?resource=https://vault.azure.net" | cut -d '"' -f 4; }
        direnv allow one && direnv allow two
        enter one; as_provider; enter ../two; as_provider; enter ..; "$BROKER" token
        enter one; eval "$("$BROKER" env --unset)"; "$BROKER" token"#;
    let tokens = finish(sandbox.program("/bin/bash").args(["-ec", script]))
        .success()
        .stdout;
    let callers = Vec::from_iter(
        tokens
            .lines()
            .map(|token| Claims::of(token).text("oid").to_owned()),
    );
    assert_eq!(
        callers,
        [&admin.1, &deploy.1, &daily, &daily].map(|identity| identity.object_id.clone())
    );
}

#[test]
fn each_context_of_a_kubeconfig_has_its_own_profile_and_with_the_daemon_no_az_starts() {
    let cloud = Cloud::start();
    let (mut laptop, az, [_, profiles @ ..]) = with_three_identities(&cloud);
    let (clusters, kubectl) = (
        [api_server(), api_server()],
        tools::installed("conda/bin/kubectl"),
    );
    let authority = laptop.sandbox.var("SSL_CERT_FILE");
    for ((flags, _), cluster) in profiles.iter().zip(&clusters) {
        let (name, url) = (&flags[3..], cluster.url());
        for step in [
            format!("set-cluster {name} --server={url} --certificate-authority={authority}"),
            format!(
                "set-credentials {name} --exec-api-version=client.authentication.k8s.io/v1beta1 --exec-command={} --exec-arg=token,--format=kube,-p,{name}",
                azbroker()
            ),
            format!("set-context {name} --cluster={name} --user={name}"),
        ] {
            finish(
                laptop
                    .sandbox
                    .program(&kubectl)
                    .arg("config")
                    .args(step.split(' ')),
            )
            .success();
        }
    }
    let call_both = |laptop: &Machine, wrapper: &[&str]| {
        for ((flags, identity), cluster) in profiles.iter().zip(&clusters) {
            let command = [
                wrapper,
                &[
                    &kubectl,
                    "--context",
                    &flags[3..],
                    "get",
                    "--raw",
                    "/healthz",
                ],
            ]
            .concat();
            finish(&mut laptop.command(words(command))).success();
            assert_called_only_by(cluster, identity);
        }
    };
    let runs_of_az = || az.count_for(super::kubernetes::AKS);
    call_both(&laptop, &[]);
    let _daemon = laptop.sandbox.serve();
    call_both(&laptop, &[]);
    assert_eq!(runs_of_az(), 2);
    call_both(&laptop, &[]);
    call_both(&laptop, &[azbroker(), "exec", "-p", "deploy", "--"]);
    laptop.sandbox.eval_env(&["-p", "admin"]);
    call_both(&laptop, &[]);
    assert_eq!(runs_of_az(), 2);
}

#[test]
fn a_managed_identity_lets_azurerm_plan_in_another_tenant_with_no_secret() {
    let cloud = Cloud::start();
    let (runner, app) = (Machine::runner(&cloud), Identity::app());
    cloud
        .entra
        .change_app(|app| app.trusted_identity = Some(runner.identity.clone()));
    let ids = [
        "--tenant-id",
        OTHER_TENANT,
        "--subscription-id",
        OTHER_TENANT_SUBSCRIPTION,
        "--client-id",
        &app.client_id,
    ];
    runner
        .sandbox
        .run(
            [
                &[
                    "login",
                    "customer",
                    "--managed-identity-client-id",
                    &runner.identity.client_id,
                ][..],
                &ids,
            ]
            .concat(),
        )
        .success();
    let project = Project::reading_a_group("");
    runner
        .exec(&["-p", "customer"], project.terraform(["plan"]))
        .success();
    cloud.assert_subscription_used_only_by(OTHER_TENANT_SUBSCRIPTION, &app.in_tenant(OTHER_TENANT));
}
