//! A daemon's profiles, and who may use them.

use std::sync::Arc;

use async_trait::async_trait;

use super::Endpoint;
use super::router::no_daemon;
use super::routes::Received;
use crate::broker::Broker;
use crate::config::Callers;
use crate::model::{Code, Failure, ProfileName};

/// A broker for each profile in the settings file.
#[async_trait]
pub trait ProfileBrokers: Send + Sync {
    async fn broker(&self, name: &ProfileName) -> Result<Arc<Broker>, Failure>;

    /// Whether the file had any profile when it was last read.
    fn exist(&self) -> bool;

    fn flush(&self);
}

impl Endpoint {
    pub(super) fn has_profiles(&self) -> bool {
        self.profiles
            .as_ref()
            .is_some_and(|profiles| profiles.exist())
    }

    /// A key admits a dev container to the daemon's own identity, so it must not be enough here.
    pub(super) async fn broker_of_profile(
        &self,
        name: &str,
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
        let name = ProfileName::parse(name)
            .map_err(|why| Failure::usage(why, "run `azbroker env -p NAME` again"))?;
        profiles.broker(&name).await
    }
}
