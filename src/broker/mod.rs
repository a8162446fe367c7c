//! Serves tokens from the chosen source: cached, renewed, checked, and always within a deadline.

mod entry;
mod flight;
mod gate;
mod identity;
mod renewal;
mod session;
#[cfg(test)]
mod simulation;
mod stats;
mod subscriptions;
#[cfg(test)]
mod tests;
mod upkeep;

use std::future::Future;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, sleep, timeout_at};

pub use entry::Grant;
use entry::Moment;
use gate::Gate;
use identity::Rules;
use session::Session;
pub use stats::{Stats, UPSTREAM_BUCKETS};

use crate::config::{ALWAYS_LOGGED, Settings};
use crate::source::{Choice, Sources};
use crate::token::{Account, Ask, Code, Failure, Retry};

/// How long a failure is repeated before the source, or the machine, is asked again.
const FAILURE_MEMORY: Duration = Duration::from_secs(1);
/// The least time in which a second fetch is worth starting. A fetch gives up with less than this
/// to spare after its failure is forgotten, so the caller who started it never starts another.
const SECOND_FETCH: Duration = Duration::from_millis(1500);

/// The wall clock, which tests replace. Timeouts go by tokio's.
pub type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// Work that runs in a task of its own, so it outlives any one of those who wait for it.
type Pending<T> = Shared<BoxFuture<'static, Result<T, Failure>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// One run, one principal: tokens of any other are refused.
    Pinned,
    /// The daemon: it follows the user's sign-in.
    Following,
}

pub struct Broker {
    settings: Arc<Settings>,
    sources: Arc<dyn Sources>,
    mode: Mode,
    clock: Clock,
    rules: Rules,
    session: RwLock<Option<Arc<Session>>>,
    choosing: Mutex<Choosing>,
    /// Shared by all sessions, as the limits are the source's.
    gate: OnceLock<Gate>,
    stats: Stats,
    must_announce: AtomicBool,
}

enum Choosing {
    Idle,
    Busy(Pending<()>),
    Failed(Failure, Instant),
}

impl Broker {
    pub fn new(
        settings: Arc<Settings>,
        sources: Arc<dyn Sources>,
        mode: Mode,
        clock: Clock,
    ) -> Arc<Self> {
        let broker = Arc::new(Self {
            rules: Rules::new(Arc::clone(&settings)),
            settings,
            sources,
            mode,
            clock,
            session: RwLock::default(),
            choosing: Mutex::new(Choosing::Idle),
            gate: OnceLock::new(),
            stats: Stats::default(),
            must_announce: false.into(),
        });
        tokio::spawn(upkeep::renew_tokens_in_use(Arc::downgrade(&broker)));
        broker
    }

    /// The answer, if it needs no waiting.
    pub fn cached(self: &Arc<Self>, ask: &Ask) -> Option<Result<Grant, Failure>> {
        if let Err(refusal) = self.settings.allowed.resource(&ask.resource) {
            return Some(Err(refusal));
        }
        let session = self.current()?;
        let key = match self.rules.cache_key(&session, ask) {
            Ok(key) => key,
            Err(refusal) => return Some(Err(refusal)),
        };
        let now = self.now();
        let (key, grant) = match session.grant(&key, now) {
            Some(grant) => (key, grant),
            None => {
                let key = self.rules.key_before_first_token(&session, ask)?;
                let grant = session.grant(&key, now)?;
                (key, grant)
            }
        };
        if grant.entry().is_due(grant.remaining) {
            self.renew(&session, &key);
        }
        Some(self.rules.release(&session, ask, grant))
    }

    pub async fn token(self: &Arc<Self>, ask: &Ask, deadline: Instant) -> Result<Grant, Failure> {
        if let Some(answer) = self.cached(ask) {
            return answer;
        }
        let patience = deadline.min(self.deadline());
        let mut outcome = self.by(deadline, self.fetch(ask)).await;
        // A fetch runs out of time when its first caller does. One who came later has time left.
        while let Err(Failure {
            retry: Retry::After(asked),
            ..
        }) = outcome
        {
            let pause = asked.max(FAILURE_MEMORY);
            if Instant::now() + pause + SECOND_FETCH > patience {
                break;
            }
            sleep(pause).await;
            match timeout_at(deadline, self.fetch(ask)).await {
                Ok(later) => outcome = later,
                // The earlier cause says more than a bare timeout.
                Err(_) => break,
            }
        }
        outcome
    }

    /// Who we are, as shown by a token. With several managed identities and none named, that is
    /// only the source.
    pub async fn whoami(self: &Arc<Self>, deadline: Instant) -> Result<Account, Failure> {
        let outcome = self
            .token(&self.settings.first_resource().into(), deadline)
            .await;
        match outcome {
            Ok(grant) => Ok(Account {
                principal: grant.principal().clone(),
                ..self.account(deadline).await?
            }),
            Err(failure) if failure.retry == Retry::WithSelector => self.account(deadline).await,
            Err(failure) => Err(failure),
        }
    }

    /// Who we are, as far as is known without asking for a token.
    pub async fn account(self: &Arc<Self>, deadline: Instant) -> Result<Account, Failure> {
        Ok(self.by(deadline, self.session()).await?.account())
    }

    /// `whoami` before a run starts, when `az` may take all of its time.
    pub async fn sign_in(self: &Arc<Self>) -> Result<Account, Failure> {
        let deadline = self.deadline();
        let overtime = self
            .by(deadline, self.session())
            .await?
            .source
            .limits()
            .overtime;
        self.whoami(deadline.max(Instant::now() + overtime)).await
    }

    /// The deadline of a request that starts now.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.settings.request_timeout
    }

    /// Whether a token can be had at once. It starts no work.
    pub fn is_ready(&self) -> bool {
        self.time_to_expiry().is_some()
            || self
                .current()
                .is_some_and(|session| session.needs_selector())
    }

    /// What is left of the token that shows that the source works.
    pub fn time_to_expiry(&self) -> Option<Duration> {
        self.current()?
            .remaining(&self.settings.first_resource().into(), self.now())
    }

    pub fn flush(&self) {
        if let Some(session) = &mut *self.session.write() {
            *session = Arc::new(session.emptied(self.mode));
        }
    }

    /// What a caller who is still waiting is waiting for.
    pub fn waiting_for(&self) -> &'static str {
        // Finding any other source takes no time.
        self.session
            .read()
            .as_ref()
            .map_or("IMDS", |session| session.upstream())
    }

    /// For a run that began before any source was found: the identity is never left unsaid.
    pub fn announce_when_found(&self) {
        self.must_announce.store(true, Relaxed);
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    pub fn cached_tokens(&self) -> usize {
        self.current()
            .map_or(0, |session| session.entries().count())
    }

    async fn fetch(self: &Arc<Self>, ask: &Ask) -> Result<Grant, Failure> {
        let mut session = self.session().await?;
        loop {
            if let Some(answer) = self.cached(ask) {
                return answer;
            }
            let key = self.rules.cache_key(&session, ask)?;
            let fetched = self.flight(&session, &key)?.await;
            // After a flush or a new sign-in, what was fetched belongs to the past.
            let latest = self.session().await?;
            if Arc::ptr_eq(&latest, &session) {
                let grant = fetched?.grant(self.now()).ok_or_else(entry::expired)?;
                return self.rules.release(&session, ask, grant);
            }
            session = latest;
        }
    }

    async fn by<T>(
        &self,
        deadline: Instant,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let start = Instant::now();
        timeout_at(deadline, work)
            .await
            .unwrap_or_else(|_| Err(timed_out(self.waiting_for(), deadline - start)))
    }

    /// The session, after following any change of sign-in.
    fn current(&self) -> Option<Arc<Session>> {
        let session = self.session.read().clone()?;
        let successor = (self.mode == Mode::Following)
            .then(|| session.source.successor())
            .flatten();
        let Some(source) = successor else {
            return Some(session);
        };
        tracing::info!(
            "the sign-in of {} changed, so its cached tokens are dropped",
            session.upstream()
        );
        let next = Arc::new(Session::new(source));
        *self.session.write() = Some(Arc::clone(&next));
        Some(next)
    }

    /// False after a flush or a new sign-in.
    fn is_current(&self, session: &Arc<Session>) -> bool {
        self.current()
            .is_some_and(|current| Arc::ptr_eq(&current, session))
    }

    async fn session(self: &Arc<Self>) -> Result<Arc<Session>, Failure> {
        loop {
            match self.current() {
                Some(session) => return Ok(session),
                None => self.choice()?.await?,
            }
        }
    }

    fn choice(self: &Arc<Self>) -> Result<Pending<()>, Failure> {
        let mut choosing = self.choosing.lock();
        match &*choosing {
            Choosing::Busy(pending) => return Ok(pending.clone()),
            Choosing::Failed(failure, at) if at.elapsed() < FAILURE_MEMORY => {
                return Err(failure.clone());
            }
            _ => {}
        }
        let broker = Arc::clone(self);
        let pending = in_background(async move {
            let start = Instant::now();
            // Past every probe that a choice can make, so that a stuck one is not waited on for ever.
            let limit = (broker.settings.request_timeout + broker.settings.probe_timeout) * 6;
            let chosen = timeout_at(start + limit, broker.sources.choose())
                .await
                .unwrap_or_else(|_| Err(timed_out("the search for a source", limit)))
                .map(|choice| broker.adopt(choice, start.elapsed()));
            *broker.choosing.lock() = match &chosen {
                Ok(()) => Choosing::Idle,
                Err(failure) => Choosing::Failed(failure.clone(), Instant::now()),
            };
            chosen
        });
        *choosing = Choosing::Busy(pending.clone());
        Ok(pending)
    }

    fn adopt(&self, choice: Choice, took: Duration) {
        let session = Session::new(choice.source);
        if let Some(token) = choice.first_token {
            self.stats.count_upstream_call(true, took);
            // A refusal is remembered in the session, where the first caller finds it.
            let _ = self.settle(&session, &self.settings.first_resource().into(), Ok(token));
        }
        if self.must_announce.load(Relaxed) {
            tracing::info!(target: ALWAYS_LOGGED, "running as {}", session.account());
        }
        *self.session.write() = Some(Arc::new(session));
    }

    fn now(&self) -> Moment {
        Moment {
            wall: (self.clock)(),
            steady: Instant::now(),
        }
    }
}

fn in_background<T: Clone + Send + Sync + 'static>(
    work: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> Pending<T> {
    let stopped = |_| Err(Failure::source("the broker is stopping", "start it again"));
    tokio::spawn(work)
        .map(move |joined| joined.unwrap_or_else(stopped))
        .boxed()
        .shared()
}

fn timed_out(upstream: &str, waited: Duration) -> Failure {
    let waited = Duration::from_millis((waited.as_millis() as u64 + 50) / 100 * 100);
    Failure::new(
        Code::Timeout,
        format!("{upstream} did not answer within {waited:?}"),
        "try again, raise request_timeout, or run `azbroker doctor`",
    )
}
