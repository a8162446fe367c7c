//! A request as it arrives, and what is learned of it on the way to its reply.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use tokio::time::{Instant, timeout_at};

use super::admit::Presented;
use super::connections::Connection;
use crate::broker::Broker;
use crate::config::Callers;
use crate::model::{Ask, Code, Failure, ProfileRef};
use crate::peer::Pin;
use crate::protocol;

const BODY_LIMIT: usize = 16 * 1024;

/// A request whose head has been read.
pub(crate) struct Received<'a> {
    pub connection: &'a Connection,
    pub head: &'a Parts,
    /// The path in its plain form, with no prefix of a run, a profile or a pin.
    pub path: &'a str,
    /// The profile that the path names.
    pub profile: Option<&'a str>,
    /// The application that the path says the daemon must be.
    pub pin: Option<&'a str>,
    pub presented: Presented<'a>,
}

impl Received<'_> {
    /// The caller's address, and the one that it called. A router passes them on.
    pub(super) fn ends(&self) -> (SocketAddr, SocketAddr) {
        let relayed = || {
            let header = self.presented.run.and(self.presented.relayed_from)?;
            let (peer, local) = str::from_utf8(header).ok()?.split_once(' ')?;
            peer.parse().ok().zip(local.parse().ok())
        };
        relayed().unwrap_or((self.connection.peer, self.connection.local))
    }

    /// A caller that names no version is no azbroker, and reads the replies as it likes.
    pub(super) fn check_version(&self) -> Result<(), Failure> {
        match self.presented.version {
            Some(theirs) if protocol::needs_same_version(self.path) => {
                protocol::check_versions(protocol::VERSION.as_bytes(), theirs)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn named_profile(&self) -> Result<Option<ProfileRef>, Failure> {
        let parsed = self.profile.map(ProfileRef::parse).transpose();
        parsed.map_err(|why| Failure::usage(why, "run `azbroker env -p NAME` again"))
    }
}

/// A request, as far as it was understood.
pub(crate) struct Attempt<'a> {
    pub request: &'a Received<'a>,
    own_broker: &'a Arc<Broker>,
    pub of_profile: Option<Arc<Broker>>,
    pub pin: Option<Pin>,
    pub admitted_by: Option<Callers>,
    pub ask: Option<Ask>,
    pub deadline: Instant,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(request: &'a Received<'a>, own_broker: &'a Arc<Broker>) -> Self {
        Self {
            request,
            own_broker,
            of_profile: None,
            pin: None,
            admitted_by: None,
            ask: None,
            deadline: own_broker.deadline(),
        }
    }

    /// The broker that answers.
    pub(crate) fn broker(&self) -> &Arc<Broker> {
        self.of_profile.as_ref().unwrap_or(self.own_broker)
    }

    /// Call this last, since the sign-in may change while a request waits.
    pub(crate) async fn check_pin(&self) -> Result<(), Failure> {
        let (Some(pin), broker) = (&self.pin, self.broker()) else {
            return Ok(());
        };
        let account = Box::pin(broker.account(self.deadline)).await?;
        pin.check(&account, broker.settings())
    }

    pub(crate) fn log_of_profile(&self) -> Option<&PathBuf> {
        self.of_profile.as_ref()?.settings().audit_log.as_ref()
    }
}

pub(crate) async fn read_body(body: Incoming, deadline: Instant) -> Result<Bytes, Failure> {
    if body.size_hint().lower() > BODY_LIMIT as u64 {
        return Err(too_large("body", BODY_LIMIT));
    }
    match timeout_at(deadline, Limited::new(body, BODY_LIMIT).collect()).await {
        Ok(Ok(content)) => Ok(content.to_bytes()),
        Ok(Err(error)) if error.is::<http_body_util::LengthLimitError>() => {
            Err(too_large("body", BODY_LIMIT))
        }
        Ok(Err(_)) => Err(Failure::new(
            Code::InvalidRequest,
            "the body is cut short or malformed",
            "send it whole",
        )),
        Err(_) => Err(Failure::new(
            Code::Timeout,
            "the body did not arrive within request_timeout",
            "send it at once",
        )),
    }
}

pub(crate) fn too_large(part: &str, limit: usize) -> Failure {
    Failure::new(
        Code::InvalidRequest,
        format!("the {part} is over the limit of {limit} bytes"),
        "send only the resource and an identity",
    )
}
