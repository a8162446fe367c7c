//! The Azure Developer CLI has a protocol of its own for an outside source of tokens.
//! The stand-in `azd` takes it away again where the identity is no person.

use super::{Draft, Tool};
use crate::model::Failure;
use crate::vars;

pub(super) struct Azd;

impl Tool for Azd {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        draft.set(vars::AZD_AUTH_ENDPOINT, draft.facts.broker.url);
        draft.set(vars::AZD_AUTH_KEY, draft.key());
        Ok(())
    }
}
