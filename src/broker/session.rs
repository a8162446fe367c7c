//! One sign-in and all that is remembered under it. A new sign-in starts with nothing, so no token
//! can reach the wrong identity's callers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::entry::{CachedToken, Grant, Moment};
use super::{Mode, Pending};
use crate::model::{Account, Ask, Failure, Id, Listing, Principal, Retry, Subscription};
use crate::source::Source;

pub(crate) const CACHE_LIMIT: u64 = 1024;

pub(crate) struct Session {
    pub source: Arc<dyn Source>,
    pub known: Arc<Known>,
    pub flights: Mutex<HashMap<Ask, Pending<Arc<CachedToken>>>>,
    /// The lists of subscriptions, by the further tenants that each covers.
    pub listings: tokio::sync::Mutex<HashMap<Vec<Id>, KeptListing>>,
    tokens: Cache<Ask, Arc<CachedToken>>,
    /// These are kept apart from the tokens, so that bad requests evict no token.
    failures: Mutex<HashMap<Ask, (Failure, Instant)>>,
    needs_selector: AtomicBool,
}

pub(crate) struct KeptListing {
    pub listing: Listing,
    /// When the last attempt to list them ended.
    pub asked: Instant,
    pub until: Instant,
}

/// What tokens have shown of the principal.
#[derive(Default)]
pub(crate) struct Known {
    pub at_home: OnceLock<Principal>,
    /// The subscription that the settings give by name.
    pub named_subscription: OnceLock<Subscription>,
    /// The principal's object id in each tenant. The key `None` is its home tenant.
    pub object_ids: Mutex<HashMap<Option<Id>, Id>>,
}

impl Session {
    pub(crate) fn new(source: Arc<dyn Source>) -> Self {
        Self {
            source,
            known: Arc::default(),
            flights: Mutex::default(),
            listings: tokio::sync::Mutex::default(),
            // We evict the least recently used token, because moka's default policy may reject a new one
            // when the cache is full.
            tokens: Cache::builder()
                .max_capacity(CACHE_LIMIT)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
            failures: Mutex::default(),
            needs_selector: false.into(),
        }
    }

    /// Returns a copy of this session with no tokens. A run's principal stays pinned.
    pub(crate) fn emptied(&self, mode: Mode) -> Self {
        let known = if mode == Mode::Pinned {
            Arc::clone(&self.known)
        } else {
            Arc::default()
        };
        Self {
            known,
            ..Self::new(Arc::clone(&self.source))
        }
    }

    pub(crate) fn account(&self) -> Account {
        Account {
            principal: self.principal().clone(),
            ..self.source.account().clone()
        }
    }

    pub(crate) fn principal(&self) -> &Principal {
        self.known
            .at_home
            .get()
            .unwrap_or(&self.source.account().principal)
    }

    pub(crate) fn upstream(&self) -> &'static str {
        self.source.capabilities().upstream
    }

    pub(crate) fn grant(&self, key: &Ask, now: Moment) -> Option<Grant> {
        self.tokens.get(key)?.grant(now)
    }

    pub(crate) fn remaining(&self, key: &Ask, now: Moment) -> Option<Duration> {
        self.tokens.get(key)?.remaining(now)
    }

    pub(crate) fn entry(&self, key: &Ask) -> Option<Arc<CachedToken>> {
        self.tokens.get(key)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (Arc<Ask>, Arc<CachedToken>)> {
        self.tokens.run_pending_tasks();
        self.tokens.iter()
    }

    pub(crate) fn keep(&self, key: &Ask, entry: Arc<CachedToken>) {
        self.failures.lock().remove(key);
        self.tokens.insert(key.clone(), entry);
    }

    pub(crate) fn forget(&self, key: &Ask) {
        self.tokens.invalidate(key);
    }

    pub(crate) fn remember_failure(&self, key: &Ask, failure: Failure, until: Instant) {
        let (mut failures, now) = (self.failures.lock(), Instant::now());
        failures.retain(|_, (_, until)| now < *until);
        if (failures.len() as u64) < CACHE_LIMIT {
            failures.insert(key.clone(), (failure, until));
        }
    }

    /// A transient one says how long it will still be repeated.
    pub(crate) fn recent_failure(&self, key: &Ask) -> Option<Failure> {
        let (failure, until) = self.failures.lock().get(key)?.clone();
        let left = until.duration_since(Instant::now());
        (!left.is_zero()).then(|| match failure.retry {
            Retry::After(_) => failure.retry(Retry::After(left)),
            _ => failure,
        })
    }

    /// The host has identities, but serves only requests that pick one.
    pub(crate) fn needs_selector(&self) -> bool {
        self.needs_selector.load(Relaxed)
    }

    pub(crate) fn set_needs_selector(&self, needed: bool) {
        self.needs_selector.store(needed, Relaxed);
    }
}
