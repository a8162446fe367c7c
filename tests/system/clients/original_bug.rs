//! Settings that one kind of machine stored must work on the other kind.
//!
//! azurerm is run itself. ADAL stands for pulumi-azure-native before 2.69 and kubelogin's
//! azidentity for later ones, and the `az` calls of both are replayed.

use jiff::ZonedDateTime;

use super::kubernetes::{credential_claims, kubelogin};
use super::sdks::adal;
use kit::rig::*;
use kit::*;

/// This zone is far from UTC, so an expiry in the wrong zone fails a test.
pub const FAR_EAST: &str = "Pacific/Kiritimati";

/// Runs a client that names CI's identity, on a laptop whose IMDS is silent.
fn with_cis_settings(cloud: &Cloud, client: impl FnOnce(&str) -> Words) -> Output {
    let (laptop, ci) = (Machine::laptop(cloud), Identity::assigned(1).client_id);
    let output = laptop.exec(&[], client(&ci)).success();
    let notices = output.stderr.lines().filter(|line| line.contains(&ci));
    assert_eq!(notices.count(), 1, "{}", output.stderr);
    assert_eq!(laptop.identity_host.count(), 0);
    output
}

#[test]
fn cis_settings_work_on_a_laptop_with_azurerm() {
    let (cloud, project) = (Cloud::start(), Project::empty());
    with_cis_settings(&cloud, |ci| {
        project.read_a_group("main", &format!("use_msi = true\nclient_id = {ci:?}"));
        project.terraform(["plan"])
    });
    cloud.assert_arm_called_only_by(&Identity::person());
}

#[test]
fn cis_settings_work_on_a_laptop_with_adal() {
    let output = with_cis_settings(&Cloud::start(), |ci| adal(&["msi", VAULT, ci]));
    output.claims().assert_is(&Identity::person());
}

#[test]
fn cis_settings_work_on_a_laptop_with_azidentity() {
    let output = with_cis_settings(&Cloud::start(), |ci| kubelogin("msi", &["--client-id", ci]));
    credential_claims(output).assert_is(&Identity::person());
}

#[test]
fn cis_variables_work_on_a_laptop_with_azurerm() {
    let (cloud, project) = (Cloud::start(), Project::reading_a_group(""));
    let mut laptop = Machine::laptop(&cloud);
    let ci = Identity::assigned(1);
    laptop.sandbox.set("ARM_USE_MSI", "true").name_client(&ci);

    laptop.exec(&[], project.terraform(["plan"])).success();

    cloud.assert_arm_called_only_by(&laptop.identity);
    assert!(laptop.identity_host.count() > 0, "IMDS was never tried");
}

/// Runs a client that insists on `az`, on a runner that has none: alone it fails.
fn with_a_laptops_settings(cloud: &Cloud, client: Words) -> Output {
    let mut runner = Machine::runner(cloud);
    runner.sandbox.set("TZ", FAR_EAST);
    runner.run_without_broker(client.clone()).exits(1);
    runner.exec(&[], client).success()
}

#[test]
fn a_laptops_settings_work_on_a_runner_with_azurerm() {
    let (cloud, project) = (Cloud::start(), Project::reading_a_group("use_msi = false"));
    with_a_laptops_settings(&cloud, project.terraform(["plan"]));
    cloud.assert_arm_called_only_by(&Identity::assigned(1));
}

#[test]
fn a_laptops_settings_work_on_a_runner_with_adal() {
    let output = with_a_laptops_settings(&Cloud::start(), adal(&["cli", VAULT]));
    output.claims().assert_is(&Identity::assigned(1));
}

#[test]
fn a_laptops_settings_work_on_a_runner_with_azidentity() {
    let output = with_a_laptops_settings(&Cloud::start(), kubelogin("azurecli", &[]));
    credential_claims(output).assert_is(&Identity::assigned(1));
}

/// Hands `replay` a runner's identity, and a way to run command lines there as a provider does.
fn on_a_runner(replay: impl FnOnce(&Identity, &dyn Fn(&str) -> Value)) {
    let cloud = Cloud::start();
    let mut runner = Machine::runner(&cloud);
    runner.sandbox.set("TZ", FAR_EAST);
    let exec = runner.sandbox.exec([]);
    replay(&runner.identity, &|line| {
        exec.cmd.run(["/bin/sh", "-c", line]).json()
    });
    exec.finish(0).success();
}

#[test]
fn the_az_calls_of_old_azure_native_are_answered() {
    on_a_runner(|identity, run| {
        for line in [
            "az version",
            "az version --output json",
            "az version -o=json",
        ] {
            let reply = run(line);
            let parts = reply["azure-cli"].as_str().unwrap().split('.');
            let version: Vec<u32> = parts.map(|part| part.parse().unwrap()).collect();
            assert!((vec![2, 37]..vec![3]).contains(&version), "{reply}");
        }

        let named = format!("az account show -o=json -s {SECOND_SUBSCRIPTION}");
        for (line, subscription) in [
            ("az account show -o=json", SUBSCRIPTION),
            (&named, SECOND_SUBSCRIPTION),
        ] {
            let account = run(line);
            assert_eq!(account["id"], subscription);
            assert_eq!(account["tenantId"], TENANT);
            assert_eq!(account["environmentName"], "AzureCloud");
            assert_eq!(account["user"]["type"], "user");
        }

        let resource = "https://management.azure.com/";
        let token = run(&format!(
            "az account get-access-token --resource {resource} --subscription {SUBSCRIPTION} -o=json"
        ));
        let claims = Claims::of(token["accessToken"].as_str().unwrap());
        assert_eq!(claims.assert_is(identity)["aud"], resource);
        assert_eq!(token["tokenType"], "Bearer");
        let local = token["expiresOn"].as_str().unwrap();
        let expiry: ZonedDateTime = format!("{local}[{FAR_EAST}]").parse().unwrap();
        assert_eq!(claims["exp"], expiry.timestamp().as_second());

        let user = run("az ad signed-in-user show -o=json");
        assert_eq!(user["id"], identity.object_id);
    });
}

#[test]
fn the_az_calls_of_new_azure_native_are_answered() {
    on_a_runner(|identity, run| {
        let account = run("az account show -o json");
        assert_eq!(account["id"], SUBSCRIPTION);
        assert_eq!(account["isDefault"], true);
        assert!(account["name"].is_string(), "{account}");
        // Any other name would make the provider call `az cloud show`.
        assert_eq!(account["environmentName"], "AzureCloud");

        let subscription = format!("--subscription \"{SECOND_SUBSCRIPTION}\"");
        let named = run(&format!("az account show -o json {subscription}"));
        assert_eq!(named["id"], SECOND_SUBSCRIPTION);

        for (resource, target) in [
            ("https://management.core.windows.net/", subscription),
            ("https://graph.microsoft.com/", format!("--tenant {TENANT}")),
        ] {
            let token = run(&format!(
                "az account get-access-token -o json --resource {resource} {target}"
            ));
            let claims = Claims::of(token["accessToken"].as_str().unwrap());
            assert_eq!(claims.assert_is(identity)["aud"], resource);
            assert_eq!(token["expires_on"], claims["exp"]);
        }
    });
}
