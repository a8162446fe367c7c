//! The stand-in `azd`. `tests/system/modules` holds it against the real one.

use std::path::Path;

use kit::*;

fn azd(exec: &Exec, line: &str) -> Output {
    exec.cmd.run(["azd"].into_iter().chain(line.split(' ')))
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn an_application_is_a_managed_identity_to_azd_and_keeps_the_users_settings() {
    let (mut sandbox, _entra, _arm) = runner_with_arm();
    let real = sandbox.azd();
    real.log_in(Identity::other_person());
    let users = sandbox.write("home/.azd/config.json", r#"{"defaults": {}}"#);
    let sign_in = read(&users.with_file_name("auth.json"));

    azd(&sandbox.exec([]), "provision --no-prompt").success();

    let call = &real.other_calls()[0];
    assert_eq!(call.args, ["provision", "--no-prompt"]);
    assert_eq!(
        (call.var("AZD_AUTH_ENDPOINT"), call.var("AZD_AUTH_KEY")),
        (None, None)
    );
    assert!(call.var("IDENTITY_ENDPOINT").is_some());
    let view = Path::new(call.var("AZD_CONFIG_DIR").unwrap());
    let auth: Value = serde_json::from_str(&read(&view.join("auth.json"))).unwrap();
    assert_eq!(
        auth["auth"]["account"]["currentUser"],
        json!({"managedIdentity": true, "clientId": Identity::app().client_id})
    );
    assert_eq!(read(&view.join("config.json")), read(&users));
    assert_eq!(read(&users.with_file_name("auth.json")), sign_in);
}

#[test]
fn a_person_keeps_azds_own_folder_and_gets_tokens_from_the_broker() {
    let (mut sandbox, _az) = laptop();
    let real = sandbox.azd();
    azd(&sandbox.exec([]), "up").success();
    let call = &real.other_calls()[0];
    assert!(call.var("AZD_AUTH_ENDPOINT").is_some());
    assert_eq!(call.var("AZD_CONFIG_DIR"), None);
}

#[test]
fn a_script_can_sign_in_only_as_the_run() {
    let (mut sandbox, _entra, _arm) = runner_with_arm();
    let real = sandbox.azd();
    let exec = sandbox.exec([]);
    let login = |app: Identity, tenant: &str| {
        let client = app.client_id;
        azd(
            &exec,
            &format!(
                "auth login --client-id {client} --tenant-id {tenant} --client-secret {CLIENT_SECRET}"
            ),
        )
    };

    login(Identity::app(), TENANT).success();
    login(Identity::other_app(), TENANT)
        .exits(1)
        .says(&["another identity"]);
    login(Identity::app(), OTHER_TENANT)
        .exits(1)
        .says(&["another identity"]);
    azd(&exec, "auth logout")
        .success()
        .says(&["stays signed in"]);
    assert!(real.other_calls().is_empty());
}

#[test]
fn a_script_finds_no_azd_where_none_is_installed() {
    let sandbox = emulated();
    let exec = sandbox.exec([]);
    let folder = Path::new(exec.cmd.var("AZBROKER_STAND_IN").unwrap());
    assert!(
        !folder
            .join(format!("azd{}", std::env::consts::EXE_SUFFIX))
            .exists()
    );
}

#[test]
fn the_users_own_sign_in_is_neither_used_nor_ended_when_the_broker_is_out_of_reach() {
    let mut sandbox = emulated();
    let real = sandbox.azd();
    sandbox.eval_env(&[]);
    let stand_in = Path::new(&sandbox.var("AZBROKER_STAND_IN")).join("azd");
    let run = |sandbox: &Sandbox, args: &[&str]| finish(sandbox.program(&stand_in).args(args));

    run(&sandbox, &["auth", "logout"]).exits(1);
    let filtered = sandbox.unset("AZBROKER_URL").unset("AZD_AUTH_ENDPOINT");
    run(filtered, &["up"])
        .exits(1)
        .says(&["AZBROKER_URL is not set"]);
    assert!(real.other_calls().is_empty());
}

#[test]
fn a_sign_in_reaches_the_real_azd_when_that_is_the_source() {
    for identity in [Identity::person(), Identity::app()] {
        let mut sandbox = Sandbox::new();
        let real = sandbox.azd();
        real.log_in(identity);
        azd(&sandbox.exec([]), "auth login").success();
        let call = &real.other_calls()[0];
        assert_eq!(
            (call.var("AZD_AUTH_ENDPOINT"), call.var("AZD_CONFIG_DIR")),
            (None, None)
        );
    }
}
