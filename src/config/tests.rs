use std::time::Duration;

use super::*;
use crate::env::export_mark;
use crate::{policy, source, vars};

fn load(variables: &[(&str, &str)]) -> Settings {
    Settings::load(&Flags::default(), &variables.iter().copied().collect(), &[]).unwrap()
}

#[test]
fn defaults_are_the_contract() {
    let settings = load(&[]);
    assert_eq!(
        format!("{}{TOKEN_PATH}", base_url(settings.listen)),
        STANDARD_TOKEN_URL
    );
    assert_eq!(settings.imds().as_str(), "http://169.254.169.254/");
    assert_eq!(
        settings.authority.as_str(),
        "https://login.microsoftonline.com/"
    );
    assert_eq!(settings.request_timeout, Duration::from_secs(15));
    assert_eq!(settings.probe_timeout, Duration::from_millis(500));
    assert_eq!(settings.callers, Callers::SameUser);
}

#[test]
fn each_cloud_has_its_own_addresses() {
    for (variable, value, authority, arm, audience) in [
        (
            "ARM_ENVIRONMENT",
            "usgovernment",
            "login.microsoftonline.us",
            "management.usgovcloudapi.net",
            "USGov",
        ),
        (
            "AZBROKER_CLOUD",
            "AzureChinaCloud",
            "login.chinacloudapi.cn",
            "management.chinacloudapi.cn",
            "China",
        ),
        (
            "AZURE_AUTHORITY_HOST",
            "https://login.microsoftonline.us/",
            "login.microsoftonline.us",
            "management.usgovcloudapi.net",
            "USGov",
        ),
    ] {
        let settings = load(&[(variable, value)]);
        assert_eq!(settings.authority.host_str(), Some(authority));
        assert_eq!(settings.arm_url.as_str(), format!("https://{arm}"));
        assert_eq!(
            settings.oidc_audience.as_str(),
            format!("api://AzureADTokenExchange{audience}")
        );
    }
}

#[test]
fn allow_resources_is_exact_but_for_arms_spellings() {
    let settings = load(&[(
        "AZBROKER_ALLOW_RESOURCES",
        "https://management.azure.com/, https://vault.azure.net",
    )]);
    let allows = |text| policy::allow_resource(&settings, &Resource::parse(text).unwrap()).is_ok();
    assert!(
        allows("https://management.core.windows.net/") && allows("https://management.azure.com")
    );
    assert!(!allows("https://vault.azure.net/") && !allows("https://vault.azure.net.example"));
}

#[test]
fn a_wildcard_is_no_host_however_it_is_spelled() {
    for text in ["*", "*.example", "%2a"] {
        assert!(parse::host(text).is_err(), "{text}");
    }
}

#[test]
fn an_export_that_the_user_changed_is_theirs_again() {
    let marks = [
        export_mark("ARM_TENANT_ID", "a".as_ref()),
        export_mark("ARM_SUBSCRIPTION_ID", "b".as_ref()),
    ];
    let env: Env = [
        ("ARM_TENANT_ID", "a"),
        ("ARM_SUBSCRIPTION_ID", "c"),
        (vars::AZBROKER_EXPORTED, &marks.join(",")),
    ]
    .into_iter()
    .collect();
    let own = env.users_own();
    assert_eq!(
        (own.text("ARM_TENANT_ID"), own.text("ARM_SUBSCRIPTION_ID")),
        (None, Some("c".into()))
    );
}

#[test]
fn the_example_file_loads_with_every_line_switched_on() {
    let example = include_str!("../../config/config.toml");
    let switch_on = |line: &'static str| {
        line.strip_prefix("# ")
            .filter(|rest| rest.contains(" = "))
            .unwrap_or(line)
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.toml");
    std::fs::write(
        &path,
        example
            .lines()
            .map(switch_on)
            .collect::<Vec<_>>()
            .join("\n"),
    )
    .unwrap();
    let settings = Settings::load(
        &Flags {
            config: Some(path),
            ..Flags::default()
        },
        &Env::default(),
        &source::names(),
    )
    .unwrap();
    assert_eq!(settings.audit_log, Some(folder.path().join("audit.jsonl")));
    assert_eq!(settings.client_id_aliases.len(), 1);
}

#[test]
fn the_settings_reference_is_generated_from_the_declarations() {
    let mut table = String::from("| Setting | Default | Meaning |\n|---|---|---|\n");
    for setting in SETTINGS {
        let fallbacks = setting.fallbacks.iter();
        let fallbacks: String = fallbacks.map(|name| format!("`{name}`, else ")).collect();
        table += &format!(
            "| `{}` | {fallbacks}{} | {} |\n",
            setting.name,
            setting.default,
            setting.help(&source::names())
        );
    }
    crate::generated_docs::check("settings.md", "src/config/settings.rs", &table);
}
