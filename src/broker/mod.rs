//! Serves tokens from the chosen source: cached, renewed, checked, and always within a deadline.

mod assertions;
mod entry;
mod flight;
mod gate;
mod identity;
mod other_clients;
mod renewal;
mod session;
#[cfg(test)]
mod simulation;
mod stats;
mod subscriptions;
#[cfg(test)]
mod tests;
mod upkeep;

use std::collections::HashMap;
use std::future::Future;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::{Mutex, RwLock};
use tokio::time::{Instant, sleep, timeout_at};

pub(crate) use entry::Grant;
use entry::Moment;
use gate::Gate;
use identity::Rules;
use session::Session;
pub(crate) use stats::{ByOutcome, Stats};

use crate::config::{ALWAYS_LOGGED, Cloud, Settings};
use crate::model::{Account, Ask, Claims, Code, Failure, Id, Reason, Retry};
use crate::policy;
use crate::source::{Choice, SignInWatch, SourceFinder};

/// How long callers get a remembered failure before we try again.
const FAILURE_MEMORY: Duration = Duration::from_secs(1);
/// A caller starts a second fetch only with this much time left. It exceeds the longest pause of
/// `Backoff` plus `LAST_TRY`, less `FAILURE_MEMORY`, so the caller whose own fetch ran out of time
/// never starts another.
const SECOND_FETCH: Duration = Duration::from_millis(1500);

/// Azure says that IMDS is back within this time.
const HOST_UPDATE: Duration = Duration::from_secs(70);

/// The wall clock, which tests replace. Timeouts use tokio's monotonic clock.
pub(crate) type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// Work that runs in a task of its own, so it outlives any one of those who wait for it.
type Pending<T> = Shared<BoxFuture<'static, Result<T, Failure>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// A run keeps its first principal, and refuses the tokens of any other.
    Pinned,
    /// The daemon follows the user's sign-in.
    Following,
}

pub(crate) struct Broker {
    settings: Arc<Settings>,
    finder: Arc<dyn SourceFinder>,
    mode: Mode,
    clock: Clock,
    rules: Rules,
    session: RwLock<Option<Arc<Session>>>,
    choosing: Mutex<Choosing>,
    /// All sessions share one gate, because the rate limits belong to the source.
    gate: OnceLock<Gate>,
    stats: Stats,
    must_announce: AtomicBool,
    delegates: Mutex<HashMap<Id, Arc<Broker>>>,
    /// This broker is itself a delegate.
    is_other_client: bool,
}

enum Choosing {
    Idle,
    Busy(Pending<()>),
    Failed(Failure, Instant),
}

impl Broker {
    pub(crate) fn new(
        settings: Arc<Settings>,
        finder: Arc<dyn SourceFinder>,
        mode: Mode,
        clock: Clock,
    ) -> Arc<Self> {
        Self::idle(settings, finder, mode, clock).start()
    }

    fn idle(
        settings: Arc<Settings>,
        finder: Arc<dyn SourceFinder>,
        mode: Mode,
        clock: Clock,
    ) -> Self {
        Self {
            rules: Rules::new(Arc::clone(&settings)),
            settings,
            finder,
            mode,
            clock,
            session: RwLock::default(),
            choosing: Mutex::new(Choosing::Idle),
            gate: OnceLock::new(),
            stats: Stats::default(),
            must_announce: false.into(),
            delegates: Mutex::default(),
            is_other_client: false,
        }
    }

    fn start(self) -> Arc<Self> {
        let broker = Arc::new(self);
        tokio::spawn(upkeep::renew_tokens_in_use(Arc::downgrade(&broker)));
        broker
    }

    /// Whether `follow_sign_in` has any work to do. This is cheap, so a burst of requests can skip it.
    pub(crate) fn is_sign_in_check_due(&self) -> bool {
        self.current()
            .is_some_and(|session| session.source.watch().is_some_and(SignInWatch::is_due))
    }

    /// Looks for a change of sign-in, off the event loop.
    pub(crate) async fn follow_sign_in(&self, deadline: Instant) -> Result<(), Failure> {
        if self.is_sign_in_check_due()
            && let Some(session) = self.current()
            && let Some(watch) = session.source.watch()
        {
            let check = async {
                match self.mode {
                    Mode::Following => watch.check(&*session.source).await,
                    // The new sign-in may be the one with MFA that the old tokens lack.
                    Mode::Pinned if watch.has_signed_in_again(&*session.source).await => {
                        self.flush()
                    }
                    Mode::Pinned => {}
                }
            };
            self.with_deadline(deadline, check.map(Ok)).await?;
        }
        Ok(())
    }

    /// Whether `follow_sign_in` has seen a run's own account go since this was last asked.
    pub(crate) fn has_sign_in_gone(&self) -> bool {
        self.current()
            .is_some_and(|session| session.source.watch().is_some_and(SignInWatch::has_gone))
    }

    /// The answer, if it needs no waiting. Call `follow_sign_in` first.
    pub(crate) fn cached(self: &Arc<Self>, ask: &Ask) -> Option<Result<Grant, Failure>> {
        if let Err(refusal) = policy::allow_resource(&self.settings, &ask.resource) {
            return Some(Err(refusal));
        }
        let session = self.current()?;
        match self.delegate(&session, ask) {
            Ok(Some(delegate)) => return delegate.cached(ask),
            Ok(None) => {}
            Err(refusal) => return Some(Err(refusal)),
        }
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
        Some(self.rules.authorize(&session, ask, grant))
    }

    pub(crate) async fn token(
        self: &Arc<Self>,
        ask: &Ask,
        deadline: Instant,
    ) -> Result<Grant, Failure> {
        self.follow_sign_in(deadline).await?;
        if let Some(answer) = self.cached(ask) {
            return answer;
        }
        if ask.selector.is_some() && self.mode == Mode::Pinned {
            let session = self.with_deadline(deadline, self.session()).await?;
            if let Some(delegate) = self.delegate(&session, ask)? {
                return Box::pin(delegate.token(ask, deadline)).await;
            }
        }
        let patience = deadline.min(self.deadline());
        let mut outcome = self.with_deadline(deadline, self.fetch(ask)).await;
        // A shared fetch ends at its first caller's deadline. A caller who joined later may have time for
        // another.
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
                // The first fetch's failure is kept, since it says more than a timeout.
                Err(_) => break,
            }
        }
        outcome
    }

    /// Returns our identity as a token shows it. On a host with several managed identities and none named,
    /// only the source is known.
    pub(crate) async fn whoami(self: &Arc<Self>, deadline: Instant) -> Result<Account, Failure> {
        let outcome = self
            .token(&self.settings.first_resource().into(), deadline)
            .await;
        match outcome {
            Ok(grant) => Ok(Account {
                principal: grant.principal().clone(),
                lacks_mfa: self.settings.cloud == Cloud::PUBLIC
                    && self.settings.first_resource() == self.settings.arm_url
                    && Claims::read(grant.secret()).lacks_mfa,
                ..self.account(deadline).await?
            }),
            Err(failure) if failure.reason == Reason::NeedsSelector => self.account(deadline).await,
            Err(failure) => Err(failure),
        }
    }

    /// Who we are, as far as is known without asking for a token.
    pub(crate) async fn account(self: &Arc<Self>, deadline: Instant) -> Result<Account, Failure> {
        let session = self.with_deadline(deadline, self.session()).await?;
        let mut account = Account {
            other_clients: self.other_clients(&session),
            ..session.account()
        };
        policy::check(&self.settings, account.kind, &account.principal, None)?;
        if let Some(wanted) = &self.settings.subscription_id
            && account.subscription_id.is_none()
        {
            account = account.in_subscription(Some(
                self.subscription_named(&session, wanted, deadline).await?,
            ));
        }
        account.profile = self.settings.profile.clone().or(account.profile);
        account.has_other_tenants |=
            session.source.capabilities().spans_tenants && self.settings.allow_tenants.len() > 1;
        Ok(account)
    }

    /// Like `whoami`, but `az` gets its whole time limit, and an update of IMDS is waited out. It is
    /// for the start of a run.
    pub(crate) async fn sign_in(self: &Arc<Self>) -> Result<Account, Failure> {
        let (end, mut is_told) = (Instant::now() + HOST_UPDATE, false);
        loop {
            match self.try_sign_in().await {
                Err(failure) if failure.reason == Reason::HostUpdating && Instant::now() < end => {
                    if !std::mem::replace(&mut is_told, true) {
                        tracing::warn!("{failure}; waiting up to {HOST_UPDATE:?} for it");
                    }
                    sleep(FAILURE_MEMORY).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn try_sign_in(self: &Arc<Self>) -> Result<Account, Failure> {
        let deadline = self.deadline();
        let overtime = self
            .with_deadline(deadline, self.session())
            .await?
            .source
            .capabilities()
            .overtime;
        self.whoami(deadline.max(Instant::now() + overtime)).await
    }

    /// The deadline of a request that starts now.
    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.settings.request_timeout
    }

    /// Whether a token can be had at once. It starts no work.
    pub(crate) fn is_ready(&self) -> bool {
        self.time_to_expiry().is_some()
            || self
                .current()
                .is_some_and(|session| session.needs_selector())
    }

    /// The remaining life of the token for `Settings::first_resource`, which decides readiness.
    pub(crate) fn time_to_expiry(&self) -> Option<Duration> {
        self.current()?
            .remaining(&self.settings.first_resource().into(), self.now())
    }

    /// Call this before `flush`, or a request in between would cache the other broker's old token again.
    pub(crate) async fn flush_upstream(&self) -> Result<(), Failure> {
        let own = self
            .current()
            .map(|session| session.source.account().clone());
        self.finder.flush(own.as_ref()).await
    }

    pub(crate) fn flush(&self) {
        self.delegates
            .lock()
            .values()
            .for_each(|delegate| delegate.flush());
        if let Some(session) = &mut *self.session.write() {
            *session = Arc::new(session.emptied(self.mode));
        }
    }

    /// Names the upstream that is holding up a request, for messages.
    pub(crate) fn waiting_for(&self) -> &'static str {
        match &*self.session.read() {
            Some(session) => session.upstream(),
            None => self.finder.waiting_for(),
        }
    }

    /// Logs the identity once a source is found, for a run that began with none.
    pub(crate) fn announce_when_found(&self) {
        self.must_announce.store(true, Relaxed);
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn mode(&self) -> Mode {
        self.mode
    }

    pub(crate) fn stats(&self) -> &Stats {
        &self.stats
    }

    pub(crate) fn cached_tokens(&self) -> usize {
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
            // After a flush or a new sign-in, the fetched token must not be served.
            let latest = self.session().await?;
            if Arc::ptr_eq(&latest, &session) {
                let grant = fetched?.grant(self.now()).ok_or_else(entry::expired)?;
                return self.rules.authorize(&session, ask, grant);
            }
            session = latest;
        }
    }

    async fn with_deadline<T>(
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
            upstream = session.upstream(),
            "the sign-in of {} changed, so its cached tokens are dropped",
            session.upstream()
        );
        let next = Arc::new(Session::new(source));
        *self.session.write() = Some(Arc::clone(&next));
        Some(next)
    }

    /// Returns false once a flush or a new sign-in has replaced the session.
    fn is_current(&self, session: &Arc<Session>) -> bool {
        self.current()
            .is_some_and(|current| Arc::ptr_eq(&current, session))
    }

    async fn session(self: &Arc<Self>) -> Result<Arc<Session>, Failure> {
        self.follow_sign_in(self.deadline()).await?;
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
            // The limit is longer than all probes together, so it ends only a probe that is stuck.
            let limit = (broker.settings.request_timeout + broker.settings.probe_timeout) * 6;
            let chosen = timeout_at(start + limit, broker.finder.choose())
                .await
                .unwrap_or_else(|_| Err(timed_out("the search for a source", limit)))
                .map(|choice| broker.adopt(choice, start.elapsed()));
            *broker.choosing.lock() = match &chosen {
                Ok(_) => Choosing::Idle,
                Err(failure) => Choosing::Failed(failure.clone(), Instant::now()),
            };
            match &chosen {
                Ok(None) => {}
                Ok(Some(first_fetch)) => broker.finder.note(first_fetch.as_ref().err()).await,
                Err(failure) => broker.finder.note(Some(failure)).await,
            }
            chosen.map(drop)
        });
        *choosing = Choosing::Busy(pending.clone());
        Ok(pending)
    }

    /// Returns what became of the token that came with the choice, if one did.
    fn adopt(&self, choice: Choice, took: Duration) -> Option<Result<(), Failure>> {
        let session = Session::new(choice.source);
        let first_fetch = choice.first_token.map(|token| {
            self.stats.count_upstream_call(true, took);
            // A refusal is remembered in the session, where the first caller finds it.
            let ask = self.settings.first_resource().into();
            self.settle(&session, &ask, Ok(token)).map(drop)
        });
        if self.must_announce.load(Relaxed) {
            let account = session.account();
            tracing::info!(target: ALWAYS_LOGGED, source = %account.source, "running as {account}");
        }
        *self.session.write() = Some(Arc::new(session));
        first_fetch
    }

    fn now(&self) -> Moment {
        Moment {
            wall: (self.clock)(),
            monotonic: Instant::now(),
        }
    }
}

fn in_background<T: Clone + Send + Sync + 'static>(
    work: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> Pending<T> {
    let stopped = |_| {
        Err(Failure::upstream(
            "the broker is stopping",
            "start it again",
        ))
    };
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
