//! Graph takes its tenant from the token alone, and a managed identity's request cannot name one. So
//! a tool that meant another of a person's tenants would work in the wrong one, with no error.

use super::Endpoint;
use super::request::Attempt;
use crate::config::Settings;
use crate::model::{Code, Failure, Kind, Resource};
use crate::os::blocking::inspect_system;
use crate::os::process::table::variables;
use crate::vars;

const GRAPH_APPLICATION: &str = "00000003-0000-0000-c000-000000000000";
/// These programs only read the token's claims. Terraform adds a version to a provider's name.
const READ_ONLY_CLAIMS: [&str; 3] = [
    "terraform-provider-azurerm",
    "pulumi-resource-azure",
    "pulumi-resource-azure-native",
];

pub(super) fn is_graph(resource: &Resource, settings: &Settings) -> bool {
    let asked = resource.as_str().trim_end_matches('/');
    [settings.graph_url.as_str(), GRAPH_APPLICATION]
        .iter()
        .any(|graph| graph.trim_end_matches('/').eq_ignore_ascii_case(asked))
}

impl Endpoint {
    /// Refuses a Graph token whose tenant would be a guess.
    pub(super) async fn require_chosen_tenant(&self, attempt: &Attempt<'_>) -> Result<(), Failure> {
        let broker = attempt.broker();
        if broker.settings().chooses_tenant() {
            return Ok(());
        }
        let account = broker.account(attempt.deadline).await?;
        if account.kind != Kind::Person || !account.has_other_tenants {
            return Ok(());
        }
        if let Some(caller) = self.audit.program(attempt.request).await {
            let name = caller.name.unwrap_or_default();
            let name = name.split(['_', '.']).next().unwrap_or_default();
            // A shell or an outer run may have chosen, which the caller's variables then say.
            let has_chosen = move || {
                matches!(
                    variables(caller.pid, [vars::AZBROKER_TENANT_CHOSEN]),
                    Some([Some(_)])
                )
            };
            if READ_ONLY_CLAIMS.contains(&name) || inspect_system(has_chosen).await? {
                return Ok(());
            }
        }
        Err(Failure::new(
            Code::WrongIdentity,
            format!(
                "a tool asked for a Graph token as a managed identity, which cannot name a tenant, and {} has several",
                account.user_name()
            ),
            "give azbroker the one that the tool means, with --tenant-id or --subscription-id; or stop the tool from using a managed identity",
        ))
    }
}
