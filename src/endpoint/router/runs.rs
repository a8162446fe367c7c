//! The runs that the holder of the port knows of.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::relay;
use crate::model::{Failure, RunId};
use crate::os::blocking::inspect_system;
use crate::protocol::Registration;

const RUN_LIMIT: usize = 1024;
/// A run that was turned away tries again well within this time, for as long as it lives.
const TURNED_AWAY_FOR: Duration = Duration::from_secs(6);

/// The runs that a caller could belong to without our knowing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Among {
    All,
    /// Those whose command we cannot see, so that no ancestry would show it.
    Unseen,
}

#[derive(Default)]
pub(super) struct Runs {
    /// A run stays listed for a while after it has ended. Its broker then refuses what we relay.
    listed: Mutex<Vec<Listed>>,
    /// This stays true, because a run's processes can outlive it.
    has_met_any: AtomicBool,
    turned_away_at: Mutex<Option<Instant>>,
}

#[derive(Clone)]
struct Listed {
    run: Registration,
    /// We have seen its command alive. In another pid namespace we never do.
    is_seen: bool,
}

impl Runs {
    pub(super) fn has_met_any(&self) -> bool {
        self.has_met_any.load(Relaxed)
    }

    /// A live run could not register.
    pub(super) fn note_turned_away(&self) {
        self.has_met_any.store(true, Relaxed);
        *self.turned_away_at.lock() = Some(Instant::now());
    }

    /// Returns whether the run is new. A listed one keeps its first registration.
    pub(super) fn add(&self, run: Registration) -> Result<bool, Failure> {
        self.has_met_any.store(true, Relaxed);
        let mut listed = self.listed.lock();
        if listed.iter().any(|known| known.run.id == run.id) {
            return Ok(false);
        }
        if listed.len() >= RUN_LIMIT {
            return Err(Failure::system(
                format!("the limit of {RUN_LIMIT} runs share the port"),
                "start fewer at once",
            ));
        }
        let is_seen = false;
        listed.push(Listed { run, is_seen });
        Ok(true)
    }

    pub(super) fn all(&self) -> Vec<Registration> {
        Vec::from_iter(self.listed.lock().iter().map(|known| known.run.clone()))
    }

    pub(super) fn find(&self, is_it: impl Fn(&Registration) -> bool) -> Option<Registration> {
        let listed = self.listed.lock();
        listed
            .iter()
            .map(|known| &known.run)
            .find(|run| is_it(run))
            .cloned()
    }

    /// Whether one of those runs is live, is not `own`, and has an identity or limits of its own.
    pub(super) async fn has_live(&self, among: Among, own: Option<RunId>) -> bool {
        let counts = |known: &Listed| {
            let id = known.run.id;
            let is_like_holder = own.map_or(id.mirrors_daemon, |own| own == id);
            !is_like_holder && (among == Among::All || !known.is_seen)
        };
        let has_listed = || self.listed.lock().iter().any(counts);
        if has_listed() {
            self.forget_ended().await;
        }
        let turned_away_at = *self.turned_away_at.lock();
        has_listed() || turned_away_at.is_some_and(|at| at.elapsed() < TURNED_AWAY_FOR)
    }

    /// A run that we cannot see is asked. Where neither way gives an answer, it stays listed.
    pub(super) async fn forget_ended(&self) {
        let before = self.listed.lock().clone();
        let look = |known: Listed| (known.run.command.is_alive(), known);
        let looked = inspect_system(move || Vec::from_iter(before.into_iter().map(look))).await;
        let update = async |(is_alive, before): (bool, Listed)| {
            let id = before.run.id;
            if is_alive {
                let mut listed = self.listed.lock();
                let same = listed.iter_mut().filter(|known| known.run.id == id);
                same.for_each(|known| known.is_seen = true);
            } else if before.is_seen || relay::has_ended(id).await {
                self.listed.lock().retain(|known| known.run.id != id);
            }
        };
        join_all(looked.into_iter().flatten().map(update)).await;
    }
}

/// Routers know a run's key only by this digest.
pub(crate) fn digest_of(key: &[u8]) -> Vec<u8> {
    digest(&SHA256, key).as_ref().to_vec()
}
