//! The values that every layer shares. Those that come from outside are checked when they are made.

mod account;
mod ask;
mod claims;
mod failure;
mod other_clients;
mod profile_name;
mod run_id;
mod secret;
mod subscription;
mod text;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(crate) use account::{Account, Kind, Principal, SourceName};
pub(crate) use ask::{Ask, Id, Resource, Selector};
pub(crate) use claims::Claims;
pub(crate) use failure::{Code, Failure, Reason, Retry};
pub(crate) use other_clients::OtherClients;
pub(crate) use profile_name::{ProfileName, ProfileRef};
pub(crate) use run_id::RunId;
pub(crate) use secret::Secret;
pub(crate) use subscription::{Listing, Subscription, SubscriptionRef};
pub(crate) use text::{
    Quoting, fits_wildcards, is_guid, is_unprintable, one_line, without_secrets,
};

/// The longest access token that we take from a source.
pub(crate) const TOKEN_LIMIT: usize = 32 * 1024;

/// An access token. Its text needs no escaping in JSON or in a header.
#[derive(Clone, Debug)]
pub(crate) struct Token {
    secret: Secret,
    pub expires_on: SystemTime,
}

impl Token {
    pub(crate) fn new(secret: Secret, expires_on: SystemTime) -> Option<Self> {
        let text = secret.expose();
        let plain = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
        ((1..=TOKEN_LIMIT).contains(&text.len()) && text.bytes().all(plain))
            .then_some(Self { secret, expires_on })
    }

    pub(crate) fn secret(&self) -> &Secret {
        &self.secret
    }
}

pub(crate) fn epoch_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |age| age.as_secs())
}

/// The time that many seconds after 1970. What is past the year 9999 is cut off, so sums cannot overflow.
pub(crate) fn from_epoch_seconds(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds.min(253_402_000_000))
}

/// RFC 3339 in UTC, to the second.
pub(crate) fn rfc3339(time: SystemTime) -> String {
    timestamp(time).to_string()
}

pub(crate) fn timestamp(time: SystemTime) -> jiff::Timestamp {
    jiff::Timestamp::try_from(from_epoch_seconds(epoch_seconds(time))).unwrap_or_default()
}
