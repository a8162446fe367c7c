use kit::*;

use super::helper;

const CONFIG: &str = "home/.docker/config.json";
const GET: &[&str] = &["docker", "get"];

#[test]
fn get_trades_the_token_for_the_registrys_own_in_any_spelling_of_its_name() {
    let ((mut sandbox, _az), registry) = (laptop(), Registry::start());
    sandbox.attach(&registry).set("RUST_LOG", "trace");
    for server in [
        "mock.azurecr.io",
        "https://MOCK.azurecr.io/v2/\r\n",
        "mock.azurecr.io:443\n",
    ] {
        let reply = helper(&sandbox, GET, server).json();
        assert_eq!(reply["Username"], "00000000-0000-0000-0000-000000000000");
        assert_eq!(
            Claims::of(reply["Secret"].as_str().unwrap()).assert_is(&Identity::person())["aud"],
            "refresh_token"
        );
    }
    assert_eq!(registry.requests()[0].form("tenant"), Some(TENANT));
}

#[test]
fn no_token_is_fetched_or_sent_for_a_host_that_is_not_acrs() {
    let ((mut sandbox, az), registry) = (laptop(), Registry::start());
    sandbox.attach(&registry);
    for server in [
        "",
        "docker.io",
        "azurecr.io",
        "mockazurecr.io",
        "mock.azurecr.io.mock.test",
        "mock.test/mock.azurecr.io",
        "mock.test#.azurecr.io",
        "mock.azurecr.io@mock.test",
        "http://mock.azurecr.io",
        "mock.azurecr.io:8443",
    ] {
        assert_eq!(
            helper(&sandbox, GET, server).exits(1).stdout,
            "credentials not found in native keychain\n",
            "{server}"
        );
    }
    assert_mentions(
        &helper(&sandbox, GET, "mock.azurecr.cn").exits(1).stdout,
        &["not in the cloud public"],
    );
    assert_mentions(
        &helper(&sandbox, GET, &"x".repeat(300_000)).exits(1).stdout,
        &["limit"],
    );
    assert_eq!((az.count(), registry.proxy.targets().len()), (0, 0));
}

#[test]
fn a_redirect_is_not_followed_and_an_echoed_token_is_masked() {
    let (mut sandbox, _az) = laptop();
    let elsewhere = Server::https(|_| Reply::new(200, ""));
    let (target, listen) = (
        elsewhere.url(),
        Listen {
            names: vec![Registry::HOST.into()],
            ..Listen::tls()
        },
    );
    let registry = Server::start(listen, move |request, _| {
        Reply::json(307, &json!({"message": request.form("access_token")}))
            .with_header("location", &target)
    });
    let proxy = Proxy::in_front_of(&registry);
    let said = helper(sandbox.attach(&proxy).trust_mocks(), GET, Registry::HOST)
        .exits(1)
        .stdout;
    assert_mentions(&said, &["answered 307", "Fix"]);
    assert_no_secrets(&said);
    assert_eq!((registry.count(), elsewhere.count()), (1, 0));
}

#[test]
fn throttling_is_waited_out_and_a_silent_registry_is_given_up() {
    let ((mut sandbox, _az), registry) = (laptop(), Registry::start());
    registry.fail_next([Fault::status(429)]);
    helper(sandbox.attach(&registry), GET, Registry::HOST).success();
    registry.fail(Fault::Silent);
    let said = helper(
        sandbox.set("AZBROKER_REQUEST_TIMEOUT", "5s"),
        GET,
        Registry::HOST,
    )
    .exits(1)
    .stdout;
    assert_mentions(&said, &["mock.azurecr.io did not answer within 5s"]);
}

#[test]
fn the_other_actions_succeed_and_keep_nothing() {
    let sandbox = Sandbox::new();
    for (action, reply) in [("erase", ""), ("list", "{}\n")] {
        assert_eq!(
            helper(&sandbox, &["docker", action], r#"{"Secret":"PLANTED"}"#)
                .success()
                .stdout,
            reply
        );
    }
    helper(&sandbox, &["docker", "fetch"], "").exits(2);
}

#[test]
fn setup_keeps_the_rest_of_the_file_and_remove_undoes_it() {
    let (sandbox, _az, _entra) = with_profiles();
    let original = json!({"auths": {"docker.io": {"auth": "PLANTED"}}, "credHelpers": {"gcr.io": "gcloud"}, "credsStore": "desktop"});
    let (file, links) = (
        sandbox.write(CONFIG, format!("{original:#}")),
        sandbox.path("home/.local/bin"),
    );
    let config = || serde_json::from_slice::<Value>(&std::fs::read(&file).unwrap()).unwrap();
    for _ in 0..2 {
        sandbox
            .run([
                "setup",
                "docker",
                "https://A.azurecr.io",
                "b.westeurope.geo.azurecr.io",
            ])
            .success()
            .says(&["is on PATH"]);
        sandbox
            .run(["setup", "docker", "-p", "deploy", "c.azurecr.io"])
            .success();
    }
    let mut wanted = original.clone();
    wanted["credHelpers"] = json!({"gcr.io": "gcloud", "a.azurecr.io": "azbroker", "b.westeurope.geo.azurecr.io": "azbroker", "c.azurecr.io": "azbroker-deploy"});
    assert_eq!(config(), wanted);

    sandbox
        .run(["setup", "docker", "--remove", "a.azurecr.io"])
        .success();
    assert_eq!(config()["credHelpers"].as_object().unwrap().len(), 3);
    assert_ne!(links.read_dir().unwrap().count(), 0);
    sandbox.run(["setup", "docker", "--remove"]).success();
    assert_eq!((config(), links.read_dir().unwrap().count()), (original, 0));
}

#[test]
fn setup_reads_a_file_as_people_save_it_and_leaves_a_broken_one_alone() {
    let sandbox = Sandbox::new();
    let setup = ["setup", "docker", Registry::HOST];
    for content in saved_forms("{\n\"credHelpers\": {\"mock.azurecr.io\": \"other\"}\n}") {
        sandbox.write(CONFIG, content);
        sandbox
            .run(setup)
            .success()
            .says(&["in place of docker-credential-other"]);
    }
    for broken in [
        r#"{"auths": "PLANTED"#,
        r#""PLANTED""#,
        r#"{"credHelpers": "PLANTED"}"#,
    ] {
        let file = sandbox.write(CONFIG, broken);
        sandbox.run(setup).exits(1).says(&["config.json", "line 1"]);
        assert_eq!(std::fs::read_to_string(file).unwrap(), broken);
    }
    sandbox
        .run(["setup", "docker", "docker.io"])
        .exits(2)
        .says(&["not an Azure container registry"]);
    sandbox
        .run(["setup", "docker", "--tenant-id", TENANT, Registry::HOST])
        .exits(2)
        .says(&["-p"]);
}

#[test]
fn a_login_with_another_credential_fails_and_az_acr_login_is_told() {
    let sandbox = Sandbox::new();
    let store = |user: &str| {
        let request = json!({"ServerURL": Registry::HOST, "Username": user, "Secret": "PLANTED"});
        helper(&sandbox, &["docker", "store"], &request.to_string())
    };
    let said = store("scoped-token").exits(1).stdout;
    assert_mentions(&said, &["dropped", "setup docker --remove mock.azurecr.io"]);
    assert_no_secrets(&said);
    store("00000000-0000-0000-0000-000000000000")
        .success()
        .says(&["dropped"]);
}

#[test]
fn a_regional_host_gets_the_token_of_the_registrys_main_host() {
    let ((mut sandbox, _az), registry) = (laptop(), Registry::start());
    let regional = "mock.westeurope.geo.azurecr.io";
    assert_eq!(
        helper(sandbox.attach(&registry), GET, regional).json()["ServerURL"],
        regional
    );
    assert_eq!(registry.proxy.targets(), ["mock.azurecr.io:443"]);
}

#[test]
fn a_malformed_file_of_podmans_leaves_dockers_unchanged() {
    let mut sandbox = Sandbox::new();
    let file = sandbox.write("auth.json", r#"{"auths": {"mock.azurecr.io": "#);
    let setup = sandbox
        .set("REGISTRY_AUTH_FILE", file)
        .run(["setup", "docker", "mock.azurecr.io"]);
    setup.exits(1).says(&["auth.json", "correct the file"]);
    assert!(!sandbox.path("home/.docker").exists() && !sandbox.path("home/.local").exists());
}
