//! A cached token, and how much of its life is left.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::renewal;
use crate::model::{Failure, Principal, Reason, Secret, Token};

/// Some clients read `expires_in` 0 as "for ever".
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

/// The wall clock runs on while a laptop sleeps. The monotonic one never jumps back.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub wall: SystemTime,
    pub monotonic: Instant,
}

pub(crate) struct CachedToken {
    token: Token,
    principal: Principal,
    monotonic_end: Instant,
    serial: u64,
    renew_below_ms: AtomicU64,
    in_use: AtomicBool,
}

/// A token that was valid when it was handed out.
#[derive(Clone)]
pub(crate) struct Grant {
    entry: Arc<CachedToken>,
    pub remaining: Duration,
    pub expires_on: SystemTime,
}

impl CachedToken {
    pub(crate) fn new(token: Token, principal: Principal, now: Moment) -> Result<Self, Failure> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let life = token
            .expires_on
            .duration_since(now.wall)
            .ok()
            .filter(|life| *life >= SHORTEST_LIFE)
            .ok_or_else(expired)?;
        let entry = Self {
            token,
            principal,
            monotonic_end: now.monotonic + life,
            serial: MADE.fetch_add(1, Relaxed),
            renew_below_ms: 0.into(),
            in_use: false.into(),
        };
        entry.renew_below(renewal::when_new(life));
        Ok(entry)
    }

    /// The life that is left, or `None` once the token has expired by either clock.
    pub(crate) fn remaining(&self, now: Moment) -> Option<Duration> {
        let by_wall = self.token.expires_on.duration_since(now.wall).ok()?;
        Some(by_wall.min(self.monotonic_end.duration_since(now.monotonic)))
            .filter(|left| *left >= SHORTEST_LIFE)
    }

    pub(crate) fn grant(self: Arc<Self>, now: Moment) -> Option<Grant> {
        let remaining = self.remaining(now)?;
        self.in_use.store(true, Relaxed);
        // We report the source's expiry time, unless the wall clock has been set back since the fetch.
        let by_monotonic = now.wall + remaining;
        let set_back = by_monotonic + SHORTEST_LIFE < self.token.expires_on;
        let expires_on = if set_back {
            by_monotonic
        } else {
            self.token.expires_on
        };
        Some(Grant {
            entry: self,
            remaining,
            expires_on,
        })
    }

    /// An older entry has a lower number.
    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    pub(crate) fn is_due(&self, remaining: Duration) -> bool {
        self.in_use.load(Relaxed)
            && remaining < Duration::from_millis(self.renew_below_ms.load(Relaxed))
    }

    pub(crate) fn renew_below(&self, remaining: Duration) {
        self.renew_below_ms
            .store(remaining.as_millis() as u64, Relaxed);
    }

    pub(crate) fn is_same_token(&self, other: &Self) -> bool {
        self.token
            .secret()
            .matches(other.token.secret().expose().as_bytes())
    }
}

impl Grant {
    pub(crate) fn secret(&self) -> &Secret {
        self.entry.token.secret()
    }

    pub(crate) fn token(&self) -> Token {
        let mut token = self.entry.token.clone();
        token.expires_on = self.expires_on;
        token
    }

    pub(crate) fn principal(&self) -> &Principal {
        &self.entry.principal
    }

    pub(super) fn entry(&self) -> &CachedToken {
        &self.entry
    }
}

pub(crate) fn expired() -> Failure {
    Failure::upstream(
        "the source gave a token that has expired by this machine's clock",
        "check the clock, then try again",
    )
    .because(Reason::ClockSuspect)
}
