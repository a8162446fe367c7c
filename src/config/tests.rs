use std::fmt::Write;

use super::*;

fn load(variables: &[(&str, &str)]) -> Settings {
    Settings::load(&Flags::default(), &variables.iter().copied().collect()).unwrap()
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
fn the_documented_defaults_are_the_real_ones() {
    let spelled = [
        "listen",
        "source",
        "request_timeout",
        "probe_timeout",
        "platform",
        "callers",
        "log_format",
        "shutdown_delay",
    ];
    let values = SETTINGS
        .iter()
        .filter(|s| spelled.contains(&s.name))
        .map(|s| (s.name, s.default.to_owned()));
    let explicit = Settings::load(
        &Flags {
            config: None,
            values: values.collect(),
        },
        &Env::default(),
    )
    .unwrap();
    assert_eq!(format!("{explicit:?}"), format!("{:?}", load(&[])));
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
        assert_eq!(settings.arm.as_str(), format!("https://{arm}"));
        assert_eq!(
            settings.oidc_audience.as_str(),
            format!("api://AzureADTokenExchange{audience}")
        );
    }
}

#[test]
fn allow_resources_is_exact_but_for_arms_spellings() {
    let allowed = load(&[(
        "AZBROKER_ALLOW_RESOURCES",
        "https://management.azure.com/, https://vault.azure.net",
    )])
    .allowed;
    let allows = |text| allowed.resource(&Resource::parse(text).unwrap()).is_ok();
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
        (EXPORTED, &marks.join(",")),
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
    )
    .unwrap();
    assert_eq!(settings.audit_log, Some(folder.path().join("audit.jsonl")));
    assert_eq!(settings.client_id_aliases.len(), 1);
}

/// `UPDATE_DOCS=1 cargo test --lib reference` rewrites the table.
#[test]
fn the_settings_reference_is_generated_from_the_table() {
    const START: &str = "<!-- generated from src/config/table.rs -->\n";
    const END: &str = "<!-- end of generated text -->";
    let mut table = String::from("| Setting | Value | Default | Meaning |\n|---|---|---|---|\n");
    for setting in SETTINGS {
        let fallbacks: String = setting
            .fallbacks
            .iter()
            .map(|name| format!("`{name}`, else "))
            .collect();
        let Setting {
            name,
            value_name,
            default,
            help,
            ..
        } = setting;
        writeln!(
            table,
            "| `{name}` | {} | {fallbacks}{default} | {help} |",
            value_name.to_lowercase()
        )
        .unwrap();
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md");
    let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let (before, rest) = page.split_once(START).unwrap();
    let (current, after) = rest.split_once(END).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, format!("{before}{START}{table}{END}{after}")).unwrap();
    }
    assert_eq!(
        current, table,
        "run `UPDATE_DOCS=1 cargo test --lib reference`"
    );
}
