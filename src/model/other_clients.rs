//! The applications that a run serves besides its own.

use serde::{Deserialize, Serialize};

use super::{Id, Principal};

/// Each is served only to a caller that names its client id. A daemon has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OtherClients {
    /// The second application, where `ARM_*` and `AZURE_*` describe two applications.
    pub second: Option<Principal>,
    /// The tenant in which any application that trusts the job's OIDC assertion is served.
    pub by_assertion_in: Option<Id>,
}

impl OtherClients {
    /// The tenant in which `client` is served, if it is.
    pub(crate) fn tenant_of(&self, client: &Id) -> Option<&Id> {
        match &self.second {
            Some(second) if second.client_id.as_ref() == Some(client) => second.tenant_id.as_ref(),
            _ => self.by_assertion_in.as_ref(),
        }
    }
}
