//! The real `az`: its profile on disk, finding the program, and running it. `azd` shares the runner.

mod azd;
mod choice;
mod complaint;
mod launch;
mod new_folder;
mod profile;
mod program;
mod runner;
mod shield;

pub(crate) use azd::{AZD, AZD_SIGN_IN_FILE, azd_folder};
pub(crate) use choice::{LAST_CHOICE_FILE, check_same_subscription, last_choice};
#[cfg(fuzzing)]
pub(crate) use complaint::explain;
pub(crate) use launch::Launch;
pub(crate) use new_folder::{BICEP_FOLDER, carry_over, link_entries};
pub(crate) use profile::{AzFolder, CONFIG_FILE, PROFILE_FILE, Profile, ProfileEntry, SignIn};
pub(crate) use program::{
    STAND_IN_MARKER, is_stand_in_folder, may_be_installed, real_program, without_broker,
};
pub(crate) use runner::{AZ, LoginAdvice, RUN_LIMIT, Runner, SignInProgram};

use crate::model::{Account, Resource};

/// The name of the source that runs the user's own `az`.
pub(crate) const SOURCE: &str = "azure-cli";

/// Whether the account's tokens come from the user's own `az`, which can then act as that account.
pub(crate) fn is_source_of(account: &Account) -> bool {
    account.source.as_str() == SOURCE
}

/// The arguments with which `az` prints a token for `resource`.
pub(crate) fn token_arguments(resource: &Resource) -> Vec<&str> {
    vec![
        "account",
        "get-access-token",
        "--output",
        "json",
        "--resource",
        resource.as_str(),
    ]
}
