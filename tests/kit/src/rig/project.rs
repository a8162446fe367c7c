//! Terraform programs, each in a folder of its own so that several machines can share one.

use std::path::Path;

use super::{Blob, EXISTING_GROUP, Words, words};

#[derive(Clone, Copy)]
pub enum Engine {
    Terraform,
    OpenTofu,
}

pub struct Project {
    folder: tempfile::TempDir,
}

impl Project {
    /// The resource group that [`Self::manage_a_group`] declares.
    pub const GROUP: &str = "managed";

    pub fn empty() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
        }
    }

    /// An empty project in a folder inside this one.
    pub fn subfolder(&self) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("unit")
            .tempdir_in(self.path());
        Self {
            folder: folder.unwrap(),
        }
    }

    /// Reads a resource group through an azurerm provider with these extra settings.
    pub fn reading_a_group(settings: &str) -> Self {
        let project = Self::empty();
        project.read_a_group("main", settings);
        project
    }

    /// Adds an azurerm provider under `alias`, and reads a resource group through it.
    pub fn read_a_group(&self, alias: &str, settings: &str) {
        let program = format!(
            r#"{}
data "azurerm_resource_group" "{alias}" {{
  provider = azurerm.{alias}
  name     = "{EXISTING_GROUP}"
}}

output "{alias}" {{
  value = data.azurerm_resource_group.{alias}.id
}}
"#,
            azurerm(&format!("alias = {alias:?}\n{settings}"))
        );
        self.write(&format!("{alias}.tf"), &program);
    }

    /// Declares one resource group, with no sign-in settings.
    pub fn manage_a_group(&self) {
        let program = format!(
            r#"{}
resource "azurerm_resource_group" "main" {{
  name     = "{}"
  location = "westeurope"
}}
"#,
            azurerm(""),
            Self::GROUP
        );
        self.write("group.tf", &program);
    }

    /// Reads the tenant's domains from Graph, through azuread.
    pub fn read_domains(&self) {
        let program = r#"data "azuread_domains" "all" {}

output "domain" {
  value = data.azuread_domains.all.domains[0].domain_name
}
"#;
        self.write("domains.tf", program);
    }

    /// Keeps the state in the mock's blob. Run `init` before any provider is added.
    pub fn use_blob_backend(&self) {
        let (account, container, key) = (Blob::ACCOUNT, Blob::CONTAINER, Blob::KEY);
        let program = format!(
            r#"terraform {{
  backend "azurerm" {{
    storage_account_name = "{account}"
    container_name       = "{container}"
    key                  = "{key}"
    use_azuread_auth     = true
  }}
}}

output "greeting" {{
  value = "hello"
}}
"#
        );
        self.write("backend.tf", &program);
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn terraform<const N: usize>(&self, args: [&str; N]) -> Words {
        self.command(Engine::Terraform, args)
    }

    pub fn command<const N: usize>(&self, engine: Engine, args: [&str; N]) -> Words {
        let program = super::tools::installed(match engine {
            Engine::Terraform => "conda/bin/terraform",
            Engine::OpenTofu => "conda/bin/tofu",
        });
        let folder = format!("-chdir={}", self.path().display());
        words([program.as_str(), &folder].into_iter().chain(args))
    }

    /// Runs a Terraform subcommand through Terragrunt. It skips `init`, which would ask the registry.
    pub fn terragrunt(&self, subcommand: &str) -> Words {
        self.terragrunt_run(&["--", subcommand])
    }

    /// Does the same in every unit below this folder.
    pub fn terragrunt_all(&self, args: &[&str]) -> Words {
        self.terragrunt_run(&[&["--all", "--non-interactive", "--"], args].concat())
    }

    fn terragrunt_run(&self, args: &[&str]) -> Words {
        let program = super::tools::installed("conda/bin/terragrunt");
        let folder = self.path().to_str().unwrap();
        let flags = ["--tf-path=terraform", "--no-auto-init", "--working-dir"];
        let start = [&program, "run"].into_iter().chain(flags);
        words(start.chain([folder]).chain(args.iter().copied()))
    }

    pub fn write(&self, name: &str, program: &str) {
        std::fs::write(self.path().join(name), program).unwrap();
    }
}

fn azurerm(settings: &str) -> String {
    format!(
        r#"provider "azurerm" {{
  features {{}}
  resource_provider_registrations = "none"
  {settings}
}}
"#
    )
}
