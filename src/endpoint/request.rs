//! A request as it arrives.

use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use tokio::time::{Instant, timeout_at};

use super::admit::Presented;
use super::connections::Connection;
use crate::model::{Code, Failure, ProfileRef};
use crate::protocol;

const BODY_LIMIT: usize = 16 * 1024;

/// A request whose head has been read.
pub(crate) struct Received<'a> {
    pub connection: &'a Connection,
    pub head: &'a Parts,
    /// The path in its plain form, with no prefix of a run or a profile.
    pub path: &'a str,
    /// The profile that the path names.
    pub profile: Option<&'a str>,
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
