//! The steps that token requests and commands share: admission, routing and the record.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::connections::Connection;
use super::reply::Reply;
use super::request::{Attempt, Received};
use super::router::{Destination, no_daemon, run_has_ended};
use super::{Endpoint, profiles};
use crate::broker::Grant;
use crate::client::NO_KEY;
use crate::config::Callers;
use crate::model::{Failure, ProfileRef, RunId};
use crate::peer::Pin;

impl Endpoint {
    /// A profile's path takes that profile's key, in place of `callers` and our own key.
    pub(super) async fn admit(&self, attempt: &mut Attempt<'_>) -> Result<(), Failure> {
        let Received {
            connection,
            presented,
            ..
        } = attempt.request;
        let admitted_by = match attempt.request.named_profile()? {
            Some(profile) => {
                Box::pin(self.open_profile(attempt, &profile, presented.key_in_header())).await?;
                Callers::Key
            }
            None => self.admission.admit(connection, presented).await?,
        };
        attempt.admitted_by = Some(admitted_by);
        if let Some(pin) = attempt.request.pin {
            if self.run.is_some() {
                return Err(no_daemon());
            }
            let unreadable =
                || Failure::usage("the path names no application", "run `azbroker env` again");
            attempt.pin = Some(Pin::parse(pin).ok_or_else(unreadable)?);
        }
        Ok(())
    }

    pub(super) async fn open_profile(
        &self,
        attempt: &mut Attempt<'_>,
        profile: &ProfileRef,
        key: Option<&[u8]>,
    ) -> Result<(), Failure> {
        let all = self.profiles.as_deref().ok_or_else(no_daemon)?;
        let is_own_user = attempt
            .request
            .connection
            .is_own_user(&self.admission.owners)
            .await;
        attempt.of_profile = Some(profiles::open(all, profile, key, is_own_user).await?);
        Ok(())
    }

    /// Whether the request itself names a profile or this daemon, so that its process does not matter.
    pub(super) fn says_whose_it_is(&self, attempt: &Attempt<'_>) -> bool {
        let Received {
            connection,
            presented,
            profile,
            ..
        } = attempt.request;
        let names_daemon = match (attempt.admitted_by, presented.key_in_header()) {
            // Docker Desktop passes a container's requests on as its own, but with the container's name for us.
            (Some(Callers::Key), None) => !presented.names_address(connection.local),
            (Some(Callers::Key), Some(_)) => true,
            (Some(_), header) => header == Some(NO_KEY.as_bytes()),
            (None, _) => false,
        };
        profile.is_some() || attempt.request.pin.is_some() || (names_daemon && self.run.is_none())
    }

    pub(super) async fn destination(
        &self,
        request: &Received<'_>,
        admitted_by: Option<Callers>,
    ) -> Result<Destination, Failure> {
        if !self.router.is_needed_for(request.connection) {
            return Ok(Destination::Own);
        }
        // A connection that waits is not closed to make room.
        let _slot = self.connections.reserve_wait_slot(request.connection).ok();
        Box::pin(self.router.destination(request, admitted_by)).await
    }

    pub(super) async fn relay(
        &self,
        run: RunId,
        request: &Received<'_>,
        body: &Bytes,
    ) -> Result<Option<Reply>, Failure> {
        let _slot = self.connections.reserve_wait_slot(request.connection)?;
        self.router.relay(run, request, body).await
    }

    /// Fails if the request's line in the audit log is lost.
    pub(super) async fn record(
        &self,
        attempt: &Attempt<'_>,
        outcome: Result<&Grant, &Failure>,
    ) -> Result<(), Failure> {
        let mut recorded = Ok(());
        if self.audit.is_on_for(attempt) {
            recorded = Box::pin(self.audit.record(attempt, outcome)).await;
            self.counters
                .audit_lines_lost
                .inc_by(recorded.is_err().into());
        }
        let refusal = outcome.err().or(recorded.as_ref().err());
        self.counters
            .count_request(refusal.map(|failure| failure.code));
        if let Some(failure) = refusal {
            let peer = attempt.request.connection.peer;
            tracing::debug!(%peer, code = ?failure.code, "refused {peer}: {failure}");
        }
        recorded
    }

    /// On the standard port our own commands look for a daemon, so a run does not answer them there.
    pub(super) fn check_own_routes_are_open(&self, connection: &Connection) -> Result<(), Failure> {
        match &self.run {
            Some(_) if connection.is_routed => Err(no_daemon()),
            Some(_) if self.has_run_ended.load(Relaxed) && !self.has_inner_runs() => {
                Err(run_has_ended())
            }
            _ => Ok(()),
        }
    }
}
