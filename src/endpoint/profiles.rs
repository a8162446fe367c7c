//! A daemon's profiles, and who may use them.

use std::sync::Arc;

use async_trait::async_trait;

use super::Endpoint;
use super::request::Received;
use super::router::no_daemon;
use crate::broker::Broker;
use crate::config::{Callers, profiles::pin};
use crate::model::{Code, Failure, ProfileName, ProfileRef};

/// A broker for each profile in the settings file.
#[async_trait]
pub(crate) trait ProfileBrokers: Send + Sync {
    async fn broker(&self, name: &ProfileName) -> Result<Arc<Broker>, Failure>;

    /// Whether the file has ever had a profile. A shell may still name one that is gone.
    fn have_existed(&self) -> bool;

    fn flush(&self);
}

impl Endpoint {
    pub(super) fn has_profiles(&self) -> bool {
        self.profiles
            .as_ref()
            .is_some_and(|profiles| profiles.have_existed())
    }

    /// A key admits a dev container to the daemon's own identity, so it must not be enough here.
    pub(super) async fn broker_of_profile(
        &self,
        profile: &ProfileRef,
        request: &Received<'_>,
        admitted_by: Callers,
    ) -> Result<Arc<Broker>, Failure> {
        let profiles = self.profiles.as_ref().ok_or_else(no_daemon)?;
        let is_own_user = admitted_by == Callers::SameUser
            || self.require_own_user(request.connection).await.is_ok();
        // Docker Desktop passes a container's requests on as its own user, but with the container's name for us.
        if !is_own_user || !request.presented.names_loopback() {
            return Err(Failure::new(
                Code::NotAdmitted,
                "a profile is served only to the daemon's own user, on its own machine",
                "run as that user, or start a daemon of its own for the profile with `azbroker serve -p NAME`",
            ));
        }
        let broker = profiles.broker(&profile.name).await?;
        profile.check_pin(pin(broker.settings())).map(|()| broker)
    }
}
