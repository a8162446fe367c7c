//! Databricks takes `ARM_USE_MSI` as an order to ask the fixed metadata address, and any `ARM_*` id as
//! a second way to sign in. On `cli` it sees neither.

use super::{Draft, Objection, Tool};
use crate::env::Env;
use crate::model::Failure;
use crate::plan::Route;
use crate::state::Program;
use crate::vars;

pub(super) struct Databricks;

impl Tool for Databricks {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let own = draft.own;
        if draft.route != Route::Cli
            && own.text(vars::DATABRICKS_TOKEN).is_some()
            && !own.has(vars::DATABRICKS_AUTH_TYPE)
        {
            draft.set(vars::DATABRICKS_AUTH_TYPE, "pat");
        }
        if draft.route == Route::Endpoint && variable_that_needs_azure(own).is_some() {
            draft.notice("Databricks cannot use the endpoint, and will fail or ask this machine's metadata address; use `--via cli`");
        }
        Ok(())
    }

    fn objection_to_endpoint(&self, program: &Program, own: &Env) -> Option<Objection> {
        let what = match program.providers.get("databricks") {
            Some(place) => format!("{place} uses Databricks"),
            None => format!("{} sets Databricks up", variable_that_needs_azure(own)?),
        };
        Some(Objection::new(
            what,
            "give Databricks a root module or a run of its own",
        ))
    }
}

fn variable_that_needs_azure(own: &Env) -> Option<&'static str> {
    if own
        .first([vars::DATABRICKS_TOKEN, vars::DATABRICKS_AUTH_TYPE])
        .is_some()
    {
        return None;
    }
    own.first([vars::DATABRICKS_HOST, vars::DATABRICKS_AZURE_RESOURCE_ID])
}
