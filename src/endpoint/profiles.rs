//! A daemon's profiles, and who may use them.

use std::sync::Arc;

use async_trait::async_trait;

use crate::broker::Broker;
use crate::model::{Code, Failure, ProfileName, ProfileRef};

/// A broker for each profile in the settings file.
#[async_trait]
pub(crate) trait ProfileBrokers: Send + Sync {
    async fn is_key_of(&self, name: &ProfileName, offered: &[u8]) -> bool;

    /// Fails if the profile is missing or broken, or is no longer what its pin says.
    async fn broker(&self, profile: &ProfileRef) -> Result<Arc<Broker>, Failure>;

    /// Whether the file has ever had a profile. A shell may still name one that is gone.
    fn have_existed(&self) -> bool;

    /// Whether any shell of this user's may name a profile, even one of another daemon's.
    fn may_be_in_use(&self) -> bool;

    fn flush(&self);
}

/// A forwarded port looks like our user, and a container may have our key. So only the profile's own key opens it.
pub(super) async fn open(
    profiles: &dyn ProfileBrokers,
    profile: &ProfileRef,
    key: Option<&[u8]>,
    is_own_user: bool,
) -> Result<Arc<Broker>, Failure> {
    let name = &profile.name;
    if !is_own_user {
        return Err(Failure::new(
            Code::NotAdmitted,
            "a profile is served only to the daemon's own user, on its own machine",
            "run as that user, or start a daemon of its own for the profile with `azbroker serve -p NAME`",
        ));
    }
    if !profiles.is_key_of(name, key.unwrap_or_default()).await {
        return Err(Failure::new(
            Code::NotAdmitted,
            format!("the caller does not have the key of the profile {name}"),
            format!("evaluate `azbroker env -p {name}` again, with the daemon's home folder"),
        ));
    }
    profiles.broker(profile).await
}
