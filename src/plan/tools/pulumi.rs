//! What a Pulumi stack's config can ask for that the run cannot give.

use super::{Draft, Tool};
use crate::model::{Code, Failure, Kind};
use crate::plan::Route;
use crate::plan::question::is_own_client;
use crate::state::{SignIn, printable};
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
        let Some(account) = facts
            .account
            .filter(|account| account.kind != Kind::Person && draft.route == Route::Cli)
        else {
            return Ok(());
        };
        let is_other = |block: &&SignIn| {
            !block.use_msi.is(true)
                && !is_own_client(&block.client, account, &facts.settings.client_id_aliases)
        };
        let mut others = stack.served().filter(is_other);
        match others.find_map(|block| Some((&block.place, printable(block.client.literal()?)))) {
            Some((place, client)) => Err(Failure::new(
                Code::WrongIdentity,
                format!(
                    "{place} names the client id {client}, but its provider would run as {}",
                    account.principal
                ),
                format!(
                    "remove it from the config, run as that identity, or add `--client-id-aliases {client}` to run it as this one"
                ),
            )),
            None => Ok(()),
        }
    }
}
