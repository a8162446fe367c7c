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

use super::entry::{Entry, Grant, Moment};
use super::{Mode, Pending};
use crate::source::Source;
use crate::token::{Account, Ask, Failure, Id, Listing, Principal, Retry, SourceName};

pub const CACHE_LIMIT: u64 = 1024;

pub struct Session {
    pub source: Arc<dyn Source>,
    pub known: Arc<Known>,
    pub flights: Mutex<HashMap<Ask, Pending<Arc<Entry>>>>,
    /// ARM's list, and until when it is good.
    pub subscriptions: tokio::sync::Mutex<Option<(Listing, Instant)>>,
    tokens: Cache<Ask, Arc<Entry>>,
    /// Apart from the tokens, so that requests for nonsense push none of them out.
    failures: Mutex<HashMap<Ask, (Failure, Instant)>>,
    needs_selector: AtomicBool,
}

/// What tokens have shown of the principal.
#[derive(Default)]
pub struct Known {
    pub at_home: OnceLock<Principal>,
    /// Its object id in each tenant. `None` is its own.
    pub object_ids: Mutex<HashMap<Option<Id>, Id>>,
}

impl Session {
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self {
            source,
            known: Arc::default(),
            flights: Mutex::default(),
            subscriptions: tokio::sync::Mutex::default(),
            // Least recently used, because moka's default may turn a new token away when it is full.
            tokens: Cache::builder()
                .max_capacity(CACHE_LIMIT)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
            failures: Mutex::default(),
            needs_selector: false.into(),
        }
    }

    /// This session with no tokens. A run keeps its principal even so.
    pub fn emptied(&self, mode: Mode) -> Self {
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

    pub fn account(&self) -> Account {
        Account {
            principal: self.principal().clone(),
            ..self.source.account().clone()
        }
    }

    pub fn principal(&self) -> &Principal {
        self.known
            .at_home
            .get()
            .unwrap_or(&self.source.account().principal)
    }

    /// What the source asks, by the name that users know it by.
    pub fn upstream(&self) -> &'static str {
        match self.source.account().source {
            SourceName::ClientCertificate | SourceName::ClientSecret => "Entra",
            SourceName::Oidc => "Entra or the OIDC issuer",
            SourceName::ManagedIdentity => "the managed identity endpoint (IMDS or the host's own)",
            SourceName::AzureCli => "az",
            SourceName::Azd => "azd",
            SourceName::Emulator => "the emulator",
        }
    }

    pub fn grant(&self, key: &Ask, now: Moment) -> Option<Grant> {
        self.tokens.get(key)?.grant(now)
    }

    pub fn remaining(&self, key: &Ask, now: Moment) -> Option<Duration> {
        self.tokens.get(key)?.remaining(now)
    }

    pub fn entry(&self, key: &Ask) -> Option<Arc<Entry>> {
        self.tokens.get(key)
    }

    pub fn entries(&self) -> impl Iterator<Item = (Arc<Ask>, Arc<Entry>)> {
        self.tokens.run_pending_tasks();
        self.tokens.iter()
    }

    pub fn keep(&self, key: &Ask, entry: Arc<Entry>) {
        self.failures.lock().remove(key);
        self.tokens.insert(key.clone(), entry);
    }

    pub fn forget(&self, key: &Ask) {
        self.tokens.invalidate(key);
    }

    pub fn remember_failure(&self, key: &Ask, failure: Failure, until: Instant) {
        let (mut failures, now) = (self.failures.lock(), Instant::now());
        failures.retain(|_, (_, until)| now < *until);
        if (failures.len() as u64) < CACHE_LIMIT {
            failures.insert(key.clone(), (failure, until));
        }
    }

    /// A passing one says how long it will still be repeated.
    pub fn recent_failure(&self, key: &Ask) -> Option<Failure> {
        let (failure, until) = self.failures.lock().get(key)?.clone();
        let left = until.duration_since(Instant::now());
        (!left.is_zero()).then(|| match failure.retry {
            Retry::After(_) => failure.retry(Retry::After(left)),
            _ => failure,
        })
    }

    /// The host has identities, but serves only requests that pick one.
    pub fn needs_selector(&self) -> bool {
        self.needs_selector.load(Relaxed)
    }

    pub fn set_needs_selector(&self, needed: bool) {
        self.needs_selector.store(needed, Relaxed);
    }
}
