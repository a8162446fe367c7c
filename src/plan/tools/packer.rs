//! Packer reads none of our variables. With no sign-in settings it asks the fixed metadata address.

use super::{Draft, Tool};
use crate::model::{Code, Failure};
use crate::state::Given;

pub(super) struct Packer;

impl Tool for Packer {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let (Some(template), "packer") = (draft.facts.program(), draft.facts.tool()) else {
            return Ok(());
        };
        match template
            .served()
            .find(|builder| builder.use_cli == Given::Unset || builder.use_cli.is(false))
        {
            Some(builder) => Err(Failure::new(
                Code::WrongIdentity,
                format!(
                    "the builder at {} would ask this machine's metadata address, and not this run",
                    builder.place
                ),
                "set `use_azure_cli_auth = true` there",
            )),
            None => Ok(()),
        }
    }
}
