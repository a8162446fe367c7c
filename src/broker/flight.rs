//! One fetch of one token, shared by all who wait for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout_at;

use super::entry::{self, Entry, Moment};
use super::gate::Gate;
use super::session::Session;
use super::{Broker, FAILURE_MEMORY, Mode, Pending, in_background, renewal, timed_out};
use crate::source::Backoff;
use crate::token::{Ask, Failure, Retry, Token};

/// Different tokens being fetched or queued. It is also the most `az` runs that can wait.
const FLIGHT_LIMIT: usize = 64;
/// A tool is ended by its own runner, which needs this long to do it with care.
const ENDING_TIME: Duration = Duration::from_secs(5);

impl Broker {
    /// Joins the fetch of `key`, or starts it.
    pub(super) fn flight(
        self: &Arc<Self>,
        session: &Arc<Session>,
        key: &Ask,
    ) -> Result<Pending<Arc<Entry>>, Failure> {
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
            return Err(Failure::source(cause, "try again shortly"));
        }
        let (broker, owner, ask) = (Arc::clone(self), Arc::clone(session), key.clone());
        let pending = in_background(async move {
            let fetched = broker.fetch_with_retries(&owner, &ask).await;
            let settled = if broker.is_current(&owner) {
                broker.settle(&owner, &ask, fetched)
            } else {
                Err(left_behind())
            };
            owner.flights.lock().remove(&ask);
            settled
        });
        flights.insert(key.clone(), pending.clone());
        Ok(pending)
    }

    /// Starts a fetch that nobody waits for. Those who do wait queue behind few of these, and
    /// have half of the flights to themselves.
    pub(super) fn renew(self: &Arc<Self>, session: &Arc<Session>, key: &Ask) {
        let room = (session.source.limits().at_once * 4).min(FLIGHT_LIMIT / 2);
        if session.flights.lock().len() < room {
            drop(self.flight(session, key));
        }
    }

    async fn fetch_with_retries(
        &self,
        session: &Arc<Session>,
        key: &Ask,
    ) -> Result<Token, Failure> {
        let (source, deadline) = (&session.source, self.deadline());
        let limits = source.limits();
        let gate = self.gate.get_or_init(|| Gate::new(limits));
        let too_late = |_| timed_out(session.upstream(), self.settings.request_timeout).passing();
        let mut backoff = Backoff::until(deadline);
        loop {
            let turn = timeout_at(deadline, gate.enter()).await.map_err(too_late)?;
            if !self.is_current(session) {
                return Err(left_behind());
            }
            let Moment {
                wall: asked_at,
                steady: start,
            } = self.now();
            let end = if limits.overtime.is_zero() {
                deadline
            } else {
                deadline.max(start + limits.overtime + ENDING_TIME)
            };
            let attempt = timeout_at(end, source.fetch(key))
                .await
                .map_err(too_late)
                .flatten();
            drop(turn);
            self.stats
                .count_upstream_call(attempt.is_ok(), start.elapsed());
            // The laptop slept while the source was answering.
            let ran_out = |token: &Token| (asked_at..self.now().wall).contains(&token.expires_on);
            let attempt = match attempt {
                Ok(token) if ran_out(&token) => Err(entry::expired().passing()),
                attempt => attempt,
            };
            match attempt {
                Err(failure) if backoff.wait(&failure).await => {}
                attempt => return attempt,
            }
        }
    }

    /// Checks what the source gave, and remembers the outcome.
    pub(super) fn settle(
        &self,
        session: &Session,
        key: &Ask,
        fetched: Result<Token, Failure>,
    ) -> Result<Arc<Entry>, Failure> {
        let now = self.now();
        let held = session
            .entry(key)
            .and_then(|entry| Some((entry.remaining(now)?, entry)));
        let checked = fetched.and_then(|token| {
            let principal = self.rules.accept(session, key, &token)?;
            Entry::new(token, principal, now)
        });
        if *key == self.settings.first_resource().into() {
            let retry = checked.as_ref().err().map(|failure| failure.retry);
            session.set_needs_selector(retry == Some(Retry::WithSelector));
        }
        match (checked, held) {
            (Ok(new), Some((left, held)))
                if new.is_same_token(&held) || new.remaining(now) <= Some(left) =>
            {
                held.renew_below(renewal::after_same_token(left));
                Ok(held)
            }
            (Ok(new), _) => {
                tracing::debug!("got a token for {}", key.resource);
                let new = Arc::new(new);
                session.keep(key, Arc::clone(&new));
                Ok(new)
            }
            (Err(failure), held) => {
                let failure = failure.within(session.source.account().source);
                let asked_to_wait = if let Retry::After(pause) = failure.retry {
                    pause
                } else {
                    Duration::ZERO
                };
                session.remember_failure(
                    key,
                    failure.clone(),
                    now.steady + asked_to_wait.max(FAILURE_MEMORY),
                );
                if let Some((left, held)) = held {
                    held.renew_below(renewal::after_failure(left, asked_to_wait));
                    tracing::warn!(
                        "cannot renew the token for {}, which lasts {}s more: {failure}",
                        key.resource,
                        left.as_secs()
                    );
                } else if self.mode == Mode::Following {
                    tracing::info!("no token for {}: {failure}", key.resource);
                }
                Err(failure)
            }
        }
    }
}

/// No caller sees this: each asks again in the new session.
fn left_behind() -> Failure {
    Failure::source("the sign-in changed or the cache was flushed", "try again")
}
