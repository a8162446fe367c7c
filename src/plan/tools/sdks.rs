//! The Azure SDKs, and the tools that are built on their `DefaultAzureCredential`.

use super::{Draft, Tool};
use crate::config::{Overruled, TOKEN_PATH, Via};
use crate::model::{Failure, Kind};
use crate::plan::{Changes, Start};
use crate::state::printable;
use crate::vars::{self, Role};

/// The credential then asks the endpoint, and does not go on to `az`.
const ONLY_ENDPOINT: &str = "prod";
const ONLY_AZ: &str = "AzureCLICredential";

pub(super) struct Sdks;

impl Tool for Sdks {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        draft.set(
            vars::IDENTITY_ENDPOINT,
            format!("{}{TOKEN_PATH}", draft.facts.broker.url),
        );
        draft.set(vars::IDENTITY_HEADER, draft.key());
        draft.set(
            vars::AZURE_TOKEN_CREDENTIALS,
            if use_stand_in(draft) {
                ONLY_AZ
            } else {
                ONLY_ENDPOINT
            },
        );
        if let Start::Command { overruled, .. } = draft.facts.start {
            settle_ids(draft, overruled);
        }
        Ok(())
    }
}

impl Changes {
    /// Drops every change that the SDKs would not notice on the `endpoint` route.
    pub(crate) fn keep_only_sdks(&mut self) {
        let read = [
            vars::IDENTITY_ENDPOINT,
            vars::IDENTITY_HEADER,
            vars::AZURE_TOKEN_CREDENTIALS,
            vars::NO_PROXY,
            vars::NO_PROXY_LOWER,
        ];
        self.set.retain(|name, _| read.contains(&name.as_str()));
        self.unset.retain(|name| {
            let is_in_the_way = vars::says_who(name) || vars::has_role(name, Role::Proxy);
            is_in_the_way && !name.starts_with("ARM_")
        });
    }
}

/// A call of `az` can name a tenant, and a request to the endpoint can name another identity.
fn use_stand_in(draft: &Draft) -> bool {
    let facts = draft.facts;
    let users = draft.own.text(vars::AZURE_TOKEN_CREDENTIALS);
    let has_second_application = facts
        .account
        .is_some_and(|account| account.other_clients.second.is_some());
    if has_second_application
        || users.is_some_and(|value| value.eq_ignore_ascii_case(ONLY_ENDPOINT))
    {
        return false;
    }
    match facts.settings.via {
        Via::Cli => true,
        Via::Endpoint => false,
        Via::Auto | Via::Oidc => {
            facts.broker.kind != Some(Kind::ManagedIdentity)
                && !matches!(facts.start, Start::Elsewhere)
        }
    }
}

/// The SDKs read ids of their own, which may not be the run's.
fn settle_ids(draft: &mut Draft, overruled: &[Overruled]) {
    let (facts, own) = (draft.facts, draft.own);
    let Some(account) = facts.account else { return };
    if let Some(second) = &account.other_clients.second {
        return draft.notice(format!(
            "ARM_* and AZURE_* describe two applications, so tools that name the {second} are served as that one; az cannot be"
        ));
    }
    let ids = [
        (vars::AZURE_CLIENT_ID, facts.settings.client_id.as_ref()),
        (vars::AZURE_TENANT_ID, facts.tenant()),
    ];
    for (name, ours) in ids {
        let Some((users, ours)) = own.text(name).zip(ours) else {
            continue;
        };
        if overruled.iter().any(|value| value.origin == name) {
            draft.set_id(name, Some(ours));
        } else if !users.eq_ignore_ascii_case(ours.as_str()) && !ours.is_domain() {
            draft.notice(format!("{name} is {}, which is not this run's, so DefaultAzureCredential may ask for that one", printable(&users)));
        }
    }
}
