//! kubelogin's modes `workloadidentity` and `spn` read a credential that the run removes.

use super::{Draft, Tool};
use crate::model::Failure;
use crate::vars;

const READS: [&str; 3] = [
    vars::AZURE_FEDERATED_TOKEN_FILE,
    vars::AZURE_CLIENT_SECRET,
    vars::AZURE_CLIENT_CERTIFICATE_PATH,
];

pub(super) struct Kubelogin;

impl Tool for Kubelogin {
    /// The variable outranks every `--login`. That mode still names its client id, so no identity is swapped.
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let own = draft.own;
        if READS.iter().any(|name| draft.was_set_by_user(name))
            && !own.has(vars::AAD_LOGIN_METHOD)
            && !draft.signs_in_by_itself(vars::KUBELOGIN)
        {
            draft.set(vars::AAD_LOGIN_METHOD, "msi");
        }
        Ok(())
    }
}
