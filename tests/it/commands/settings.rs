//! Flags, variables and the settings file, right and wrong.

use kit::*;

const USER_FILE: &str = "home/.config/azbroker/config.toml";

fn chosen_client(sandbox: &Sandbox, flags: &[&str]) -> Value {
    sandbox.run([&["token"], flags].concat()).claims()["appid"].clone()
}

#[test]
fn a_flag_outranks_a_variable_which_outranks_the_file() {
    let (mut sandbox, imds) = virtual_machine();
    let identities = [1, 2, 3, 4, 5].map(Identity::assigned);
    imds.set_identities(identities.clone());
    let [azure, arm, file, variable, flag] = identities.map(|it| it.client_id);

    sandbox.set("AZURE_CLIENT_ID", &azure);
    assert_eq!(chosen_client(&sandbox, &[]), azure);
    sandbox.set("ARM_CLIENT_ID", &arm);
    assert_eq!(chosen_client(&sandbox, &[]), arm);
    sandbox.write(USER_FILE, format!("client_id = '{file}'"));
    assert_eq!(chosen_client(&sandbox, &[]), file);
    sandbox.set("AZBROKER_CLIENT_ID", &variable);
    assert_eq!(chosen_client(&sandbox, &[]), variable);
    assert_eq!(chosen_client(&sandbox, &["--client-id", &flag]), flag);
}

#[test]
fn the_file_is_never_taken_from_the_working_directory() {
    let (mut sandbox, _az) = laptop();
    for name in ["config.toml", "azbroker.toml", "azbroker/config.toml"] {
        sandbox.write(name, "source = 'emulator'");
    }
    sandbox.set("XDG_CONFIG_HOME", ".");
    get_token(&sandbox).claims().assert_is(&Identity::person());

    let by_flag = sandbox.run(["whoami", "--json", "--config", "config.toml"]);
    assert_eq!(by_flag.json()["source"], "emulator");
    sandbox.set("AZBROKER_CONFIG", "config.toml");
    assert_eq!(
        sandbox.run(["whoami", "--json"]).json()["source"],
        "emulator"
    );
}

#[test]
fn the_file_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new();
    for content in saved_forms("# für den Test\nsource = ['emulator']\nrequest_timeout = '20s'") {
        sandbox.write(USER_FILE, content);
        assert_eq!(
            sandbox.run(["whoami", "--json"]).json()["source"],
            "emulator"
        );
    }
}

#[test]
fn the_example_file_loads() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/config/config.toml");
    emulated().run(["whoami", "--config", example]).success();
}

#[test]
fn every_mistake_is_listed_with_where_it_came_from() {
    let mut sandbox = emulated();
    sandbox.write(USER_FILE, "request_timout = '5s'\ncallers = 'everyone'");
    sandbox.set("AZBROKER_PROBE_TIMEOUT", "soon");
    let flag = ["--cloud", "moon"];
    let words = [
        "--cloud",
        "AZBROKER_PROBE_TIMEOUT",
        "config.toml",
        "request_timout",
        "request_timeout",
        "same-user",
    ];
    for command in ["serve", "token", "whoami"] {
        sandbox
            .run([command, flag[0], flag[1]])
            .exits(2)
            .says(&words);
    }
    failed_exec(&sandbox, flag).says(&words);
}

#[test]
fn a_wrong_value_is_refused_with_its_flag() {
    let sandbox = emulated();
    for (flag, value, hint) in [
        ("--listen", "16925", "127.0.0.1"),
        ("--listen", "0.0.0.0:0", "key_file"),
        ("--callers", "key", "key_file"),
        ("--source", "azure-cly", "azure-cli"),
        ("--source", "auto,emulator", "auto"),
        ("--request-timeout", "0s", "15s"),
        ("--request-timeout", "15", "15s"),
        ("--authority", "http://127.0.0.1", "https"),
        ("--imds-url", "127.0.0.1", "scheme"),
        ("--tenant-id", "@file", "id"),
        ("--subscription-id", "a\nb", "id"),
        ("--allow-resources", ",", "empty"),
    ] {
        let output = sandbox.run(["serve", flag, value]);
        output.exits(2).says(&[flag, hint]);
    }
}

#[test]
fn a_file_that_cannot_be_used_is_named() {
    let sandbox = emulated();
    sandbox.write("broken.toml", "source = 'auto'\nlisten = [");
    sandbox.write("binary.toml", [0xff, 0x00, 0xc3, 0x28, 0x80]);
    sandbox.write("huge.toml", "#".repeat(8 << 20));
    for name in [
        "broken.toml",
        "binary.toml",
        "huge.toml",
        "missing.toml",
        "home",
    ] {
        sandbox
            .run(["token", "--config", name])
            .exits(2)
            .says(&[name]);
    }
}

#[test]
fn a_secret_in_the_wrong_place_is_not_repeated() {
    let mut sandbox = emulated();
    sandbox.set("ARM_TENANT_ID", CLIENT_SECRET);
    for line in ["client_secret = 'PLANTED'", "client_secret = PLANTED"] {
        sandbox.write(USER_FILE, line);
        let output = get_token(&sandbox).exits(2);
        assert_no_secrets(&output.says(&["ARM_TENANT_ID", "config.toml"]).stderr);
    }
}

#[test]
fn allow_resources_takes_the_names_of_services_in_the_cloud_in_force() {
    let mut sandbox = emulated();
    sandbox.set("AZBROKER_ALLOW_RESOURCES", "Vault,arm");
    let token = |args: &str| sandbox.run(format!("token {args}").split(' '));
    for allowed in [
        "--for arm",
        "--for vault",
        "--for vault --cloud china",
        "--resource https://vault.azure.net/",
        "--resource https://management.core.windows.net/",
    ] {
        token(allowed).success();
    }
    token("--for storage").exits(1).says(&["allow_resources"]);
    token("--allow-resources valut")
        .exits(2)
        .says(&["did you mean vault"]);
}
