//! The stand-in goes first on `PATH`. The real `az` can still be reached, by its full path or from a
//! login shell, so it is signed out unless it is the run.

use super::{Draft, Tool};
use crate::model::Failure;
use crate::plan::Start;
use crate::vars;

/// `az` cannot make a folder here, and fails.
const NO_FOLDER: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

pub(super) struct Az;

impl Tool for Az {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let facts = draft.facts;
        if let Some(stand_in) = facts.stand_in() {
            draft.set(vars::AZBROKER_STAND_IN, &stand_in.folder);
            if facts.is_container() {
                // The path is a Linux one, whatever this system is.
                let folder = format!("{}/signed-out", stand_in.folder.display());
                draft.set(vars::AZURE_CONFIG_DIR, folder);
                return Ok(());
            }
            // On Windows go-autorest replaces `PATH` before it looks for `az`, and would find the real one.
            if cfg!(windows) {
                draft.set_if_some(
                    vars::AZURE_CLI_PATH,
                    std::env::join_paths(stand_in.folders()).ok(),
                );
            }
        }
        let users_folder = draft.own.os(vars::AZURE_CONFIG_DIR);
        let is_out_of_reach = matches!(facts.start, Start::Elsewhere) && facts.stand_in.is_none();
        if is_out_of_reach || (facts.is_real_az_the_run && !facts.broker.has_limits) {
            // An outer run may have replaced the user's folder, which then comes back.
            if facts.env.has(vars::AZBROKER_AZ_HOME) {
                draft.set_if_some(vars::AZURE_CONFIG_DIR, users_folder);
            }
            return Ok(());
        }
        // The shells of all profiles share one stand-in.
        let name = match &facts.settings.profile {
            Some(profile) => format!("signed-out-{profile}"),
            None => "signed-out".into(),
        };
        draft.signed_out_az = facts.stand_in().map(|stand_in| stand_in.folder.join(name));
        let folder = draft.signed_out_az.clone().unwrap_or(NO_FOLDER.into());
        draft.set(vars::AZURE_CONFIG_DIR, folder);
        draft.set_if_some(vars::AZBROKER_AZ_HOME, users_folder);
        Ok(())
    }
}
