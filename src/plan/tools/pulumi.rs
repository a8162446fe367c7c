//! What a Pulumi stack's config can ask for that the run cannot give.

use super::{Draft, Tool};
use crate::config::Via;
use crate::model::{Code, Failure, Kind};
use crate::plan::Route;
use crate::state::printable;
use crate::vars;

pub(super) struct Pulumi;

impl Tool for Pulumi {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let facts = draft.facts;
        let (Some(stack), "pulumi") = (facts.program(), facts.tool()) else {
            return Ok(());
        };
        let tenants = Vec::from_iter(stack.tenants().iter().map(ToString::to_string));
        if !tenants.is_empty() {
            draft.set(vars::AZBROKER_TENANTS, tenants.join(","));
        }
        if let Some(place) = &stack.environment {
            draft.notice(format!(
                "{place} gives the stack an ESC environment, and a credential there outranks this run"
            ));
        }
        // A person answers for any client id. On the other routes, the provider's request names it.
        let is_checked = draft.route == Route::Cli && facts.settings.via == Via::Auto;
        let Some(account) = facts
            .account
            .filter(|account| is_checked && account.kind != Kind::Person)
        else {
            return Ok(());
        };
        let (principal, aliases) = (&account.principal, &facts.settings.client_id_aliases);
        for block in stack.served().filter(|block| {
            !block.use_msi.is(true) && block.may_name_another_client(principal, aliases)
        }) {
            let Some(client) = block.client.literal().map(printable) else {
                draft.notice(format!(
                    "{} hides its client id, and its provider runs as {principal} whatever that is",
                    block.place
                ));
                continue;
            };
            return Err(Failure::new(
                Code::WrongIdentity,
                format!(
                    "{} names the client id {client}, but its provider would run as {principal}",
                    block.place
                ),
                format!(
                    "remove it from the config, run as that identity, or add `--client-id-aliases {client}` to run it as this one"
                ),
            ));
        }
        Ok(())
    }
}
