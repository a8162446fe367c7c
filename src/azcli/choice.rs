//! A script's `az account set`, which providers do not follow while we export a subscription to them.

use crate::model::{Code, Failure, Id};

/// This file in a run's folder is empty until a script chooses a subscription, and then holds the last one.
pub(crate) const LAST_CHOICE_FILE: &str = ".last-choice";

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
