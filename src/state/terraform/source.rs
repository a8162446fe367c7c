//! Judges the files that people write: sources, Terragrunt's, and variable and backend files.

use super::Module;
use super::blocks::{self, Block};
use crate::state::error::Unreadable;
use crate::state::finding::{Findings, UnreadPart};
use crate::state::keys::{self, Provider};
use crate::state::rules::Violation;
use crate::state::rules::walk::{self, Spot};
use crate::state::syntax::Name;
use crate::state::terms::{Fault, FileKind, Location, Meaning};
use crate::state::tree::{Entry, Node};

/// Many tools use the ending `.hcl`. Terragrunt's files have a name of its own, or one of these keys at their top level.
const TERRAGRUNT_KEYS: &[&str] = &[
    "dependencies",
    "dependency",
    "errors",
    "feature",
    "generate",
    "include",
    "inputs",
    "locals",
    "provider",
    "remote_state",
    "stack",
    "terraform",
    "unit",
];
/// Other backends have these arguments of azurerm's too.
const SHARED_ARGUMENTS: &[&str] = &[
    "access_key",
    "client_certificate",
    "endpoint",
    "environment",
    "key",
];
/// The blocks that pass values on to other code.
const CALLS: &[&str] = &["module", "unit", "stack"];

pub(crate) fn read(file: Node, module: &Module, findings: &mut Findings) -> Result<(), Unreadable> {
    let name = Name::of(&findings.path);
    let is_terragrunt_file =
        || name.is_terragrunt_file() || TERRAGRUNT_KEYS.iter().any(|key| file.get(key).is_some());
    let is_backend_setting = |key| {
        key == "storage_account_name"
            || Provider::Variables {
                are_for_azure: true,
            }
            .fault_of(key)
            .is_some()
    };
    let has_backend_setting = file.entries().any(|entry| is_backend_setting(entry.key));
    let mut reader = Reader {
        module,
        findings,
        generated_by: None,
    };
    match reader.findings.format {
        FileKind::TerraformPlan => reader.source(file),
        FileKind::TerraformSource if !(name.is_example && has_backend_setting) => {
            reader.source(file)
        }
        FileKind::TerraformVariables => reader.variable_file("variables", &name.base, file),
        FileKind::TerragruntConfig if is_terragrunt_file() => reader.source(file),
        // `-backend-config` takes a file of any name.
        FileKind::TerragruntConfig if !has_backend_setting => {
            return Err(Unreadable::Unknown);
        }
        // A script copies such a whole block into the module.
        _ if file.get("terraform/backend").is_some() => reader.source(file),
        _ => {
            reader.findings.format = FileKind::TerraformBackendConfig;
            reader.variable_file("backend config", &name.base, file);
        }
    }
    findings.merge_repeats();
    Ok(())
}

struct Reader<'a> {
    module: &'a Module,
    findings: &'a mut Findings,
    /// The name of the `generate` block that is being read.
    generated_by: Option<&'a str>,
}

impl Reader<'_> {
    fn source(&mut self, file: Node) {
        blocks::blocks(file, self.module).for_each(|block| self.block(&block));
        file.all("inputs")
            .for_each(|inputs| self.assignments("inputs", inputs));
        for variable in file.entries_at("variable") {
            for default in variable
                .value
                .entries()
                .filter(|entry| entry.key == "default")
            {
                self.default_of(Entry {
                    key: variable.key,
                    ..default
                });
            }
        }
        for local in file.entries_at("locals") {
            self.used_value("locals", "local", local);
        }
        file.all("locals")
            .for_each(|locals| self.secrets_in("locals", locals));
        // A test file sets variables in these.
        for variables in file.all("variables").chain(file.all("run/*/variables")) {
            self.secrets_in("variables", variables);
            variables
                .entries()
                .for_each(|entry| self.used_value("variables", "var", entry));
        }
        for kind in CALLS {
            for call in file.entries_at(kind) {
                self.secrets_in(
                    &format!("{kind} {}", call.key),
                    call.value.get("values").unwrap_or(call.value),
                );
            }
        }
        for call in file.entries_at("module") {
            if let Some(called) = self.module.called.get(call.key) {
                let place = format!("module {}", call.key);
                for argument in call.value.entries() {
                    called
                        .wanted
                        .credentials_in("var", argument, &mut |spot| self.secret(&place, &spot));
                }
            }
        }
        if self.generated_by.is_none() {
            self.generated(file);
        }
    }

    fn generated(&mut self, file: Node) {
        for generated in blocks::generated(file) {
            let mut inner = Reader {
                module: self.module,
                findings: self.findings,
                generated_by: Some(generated.name),
            };
            let mut has_gap = false;
            let outcome = generated.open(|file| {
                has_gap = blocks::has_gap(file, inner.module);
                if generated.is_variables {
                    inner.variable_file("variables", generated.path, file)
                } else {
                    inner.source(file)
                }
            });
            if let Some(why) = outcome.err().or(has_gap.then_some(Unreadable::Computed)) {
                self.findings.unread.push(UnreadPart {
                    name: format!("generate {}", generated.name),
                    line: Some(generated.line),
                    why,
                });
            }
        }
    }

    fn block(&mut self, block: &Block) {
        walk::settings(block.provider, block.body, &mut |spot| {
            let Some(mut violation) = spot.violation() else {
                return;
            };
            if violation.fault == Fault::ComputedCredential
                && spot.references().any(|name| self.module.is_ephemeral(name))
            {
                violation.fault = Fault::EphemeralCredential;
            }
            self.push(
                &block.name,
                Location::TerraformBlock,
                block.meaning.min(spot.meaning),
                violation,
            );
        });
    }

    /// Reads a file for `-var-file` or `-backend-config`. Its name and its keys together tell which.
    fn variable_file(&mut self, place: &str, name: &str, body: Node) {
        self.assignments(place, body);
        let has_account = body.get("storage_account_name").is_some();
        let fits_backend = body
            .entries()
            .all(|entry| keys::is_backend_argument(entry.key));
        let has_azures_own = body.entries().any(|entry| {
            keys::is_backend_argument(entry.key) && !SHARED_ARGUMENTS.contains(&entry.key)
        });
        let is_backend_config = if name.contains(".tfvars") {
            name.contains("backend") && fits_backend
        } else {
            has_account || fits_backend || (name.contains("backend") && has_azures_own)
        };
        if is_backend_config {
            walk::settings(Provider::TerraformBackend, body, &mut |spot| {
                if let Some(violation) = spot.violation() {
                    self.push(place, Location::Variable, spot.meaning, violation);
                }
            });
        }
    }

    /// Reads `name = value` pairs that are given to Terraform.
    fn assignments(&mut self, place: &str, body: Node) {
        walk::settings(self.variables(), body, &mut |spot| {
            if let Some(violation) = spot
                .violation()
                .filter(|violation| violation.fault != Fault::Blank)
            {
                self.push(place, Location::Variable, Meaning::Guessed, violation);
            }
        });
        body.entries()
            .for_each(|entry| self.used_value(place, "var", entry));
    }

    /// A variable may be a credential by its name or by its use.
    fn default_of(&mut self, variable: Entry) {
        let place = "variable default";
        walk::setting(self.variables(), variable, &mut |spot| {
            self.secret(place, &spot)
        });
        self.used_value(place, "var", variable);
    }

    /// Here a name says little about its use, so only a credential in clear text is worth a finding.
    fn secrets_in(&mut self, place: &str, body: Node) {
        walk::settings(self.variables(), body, &mut |spot| {
            self.secret(place, &spot)
        });
    }

    /// Reports the parts of a value that the module uses as a credential.
    fn used_value(&mut self, place: &str, scope: &str, definition: Entry) {
        self.module
            .wanted
            .credentials_in(scope, definition, &mut |spot| self.secret(place, &spot));
    }

    fn secret(&mut self, place: &str, spot: &Spot) {
        if let Some(secret) = spot.violation().filter(Violation::is_clear_credential) {
            self.push(place, Location::Variable, Meaning::Guessed, secret);
        }
    }

    fn variables(&self) -> Provider {
        Provider::Variables {
            are_for_azure: !self.module.is_for_another_cloud,
        }
    }

    fn push(&mut self, place: &str, location: Location, meaning: Meaning, violation: Violation) {
        match self.generated_by {
            Some(name) => self.findings.push(
                &format!("{place} of generate {name}"),
                location,
                meaning,
                violation,
            ),
            None => self.findings.push(place, location, meaning, violation),
        }
    }
}
