//! What the broker does when nobody is asking.

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::sleep;

use super::{Broker, FAILURE_MEMORY};
use crate::model::Account;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Renewal goes by remaining life and keeps no timer for each token, so it stays right after a laptop has
/// slept.
pub(crate) async fn renew_tokens_in_use(broker: Weak<Broker>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let Some(broker) = broker.upgrade() else {
            return;
        };
        drop(broker.follow_sign_in(broker.deadline()).await);
        let Some(session) = broker.current() else {
            continue;
        };
        let now = broker.now();
        let mut due = Vec::new();
        for (key, entry) in session.entries() {
            match entry.remaining(now) {
                Some(remaining) if entry.is_due(remaining) => {
                    due.push((remaining, entry.serial(), key))
                }
                Some(_) => {}
                None => session.forget(&key),
            }
        }
        // Only a few renewals run at once, so the tokens nearest to expiry go first.
        due.sort_unstable_by_key(|(remaining, serial, _)| (*remaining, *serial));
        for (_, _, key) in due {
            broker.renew(&session, &key);
        }
    }
}

impl Broker {
    /// Holds one token at all times, so that readiness is known without asking, and logs who we are
    /// whenever that changes.
    pub(crate) async fn keep_ready(self: Arc<Self>) -> Infallible {
        let mut told: Option<Result<Account, String>> = None;
        let mut pause = FAILURE_MEMORY;
        loop {
            let state = self.whoami(self.deadline()).await;
            let state = state.map_err(|failure| failure.with_fix());
            if told.as_ref() != Some(&state) {
                match &state {
                    Ok(account) => tracing::info!(source = %account.source, "serving as {account}"),
                    Err(why) => tracing::warn!("not ready: {why}"),
                }
            }
            pause = if self.time_to_expiry().is_some() {
                FAILURE_MEMORY
            } else {
                (pause * 2).min(LONGEST_PAUSE)
            };
            told = Some(state);
            self.pause_unless_signed_in(pause).await;
        }
    }

    /// Ends early when the sign-in changes, or when a caller's request has found a source.
    async fn pause_unless_signed_in(&self, pause: Duration) {
        let before = self.current();
        for _ in 0..pause.as_secs() {
            sleep(Duration::from_secs(1)).await;
            drop(self.follow_sign_in(self.deadline()).await);
            if self.current().as_ref().map(Arc::as_ptr) != before.as_ref().map(Arc::as_ptr) {
                return;
            }
        }
    }
}
