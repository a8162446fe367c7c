//! Steps that the tests of the stand-in share.

use std::path::{Path, PathBuf};

use kit::*;

/// A token call as HashiCorp's providers spell it, with `flags` added.
pub(super) fn as_provider(flags: &str) -> String {
    format!("account get-access-token --scope {VAULT}/.default {flags} -o=json")
}

/// A token call as the Python and JavaScript SDKs spell it.
pub(super) fn as_sdk() -> String {
    format!("account get-access-token --output json --resource {VAULT}")
}

/// Runs the stand-in as a script in the run would, after it has set `variables`.
#[track_caller]
pub(super) fn az_with(exec: &Exec, variables: &[(&str, &str)], line: &str) -> Output {
    let folder = Path::new(exec.cmd.var("AZBROKER_STAND_IN").unwrap());
    let mut command = std::process::Command::new(folder.join(STAND_IN));
    command.env_clear().envs(&exec.cmd.env);
    finish(
        command
            .envs(variables.iter().copied())
            .args(line.split_whitespace()),
    )
}

/// Runs the stand-in in a sandbox that has evaluated `env`.
#[track_caller]
pub(super) fn az_in_shell(sandbox: &Sandbox, line: &str) -> Output {
    let stand_in = Path::new(&sandbox.var("AZBROKER_STAND_IN")).join("az");
    finish(sandbox.program(stand_in).args(line.split_whitespace()))
}

const STAND_IN: &str = if cfg!(windows) { "az.cmd" } else { "az" };

#[track_caller]
pub(super) fn claims_in(output: Output) -> Claims {
    Claims::of(output.json()["accessToken"].as_str().unwrap())
}

#[track_caller]
pub(super) fn assert_fails(output: Output, words: &[&str]) {
    assert_eq!(output.exits(1).says(&["azbroker"]).says(words).stdout, "");
}

pub(super) fn config_folder(call: &Invocation) -> PathBuf {
    let default = || Path::new(call.var("HOME").unwrap()).join(".azure");
    call.var("AZURE_CONFIG_DIR")
        .map_or_else(default, PathBuf::from)
}

/// What an `az` that is signed in as a managed identity does before each command.
fn ask_endpoint(call: &Invocation) -> Result<Claims, String> {
    let reply = Call::get(call.var("IDENTITY_ENDPOINT").ok_or("no endpoint")?)
        .query("api-version", "2019-08-01")
        .query(
            "resource",
            if call.starts_with(&["keyvault"]) {
                VAULT
            } else {
                "https://management.core.windows.net/"
            },
        )
        .header("X-IDENTITY-HEADER", call.var("IDENTITY_HEADER").unwrap())
        .send();
    if reply.status == 200 {
        Ok(reply.claims())
    } else {
        Err(reply.text())
    }
}

/// Signs out and picks an account as `az` does. Any other command prints the account and the config that it used.
fn act_as_az(call: &Invocation) -> Result<Value, String> {
    let folder = config_folder(call);
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap_or_default();
    let profile = read("azureProfile.json");
    let profile: Value =
        serde_json::from_str(profile.trim_start_matches('\u{feff}')).unwrap_or_default();
    let mut accounts = (profile["subscriptions"].as_array().cloned()).unwrap_or_default();
    let named = call.flag("--subscription");
    let is_meant = |it: &Value| named.map_or(it["isDefault"] == true, |id| it["id"] == id);
    let meant = accounts.iter().find(|it| is_meant(it)).cloned();
    let meant = meant.ok_or("Please run 'az login' to setup account.");
    let line = call.args.join(" ").to_lowercase();
    if line.starts_with("login") {
        return Ok(Value::Null);
    } else if line.starts_with("logout") {
        accounts.clear();
    } else if line.starts_with("account set") {
        let id = meant?["id"].take();
        for account in &mut accounts {
            account["isDefault"] = json!(account["id"] == id);
        }
    } else {
        let mut account = meant?;
        if account["user"]["name"] == "systemAssignedIdentity" {
            account["objectId"] = ask_endpoint(call)?["oid"].clone();
        }
        return Ok(json!({"account": account, "config": read("config"), "args": call.args}));
    }
    let profile = json!({"subscriptions": accounts}).to_string();
    std::fs::write(folder.join("azureProfile.json"), profile).unwrap();
    Ok(Value::Null)
}

pub(super) fn make_real(az: &FakeAz) {
    az.on_other_call(|call| match act_as_az(call) {
        Ok(answer) => Answer::success(answer),
        Err(text) => Answer::error(1, &text),
    });
}

pub(super) fn own_profile() -> (Sandbox, FakeAz) {
    let (sandbox, az) = laptop_in_two_tenants();
    make_real(&az);
    (sandbox, az)
}

/// The broker is a service principal, on a machine whose `az` is signed in as a person.
pub(super) fn private_profile(subscription: &str) -> (Sandbox, FakeAz, (Entra, Arm)) {
    let (mut sandbox, entra, arm) = runner_with_arm();
    let az = sandbox
        .set("ARM_SUBSCRIPTION_ID", subscription)
        .signed_in_az();
    make_real(&az);
    (sandbox, az, (entra, arm))
}
