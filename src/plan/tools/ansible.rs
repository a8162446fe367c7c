//! Ansible's managed-identity mode takes the first subscription unless `AZURE_SUBSCRIPTION_ID` is set,
//! and its default mode fails if only that is set. So the two are exported together.

use super::{Draft, Tool};
use crate::config::Cloud;
use crate::model::{Failure, is_guid};
use crate::vars;

pub(super) struct Ansible;

impl Tool for Ansible {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let (facts, own) = (draft.facts, draft.own);
        let subscription = facts.subscription();
        let uses_endpoint = match own.text(vars::ANSIBLE_AZURE_AUTH_SOURCE) {
            Some(source) => source == "msi",
            // That mode would ignore another cloud, and a credential of Ansible's own.
            None => {
                subscription.is_some()
                    && facts.broker.cloud == Cloud::PUBLIC
                    && !draft.signs_in_by_itself(vars::ANSIBLE)
            }
        };
        if uses_endpoint {
            draft.set(vars::ANSIBLE_AZURE_AUTH_SOURCE, "msi");
        }
        // `ARM_*` and `AZURE_*` may name two subscriptions, and each tool then keeps its own.
        let of_arm = own
            .text(vars::ARM_SUBSCRIPTION_ID)
            .map(|text| text.to_lowercase());
        let keeps_own = facts.settings.profile.is_none()
            && of_arm == subscription.as_ref().map(ToString::to_string)
            && own
                .text(vars::AZURE_SUBSCRIPTION_ID)
                .is_some_and(|text| is_guid(&text));
        if !keeps_own && (uses_endpoint || own.has(vars::AZURE_SUBSCRIPTION_ID)) {
            draft.set_id(vars::AZURE_SUBSCRIPTION_ID, subscription.as_ref());
        }
        Ok(())
    }
}
