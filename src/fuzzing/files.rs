//! The user's files: settings, `az`'s profile, certificates and programs.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::TempDir;

use super::{
    assert_clear_message, assert_ids_inert, assert_inert, assert_one_line, assert_selector_inert,
    first_line, now, settings_with,
};
use crate::azcli::Profile;
use crate::config::{Callers, Flags, Settings};
use crate::env::Env;
use crate::model::Secret;
use crate::source::{self, Certificate};
use crate::state::{Command, Program};
use crate::{policy, vars};

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

fn save(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

pub fn settings(data: &[u8]) {
    let flags = Flags {
        config: Some(save("config.toml", data)),
        values: data
            .starts_with(b"[profiles.")
            .then(|| ("profile", "p".into()))
            .into_iter()
            .collect(),
        ..Flags::default()
    };
    let settings = match Settings::load(
        &flags,
        &Env::from_iter([(vars::HOME, "/home/none")]),
        &source::names(),
    ) {
        Ok(settings) => settings,
        Err(mistakes) => {
            assert!(!mistakes.is_empty());
            return mistakes
                .iter()
                .for_each(|mistake| assert_one_line(&mistake.to_string()));
        }
    };
    for timeout in [settings.request_timeout, settings.probe_timeout] {
        assert!(!timeout.is_zero() && timeout <= Duration::from_secs(3600));
    }
    let is_local = settings.listen.ip().to_canonical().is_loopback();
    assert!(settings.key_file.is_some() || (is_local && settings.callers != Callers::Key));
    assert_eq!(settings.authority.scheme(), "https");
    for url in [&settings.authority, &settings.imds()] {
        assert!(url.path() == "/" && url.username().is_empty() && url.query().is_none());
    }
    for resource in [&settings.arm_url, &settings.graph_url] {
        assert!(
            resource
                .as_str()
                .to_ascii_lowercase()
                .starts_with("https://"),
            "{resource}"
        );
        assert_inert(resource.as_str());
    }
    let ids = [
        &settings.tenant_id,
        &settings.subscription_guid(),
        &settings.client_id,
    ];
    assert_ids_inert(ids.into_iter().flatten().chain(&settings.expect_principal));
    assert!(policy::allow_resource(&settings, &settings.first_resource()).is_ok());
    assert!(
        settings
            .allow_hosts
            .iter()
            .all(|host| !host.is_empty() && !host.contains('*'))
    );
}

/// `az`'s config file on the first line, with `|` for its line ends, then the profile.
pub fn az_profile(data: &[u8]) {
    static CHOICES: LazyLock<[Settings; 3]> = LazyLock::new(|| {
        [
            ("source", "auto"),
            ("tenant_id", "t2"),
            ("subscription_id", "s2"),
        ]
        .map(|(name, value)| settings_with(name, value))
    });
    let (config, profile) = first_line(data);
    save(
        "config",
        String::from_utf8_lossy(config)
            .replace('|', "\n")
            .as_bytes(),
    );
    save("azureProfile.json", profile);
    let profile = match Profile::read(FOLDER.path(), None) {
        Ok(profile) => profile,
        Err(failure) => return assert_clear_message(&failure),
    };
    for entry in &profile.accounts {
        assert_ids_inert([&entry.id, &entry.tenant_id]);
        assert_ids_inert(&entry.user.service_principal());
        entry
            .subscription()
            .inspect(|subscription| assert_one_line(&subscription.name));
        match entry.user.selector() {
            Ok(selector) => assert_selector_inert(selector.as_ref()),
            Err(failure) => assert_clear_message(&failure),
        }
    }
    for settings in &*CHOICES {
        match profile.sign_in(settings) {
            Ok(Some(sign_in)) => {
                let mut own = profile
                    .accounts
                    .iter()
                    .filter(|entry| entry.user == sign_in.user);
                assert!(own.any(|entry| {
                    (sign_in.subscription.as_ref()).is_none_or(|found| {
                        entry.id == found.id && entry.tenant_id == sign_in.tenant
                    })
                }));
            }
            Ok(None) => assert!(profile.accounts.is_empty()),
            Err(failure) => assert_clear_message(&failure),
        }
    }
}

pub fn certificates(data: &[u8]) {
    const FIXTURES_PASSWORD: &str = "pfx-password";
    match Certificate::parse(data.into(), Some(&Secret::new(FIXTURES_PASSWORD)), now()) {
        Ok(certificate) => match certificate.assertion("app", "https://entra.example", true, now())
        {
            Ok(assertion) => {
                assert_eq!(assertion.expose().split('.').count(), 3);
                assert_inert(assertion.expose());
            }
            Err(failure) => assert_clear_message(&failure),
        },
        Err(failure) => {
            assert_clear_message(&failure);
            let message = failure.message();
            assert!(
                !message.contains(FIXTURES_PASSWORD) && !message.contains("MII"),
                "{message}"
            );
        }
    }
}

/// What `exec` reads of a program. The first byte picks the kind of file, and the command that reads it.
pub fn program(data: &[u8]) {
    const FILES: [(&str, &str); 8] = [
        ("main.tf", "terraform plan"),
        ("main.tf.json", "tofu plan"),
        ("terragrunt.hcl", "terragrunt plan"),
        ("Pulumi.dev.yaml", "pulumi up"),
        ("image.pkr.hcl", "packer build ."),
        ("saved", "terraform apply saved"),
        (
            "backend.conf",
            "terraform init -backend-config=backend.conf",
        ),
        ("terraform.tfvars", "terraform plan"),
    ];
    const BESIDE: &[u8] =
        b"terraform {\nbackend azurerm {}\n}\nprovider azurerm { tenant_id = var.t }\n";
    let Some((kind, content)) = data.split_first() else {
        return;
    };
    let (name, line) = FILES[usize::from(*kind) % FILES.len()];
    let files = [
        save(name, content),
        save("beside.tf", BESIDE),
        save("Pulumi.yaml", b"name: p\nruntime: python\n"),
    ];
    let command = Command::running(&Vec::from_iter(line.split(' ')), FOLDER.path().into());
    let program = Program::of(&command, &Env::default());
    assert_ids_inert(&program.tenants());
    for block in &program.blocks {
        assert_one_line(&block.place.to_string());
    }
    files
        .iter()
        .for_each(|path| std::fs::remove_file(path).unwrap());
}
