//! National and custom clouds. Every address stays a mock's: the clouds' own are checked as values,
//! in the unit tests of the settings.

use kit::*;

#[test]
fn the_assertions_audience_follows_the_cloud_unless_it_is_given() {
    let (cloud, own) = ("ARM_ENVIRONMENT", "api://own");
    let china = (cloud, "china");
    for (variables, audience) in [
        (&[(cloud, "public")][..], "api://AzureADTokenExchange"),
        (
            &[(cloud, "usgovernment")],
            "api://AzureADTokenExchangeUSGov",
        ),
        (&[china], "api://AzureADTokenExchangeChina"),
        (
            &[china, ("AZBROKER_CLOUD", "AzureUSGovernment")],
            "api://AzureADTokenExchangeUSGov",
        ),
        (&[china, ("ARM_OIDC_AUDIENCE", own)], own),
        (&[china, ("AZBROKER_OIDC_AUDIENCE", own)], own),
    ] {
        let ((mut sandbox, entra), issuer) = (application(), Issuer::github());
        entra.change_app(|app| app.federation_audience = audience.into());
        for (name, value) in variables {
            sandbox.set(name, value);
        }
        get_token(sandbox.attach(&issuer)).success();
        assert_eq!(issuer.requests()[0].query("audience"), Some(audience));
    }
}

#[test]
fn tools_are_told_the_cloud_and_its_own_arm_spellings_count_as_one() {
    for (cloud, az_name, domain) in [
        ("usgovernment", "AzureUSGovernment", "usgovcloudapi.net"),
        ("china", "AzureChinaCloud", "chinacloudapi.cn"),
    ] {
        let (mut sandbox, _entra, _arm) = runner_with_arm();
        let allowed = format!("https://management.{domain}");
        sandbox.set("AZBROKER_ALLOW_RESOURCES", allowed);
        let exec = sandbox.exec(["--cloud", cloud]);
        assert_eq!(exec.cmd.var("ARM_ENVIRONMENT"), Some(cloud));
        let account = az(&exec, "account show").json();
        assert_eq!(account["environmentName"], az_name);

        let classic = format!("https://management.core.{domain}/");
        assert_eq!(exec.ask(&classic).claims()["aud"], classic);
        let public = "https://management.core.windows.net/";
        exec.ask(public).refusal("not_allowed");
    }
}

#[test]
fn a_custom_cloud_has_its_own_authority_and_arm_resource() {
    let (sandbox, entra, arm) = runner_with_arm();
    assert_eq!(sandbox.run(["token"]).claims()["aud"], arm.url());
    let path = format!("/{TENANT}/oauth2/v2.0/token");
    assert_eq!(entra.requests()[0].path, path);
}

#[test]
fn an_unknown_cloud_or_a_plain_http_authority_is_refused_before_any_source() {
    let plain = Server::http(|_| Reply::new(200, ""));
    for (name, value, words) in [
        ("ARM_ENVIRONMENT", "germany".into(), "usgovernment"),
        ("AZBROKER_AUTHORITY", plain.url(), "https"),
    ] {
        let (mut sandbox, entra, _arm) = runner_with_arm();
        let az = sandbox.signed_in_az();
        let output = get_token(sandbox.set(name, value));
        output.exits(2).says(&[name, words]);
        assert_eq!((entra.count(), plain.count(), az.count()), (0, 0, 0));
    }
}

#[test]
fn an_az_in_another_cloud_is_broken() {
    let (mut sandbox, az) = laptop_in_two_tenants();
    sandbox.set("ARM_ENVIRONMENT", "china");
    no_token(&sandbox, &["china", "az cloud set"]);
    assert_eq!(az.count(), 0);
}
