//! Every kind of identity, with every way to start Terraform and to name a tenant or a client.

use std::collections::{BTreeMap, BTreeSet};

use super::{behind_a_shell, oidc_job};
use kit::rig::*;
use kit::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Named {
    Absent,
    Literal,
    Variable,
}

/// What a provider's block says. A tenant that it names is the other one, and so is a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Block {
    tenant: Named,
    client: Named,
}

#[derive(Clone, Copy, Debug)]
enum Start {
    Directly,
    BehindShell,
    UnderTerragrunt,
}

/// Who called ARM and Graph, and what the plan printed.
type Seen = (BTreeSet<String>, Vec<String>);

struct Trial<'a> {
    cloud: &'a Cloud,
    machine: Machine,
    provider: &'static str,
    other_client: String,
    /// With no broker, providers need these to find the managed identity.
    pins: Vec<String>,
    alone: BTreeMap<Block, Result<Seen, String>>,
}

impl Trial<'_> {
    fn project(&self, block: Block) -> Project {
        let setting = |key: &str, named, value: &str| match named {
            Named::Absent => String::new(),
            Named::Literal => format!("{key} = {value:?}\n"),
            Named::Variable => format!("{key} = var.{key}\n"),
        };
        let mut settings = setting("tenant_id", block.tenant, OTHER_TENANT)
            + &setting("client_id", block.client, &self.other_client);
        let (project, provider) = (Project::empty(), self.provider);
        if provider == "azuread" {
            project.write(
                "provider.tf",
                &format!("provider \"azuread\" {{\nalias = \"main\"\n{settings}}}\n"),
            );
            project.write("domains.tf", "data \"azuread_domains\" \"all\" { provider = azuread.main }\noutput \"domain\" { value = data.azuread_domains.all.domains[0].domain_name }\n");
        } else {
            settings += &setting("subscription_id", block.tenant, OTHER_TENANT_SUBSCRIPTION);
            project.read_a_group("main", &settings);
        }
        let me = format!("data.{provider}_client_config.me");
        project.write("me.tf", &format!("data \"{provider}_client_config\" \"me\" {{ provider = {provider}.main }}\noutput \"me\" {{ value = {me}.object_id }}\n"));
        let values = [
            ("tenant_id", OTHER_TENANT),
            ("client_id", &self.other_client),
            ("subscription_id", OTHER_TENANT_SUBSCRIPTION),
        ];
        project.write(
            "variables.tf",
            &values
                .map(|(name, _)| format!("variable {name:?} {{}}\n"))
                .concat(),
        );
        project.write(
            "terraform.tfvars",
            &values
                .map(|(name, value)| format!("{name} = {value:?}\n"))
                .concat(),
        );
        project.write("terragrunt.hcl", "");
        project
    }

    /// An error is given as one line, without the frame that Terraform draws round it.
    fn outcome(&self, output: Output) -> Result<Seen, String> {
        let calls = [
            self.cloud.arm.take_requests(),
            self.cloud.graph.take_requests(),
        ]
        .concat();
        if output.code != Some(0) {
            let words = output.stderr.split_whitespace();
            let is_frame = |word: &&str| {
                ["│", "STDERR", "terraform:"].contains(word)
                    || word.matches(':').count() == 2 && word.len() == 12
            };
            return Err(Vec::from_iter(words.filter(|word| !is_frame(word))).join(" "));
        }
        // The broker itself lists the subscriptions, with a path that ends there.
        let of_provider = calls
            .iter()
            .filter(|call| !call.path.ends_with("subscriptions"));
        let callers = of_provider.filter_map(|call| {
            Some(format!(
                "{} {} {}",
                call.claims()?["oid"],
                call.claims()?["tid"],
                call.path
            ))
        });
        let outputs = output
            .stdout
            .lines()
            .filter_map(|line| Some(line.split_once("+ ")?.1.to_owned()));
        Ok((callers.collect(), outputs.collect()))
    }

    fn alone(&mut self, block: Block) -> Result<Seen, String> {
        if !self.alone.contains_key(&block) {
            let project = self.project(block);
            let command = [
                words(["/usr/bin/env"]),
                self.pins.clone(),
                project.terraform(["plan"]),
            ];
            let outcome = self.outcome(self.machine.run_without_broker(command.concat()));
            self.alone.insert(block, outcome);
        }
        self.alone[&block].clone()
    }

    fn under_broker(&self, block: Block, start: Start, flags: &[&str]) -> Result<Seen, String> {
        let project = self.project(block);
        let command = match start {
            Start::Directly => project.terraform(["plan"]),
            Start::BehindShell => behind_a_shell(project.terraform(["plan"])),
            Start::UnderTerragrunt => project.terragrunt("plan"),
        };
        self.outcome(self.machine.exec(flags, command))
    }

    /// Follows each error's fix until the plan succeeds. It must then be the plan with no broker.
    fn check(&mut self, first: Block, start: Start) {
        let (mut block, mut flags, mut errors) = (first, &[][..], Vec::new());
        let seen = loop {
            let error = match self.under_broker(block, start, flags) {
                Ok(seen) => break seen,
                Err(error) => error,
            };
            let before = (block, flags);
            if error.contains("start this with `azbroker exec --via endpoint`") {
                flags = &["--via", "endpoint"];
            } else if error.contains("remove client_id from that block")
                || error.contains("remove that id from the program")
            {
                block.client = Named::Absent;
            } else if error.contains("remove that tenant from the program") {
                block.tenant = Named::Absent;
            } else if self.alone(block).is_err() {
                return;
            }
            assert_ne!(
                (block, flags),
                before,
                "{first:?} {start:?} has no fix that works: {errors:#?} {error}"
            );
            errors.push(error);
        };
        assert!(!seen.0.is_empty() && !seen.1.is_empty(), "{seen:?}");
        assert_eq!(
            Ok(seen),
            self.alone(block),
            "{first:?} {start:?} after {errors:#?}"
        );
        println!(
            "{first:?} {start:?}: the same as alone, after {} fixes",
            errors.len()
        );
    }
}

fn check_every_cell(cloud: &Cloud, machine: Machine, provider: &'static str) {
    let mut application = Application::new(Identity::other_app());
    application.tenants.push(OTHER_TENANT.into());
    cloud.entra.register(application);
    let (mut other_client, mut pins) = (Identity::other_app().client_id, Vec::new());
    if machine.identity == Identity::system() {
        other_client = Identity::assigned(2).client_id;
        pins = vec![
            "ARM_USE_MSI=true".into(),
            format!(
                "ARM_MSI_ENDPOINT={}{TOKEN_PATH}",
                machine.identity_host.url()
            ),
        ];
    }
    let mut trial = Trial {
        cloud,
        machine,
        provider,
        other_client,
        pins,
        alone: BTreeMap::new(),
    };
    let ways = [Named::Absent, Named::Literal, Named::Variable];
    for start in [Start::Directly, Start::BehindShell, Start::UnderTerragrunt] {
        for (tenant, client) in ways
            .into_iter()
            .flat_map(|tenant| ways.map(|client| (tenant, client)))
        {
            trial.check(Block { tenant, client }, start);
        }
    }
}

macro_rules! for_provider {
    ($provider:ident) => {
        mod $provider {
            use super::*;

            #[test]
            fn as_a_person() {
                let cloud = Cloud::start();
                check_every_cell(&cloud, Machine::laptop(&cloud), stringify!($provider));
            }

            #[test]
            fn as_an_application_with_a_secret() {
                let cloud = Cloud::start();
                check_every_cell(&cloud, Machine::pipeline(&cloud), stringify!($provider));
            }

            #[test]
            fn as_an_application_with_oidc() {
                let (cloud, issuer) = (Cloud::start(), Issuer::github());
                check_every_cell(&cloud, oidc_job(&cloud, &issuer), stringify!($provider));
            }

            #[test]
            fn as_a_managed_identity() {
                let (cloud, host) = (
                    Cloud::start(),
                    ManagedIdentity::imds([Identity::system(), Identity::assigned(2)]),
                );
                check_every_cell(
                    &cloud,
                    Machine::hosted(&cloud, Identity::system(), host),
                    stringify!($provider),
                );
            }
        }
    };
}

for_provider!(azurerm);
for_provider!(azuread);
