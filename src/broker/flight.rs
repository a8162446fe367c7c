//! One fetch of one token, shared by all who wait for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::entry::{self, CachedToken, Moment};
use super::gate::Gate;
use super::session::Session;
use super::{Broker, FAILURE_MEMORY, Mode, Pending, in_background, renewal, timed_out};
use crate::model::{Ask, Failure, Reason, Retry, Token};
use crate::source::Backoff;

/// The most tokens that may be fetched or queued at once. This also bounds the queue for `az`.
const FLIGHT_LIMIT: usize = 64;
/// The runner of `az` needs this long past its time limit to end it without tearing its token cache.
const ENDING_TIME: Duration = Duration::from_secs(5);

impl Broker {
    /// Joins the fetch of `key`, or starts it.
    pub(super) fn flight(
        self: &Arc<Self>,
        session: &Arc<Session>,
        key: &Ask,
    ) -> Result<Pending<Arc<CachedToken>>, Failure> {
        let mut flights = session.flights.lock();
        if let Some(pending) = flights.get(key) {
            return Ok(pending.clone());
        }
        if let Some(failure) = session.recent_failure(key) {
            return Err(failure);
        }
        if flights.len() >= FLIGHT_LIMIT {
            let cause = format!(
                "too many requests: the limit of {FLIGHT_LIMIT} different tokens are waiting for {}",
                session.upstream()
            );
            return Err(Failure::upstream(cause, "try again shortly"));
        }
        let (broker, owner, ask) = (Arc::clone(self), Arc::clone(session), key.clone());
        let pending = in_background(async move {
            let deadline = broker.deadline();
            let attempt = || broker.fetch_once(&owner, &ask, deadline);
            let fetched = Backoff::until(deadline).retry(attempt).await;
            let is_current = broker.is_current(&owner);
            let settled = if is_current {
                broker.settle(&owner, &ask, fetched)
            } else {
                Err(session_replaced())
            };
            owner.flights.lock().remove(&ask);
            if is_current {
                broker.finder.note(settled.as_ref().err()).await;
            }
            settled
        });
        flights.insert(key.clone(), pending.clone());
        Ok(pending)
    }

    /// Starts a renewal in the background. Only a few run at once, so callers never queue behind
    /// many, and half of the flights stay free for callers.
    pub(super) fn renew(self: &Arc<Self>, session: &Arc<Session>, key: &Ask) {
        let room = (session.source.capabilities().at_once * 4).min(FLIGHT_LIMIT / 2);
        if session.flights.lock().len() < room {
            drop(self.flight(session, key));
        }
    }

    async fn fetch_once(
        &self,
        session: &Arc<Session>,
        key: &Ask,
        deadline: Instant,
    ) -> Result<Token, Failure> {
        let source = &session.source;
        let capabilities = source.capabilities();
        let gate = self.gate.get_or_init(|| Gate::new(capabilities));
        let too_late = |_| timed_out(session.upstream(), self.settings.request_timeout).transient();
        let turn = timeout_at(deadline, gate.enter()).await.map_err(too_late)?;
        if !self.is_current(session) {
            return Err(session_replaced());
        }
        let Moment {
            wall: asked_at,
            monotonic: start,
        } = self.now();
        let end = if capabilities.overtime.is_zero() {
            deadline
        } else {
            deadline.max(start + capabilities.overtime + ENDING_TIME)
        };
        let attempt = timeout_at(end, source.fetch(key))
            .await
            .map_err(too_late)
            .flatten();
        drop(turn);
        self.stats
            .count_upstream_call(attempt.is_ok(), start.elapsed());
        // A token can expire on its way, if the laptop sleeps while the source is answering.
        let ran_out = |token: &Token| (asked_at..self.now().wall).contains(&token.expires_on);
        match attempt {
            Ok(token) if ran_out(&token) => Err(entry::expired().transient()),
            attempt => attempt,
        }
    }

    /// Checks what the source gave, and remembers the outcome.
    pub(super) fn settle(
        &self,
        session: &Session,
        key: &Ask,
        fetched: Result<Token, Failure>,
    ) -> Result<Arc<CachedToken>, Failure> {
        let now = self.now();
        let held = session
            .entry(key)
            .and_then(|entry| Some((entry.remaining(now)?, entry)));
        let checked = fetched.and_then(|token| {
            let principal = self.rules.accept(session, key, &token)?;
            CachedToken::new(token, principal, now)
        });
        if *key == self.settings.first_resource().into() {
            session.set_needs_selector(
                checked
                    .as_ref()
                    .is_err_and(|failure| failure.reason == Reason::NeedsSelector),
            );
        }
        match (checked, held) {
            (Ok(new), Some((left, held)))
                if new.is_same_token(&held) || new.remaining(now) <= Some(left) =>
            {
                held.renew_below(renewal::after_same_token(left));
                Ok(held)
            }
            (Ok(new), _) => {
                tracing::debug!(resource = %key.resource, "got a token for {}", key.resource);
                let new = Arc::new(new);
                session.keep(key, Arc::clone(&new));
                Ok(new)
            }
            (Err(failure), held) => {
                let failure = failure.within(&session.source.account().source);
                let asked_to_wait = if let Retry::After(pause) = failure.retry {
                    pause
                } else {
                    Duration::ZERO
                };
                session.remember_failure(
                    key,
                    failure.clone(),
                    now.monotonic + asked_to_wait.max(FAILURE_MEMORY),
                );
                if let Some((left, held)) = held {
                    held.renew_below(renewal::after_failure(left, asked_to_wait));
                    tracing::warn!(resource = %key.resource, code = ?failure.code, seconds_left = left.as_secs(), "cannot renew the token for {}, which lasts {}s more: {failure}",
                        key.resource,
                        left.as_secs()
                    );
                } else if self.mode == Mode::Following {
                    tracing::info!(resource = %key.resource, code = ?failure.code, "no token for {}: {failure}", key.resource);
                }
                Err(failure)
            }
        }
    }
}

/// No caller sees this failure, because each one asks again in the new session.
fn session_replaced() -> Failure {
    Failure::upstream("the sign-in changed or the cache was flushed", "try again")
}
