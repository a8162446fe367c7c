//! A script's `az account set`, which providers do not follow while we export a subscription to them.

use std::path::Path;

use crate::env::Env;
use crate::model::{Code, Failure, Id};
use crate::os::{blocking, text};
use crate::vars;

/// This file in a run's folder is empty until a script chooses a subscription, and then holds the last one.
pub(crate) const LAST_CHOICE_FILE: &str = ".last-choice";

/// The subscription that was last chosen in the run that `env` belongs to.
pub(crate) async fn last_choice(env: &Env) -> Result<Option<Id>, Failure> {
    let Some(folder) = env.path(vars::AZBROKER_STAND_IN) else {
        return Ok(None);
    };
    let read = |file: &Path| Id::parse(&text::read(file, 1024).ok()?);
    Ok(blocking::run(&folder.join(LAST_CHOICE_FILE), read).await?)
}

/// Refuses a provider that has only our `exported` subscription, where az's `default` is now another.
pub(crate) fn check_same_subscription(exported: &str, default: Option<&Id>) -> Result<(), Failure> {
    match default {
        Some(default) if !exported.eq_ignore_ascii_case(default.as_str()) => Err(Failure::new(
            Code::WrongIdentity,
            format!(
                "a script has made {default} az's default subscription, but this provider would work in {exported}, which azbroker put in ARM_SUBSCRIPTION_ID"
            ),
            format!("set ARM_SUBSCRIPTION_ID={default} in that script"),
        )),
        _ => Ok(()),
    }
}
