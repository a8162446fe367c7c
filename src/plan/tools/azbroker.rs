//! Our own commands and the stand-in, inside the run.

use std::path::{Path, PathBuf, absolute};

use super::{Draft, Tool};
use crate::config::{Callers, Via};
use crate::model::{Account, Failure};
use crate::plan::Route;
use crate::protocol::profile_in;
use crate::vars;

pub(super) struct OwnCommands;

impl Tool for OwnCommands {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let facts = draft.facts;
        let (settings, broker) = (facts.settings, &facts.broker);
        draft.set(vars::AZBROKER_URL, broker.url);
        draft.set_if_some(vars::AZBROKER_RUN, facts.name.as_ref());
        if broker.callers != Callers::SameUser {
            draft.set(vars::AZBROKER_CALLERS, <&str>::from(broker.callers));
        }
        let profile = settings
            .profile
            .as_ref()
            .or_else(|| facts.account?.profile.as_ref());
        draft.set_if_some(vars::AZBROKER_PROFILE, profile.map(|name| name.as_str()));
        if let Some(file) = &settings.named_file
            && profile_in(broker.url).is_some()
            && file != Path::new("/dev/null")
        {
            draft.set_if_some(vars::AZBROKER_CONFIG, absolute(file).ok());
        }
        let of_broker = facts
            .account
            .and_then(Account::configured_az_folder)
            .map(PathBuf::from);
        let az_folder = of_broker.or_else(|| absolute(settings.az_config_dir.as_ref()?).ok());
        if !facts.is_container() {
            draft.set_if_some(vars::AZBROKER_AZ_FOLDER, az_folder);
        }

        if settings.via == Via::Auto && draft.route != Route::Endpoint {
            draft.set(vars::AZBROKER_ROUTE, <&str>::from(draft.route));
        }
        // A run inside another, or in a daemon's shell, keeps the choice that was made there.
        let is_inherited = facts.program().is_some()
            && settings.profile.is_none()
            && facts.env.has(vars::AZBROKER_TENANT_CHOSEN);
        if settings.chooses_tenant() || is_inherited {
            draft.set(vars::AZBROKER_TENANT_CHOSEN, "true");
        }
        Ok(())
    }
}
