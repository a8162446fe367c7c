//! What every command starts from: its settings, a runtime, and a broker.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::broker::{Broker, Mode};
use crate::client::{Client, Link};
use crate::config::{Flags, Mistake, Settings, base_url, profiles, read_key, setting};
use crate::endpoint::record_own_token;
use crate::env::{Env, Ledger};
use crate::log::{self, Prefix, showing_wait};
use crate::model::{Account, Claims, Failure, ProfileRef, Resource, Token};
use crate::os::blocking;
use crate::peer::cache::DaemonCache;
use crate::peer::{IfRunEnded, Outer, Peer, Request, take_exported_ids};
use crate::protocol::{profile_in, profile_url};
use crate::source::{self, Machine, SourceFinder};
use crate::vars;

/// This is added to `request_timeout`, so that a running broker's own reason arrives before we give up.
const MARGIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Context {
    /// All variables, as a child process would get them.
    pub env: Env,
    /// Those of them that the user has set, and what an earlier `env` or an outer run has done to them.
    pub own: Env,
    pub ledger: Ledger,
    pub settings: Arc<Settings>,
    pub flags: Flags,
    /// The user's variables that the profile replaces. They are no longer in `env`.
    pub overruled: Vec<&'static str>,
    /// A source's tokens may come from the user's daemon.
    pub uses_daemon_as_cache: bool,
}

impl Context {
    /// For a command that acts as its shell does. In a shell that evaluated `env -p`, that is as the profile.
    pub(crate) fn new(mut flags: Flags, env: Env, prefix: Prefix) -> Result<Self, Vec<Mistake>> {
        let own = env.users_own();
        let of_shell = env
            .text(vars::AZBROKER_URL)
            .and_then(|url| profile_in(&url));
        // `env -p` removed every credential, so one that a variable holds has been set since.
        let has_credential = || {
            let apart = Self::load(flags.clone(), env.clone());
            apart.is_ok_and(|it| it.request().credential().is_some_and(|name| own.has(name)))
        };
        let names_own = || {
            flags.has(setting::profile)
                || own.text(vars::AZBROKER_PROFILE).is_some()
                || (own.first(vars::credentials()).is_some() && has_credential())
        };
        let profile = match of_shell {
            Some(profile) if !names_own() => profile,
            _ => return Self::apart_from_shell(flags, env, prefix),
        };
        let refusal = |failure: Failure| {
            vec![Mistake {
                origin: vars::AZBROKER_URL.into(),
                problem: failure.with_fix(),
            }]
        };
        if profile.pin == Some(ProfileRef::SHUT_OUT) {
            return Err(refusal(ProfileRef::shut_out()));
        }
        let asks_for_another = profiles::WHO.iter().any(|setting| flags.has(setting));
        flags
            .values
            .insert(setting::profile.name, profile.name.to_string());
        flags.config = flags.config.or_else(|| env.path(vars::AZBROKER_CONFIG));
        if let Some(id) = env.text(vars::ARM_SUBSCRIPTION_ID) {
            flags
                .values
                .entry(setting::subscription_id.name)
                .or_insert(id);
        }
        let context = Self::apart_from_shell(flags, env, prefix)?;
        match profile.check_pin(profiles::pin(&context.settings)) {
            Err(failure) if !asks_for_another => Err(refusal(failure)),
            _ => Ok(context),
        }
    }

    /// For a command that sets something up, where an earlier `env` says nothing about what is wanted now.
    pub(crate) fn apart_from_shell(
        flags: Flags,
        env: Env,
        prefix: Prefix,
    ) -> Result<Self, Vec<Mistake>> {
        let context = Self::load(flags, env)?;
        blocking::fit_within(context.settings.request_timeout);
        log::start(context.settings.log_format, prefix, &context.env);
        Ok(context)
    }

    /// Reads the settings, and changes nothing in this process. This call blocks.
    pub(super) fn load(flags: Flags, env: Env) -> Result<Self, Vec<Mistake>> {
        let (own, ledger) = env.split();
        let mut settings = Settings::load(&flags, &own, &source::names())?;
        // Beside a new credential the user may have set an id to the very value that we had exported.
        if settings.profile.is_none() && own.first(vars::of_applications()).is_some() {
            take_exported_ids(&mut settings, &env);
        }
        let overruled =
            Vec::from_iter(profiles::overruled_variables(&settings).filter(|name| own.has(name)));
        Ok(Self {
            env: env.without(overruled.iter().copied()),
            own: own.without(overruled.iter().copied()),
            ledger,
            settings: Arc::new(settings),
            flags,
            overruled,
            uses_daemon_as_cache: true,
        })
    }

    pub(super) fn without_exports(&self) -> Self {
        Self {
            env: self.own.clone(),
            ledger: Ledger::default(),
            ..self.clone()
        }
    }

    pub(crate) fn patience(&self) -> Duration {
        self.settings.request_timeout + MARGIN
    }

    /// The broker that `AZBROKER_URL` names, unless this command asks for a sign-in of its own.
    pub(crate) fn link(&self) -> Result<Option<Link>, Failure> {
        let Some(link) = Link::from_env(&self.env) else {
            return Ok(None);
        };
        let fits = match &self.settings.profile {
            // A run of that very profile serves it, within the run's limits.
            Some(name) => {
                link.run.is_some()
                    && self.ledger.exported.contains(vars::AZBROKER_PROFILE)
                    && self.env.text(vars::AZBROKER_PROFILE).as_deref() == Some(name.as_str())
            }
            None => profile_in(&link.url).is_none(),
        };
        let signs_in = profiles::SIGN_INS.iter().any(|it| self.flags.has(it));
        (fits && !signs_in)
            .then(|| self.with_settings(link))
            .transpose()
    }

    pub(crate) fn request(&self) -> Request<'_> {
        Request {
            settings: &self.settings,
            flags: &self.flags,
            env: &self.env,
            own: &self.own,
            ledger: &self.ledger,
        }
    }

    /// The running broker that is this command's source, or `None` if it signs in by itself.
    pub(super) async fn outer(&self, if_ended: IfRunEnded) -> Result<Option<Outer>, Failure> {
        let (mut outer, patience) = (None, self.patience());
        if let Some(link) = self.link()? {
            outer = Outer::find(&Peer { link, patience }, self.request(), if_ended).await?;
        }
        if outer
            .as_ref()
            .is_none_or(|outer| outer.peer.link.run.is_none())
        {
            self.leave_run().await?;
        }
        Ok(outer)
    }

    /// Fails if this command is inside a run whose limits a sign-in of its own would get round.
    pub(crate) async fn leave_run(&self) -> Result<(), Failure> {
        leave_run(&self.env, self.patience()).await
    }

    /// The same, unless the command names no other sign-in than the run's.
    pub(crate) async fn keep_to_run(&self) -> Result<(), Failure> {
        if self.link()?.is_some_and(|link| link.run.is_some()) {
            return Ok(());
        }
        self.leave_run().await
    }

    /// A client for the broker at `--listen`, else at `AZBROKER_URL`, else at `listen`. A profile is always the daemon's.
    pub(crate) fn daemon(&self, patience: Duration) -> Result<Client, Failure> {
        let (profile, has_flag) = (&self.settings.profile, self.flags.has(setting::listen));
        let mut link = match Link::from_env(&self.env) {
            Some(link) if !has_flag && (profile.is_none() || link.run.is_none()) => link,
            _ => Link::at(base_url(self.settings.listen), &self.env),
        };
        if let Some(name) = profile {
            link.url = profile_url(&link.url, &name.into());
        }
        self.with_settings(link)?.client(patience)
    }

    /// A client for whoever holds the standard port. It ignores `AZBROKER_URL`, which may name a run.
    pub(crate) fn port_holder(&self, patience: Duration) -> Result<Client, Failure> {
        let link = Link::at(base_url(self.settings.listen), &self.env);
        self.with_settings(link)?.client(patience)
    }

    /// `key_file` outranks a daemon's exported key, which may have been rotated since. The exported
    /// `callers` is the broker's own, so only a flag outranks that.
    pub(crate) fn with_settings(&self, mut link: Link) -> Result<Link, Failure> {
        if let Some(path) = &self.settings.key_file
            && link.run.is_none()
        {
            link.key = Some(read_key(path)?);
        }
        if link.callers.is_none() || self.flags.has(setting::callers) {
            link.callers = Some(self.settings.callers);
        }
        Ok(link)
    }

    /// Also returns when the token that shows it was issued, if it says so.
    pub(crate) async fn whoami(&self) -> Result<(Account, Option<SystemTime>), Failure> {
        let (broker, settings) = self.broker_for_one_call(self.outer(IfRunEnded::Refuse).await?);
        let account = showing_source(&broker, broker.whoami(broker.deadline())).await?;
        let grant = broker
            .cached(&settings.first_resource().into())
            .and_then(Result::ok);
        Ok((
            account,
            grant.and_then(|grant| Claims::read(grant.secret()).issued_at),
        ))
    }

    /// Who we are, as far as is known without a token.
    pub(crate) async fn account(&self) -> Result<Account, Failure> {
        let (broker, _) = self.broker_for_one_call(self.outer(IfRunEnded::Refuse).await?);
        showing_source(&broker, broker.account(broker.deadline())).await
    }

    /// `resource` gets the settings, with the cloud of whichever broker answers.
    pub(crate) async fn token(
        &self,
        resource: impl FnOnce(&Settings) -> Result<Resource, Failure>,
    ) -> Result<(Resource, Token), Failure> {
        let outer = self.outer(IfRunEnded::Refuse).await?;
        // An outer broker records its own tokens.
        let is_unrecorded = outer.is_none();
        let (broker, settings) = self.broker_for_one_call(outer);
        let resource = resource(&settings)?;
        let outcome = showing_source(
            &broker,
            broker.token(&resource.clone().into(), broker.deadline()),
        )
        .await;
        if is_unrecorded {
            record_own_token(&settings, &resource, outcome.as_ref()).await?;
        }
        Ok((resource, outcome?.token()))
    }

    pub(super) fn broker_for_one_call(&self, outer: Option<Outer>) -> (Arc<Broker>, Arc<Settings>) {
        let settings = match &outer {
            Some(outer) => Arc::new(outer.settings_for_one_call()),
            None => Arc::clone(&self.settings),
        };
        (
            self.broker(Arc::clone(&settings), outer, Mode::Pinned),
            settings,
        )
    }

    /// A broker whose tokens come from `outer`, or else from this machine's sources. It needs a runtime.
    pub(super) fn broker(
        &self,
        settings: Arc<Settings>,
        outer: Option<Outer>,
        mode: Mode,
    ) -> Arc<Broker> {
        let finder: Arc<dyn SourceFinder> = match outer {
            Some(outer) => Arc::new(outer),
            None => {
                let mut machine = Machine::new(Arc::clone(&settings), &self.env);
                if self.uses_daemon_as_cache && mode == Mode::Pinned {
                    machine.cache =
                        Some(Arc::new(DaemonCache::new(Arc::clone(&settings), &self.env)));
                }
                Arc::new(machine)
            }
        };
        Broker::new(settings, finder, mode, Arc::new(SystemTime::now))
    }
}

/// Fails if `env` belongs to a run with limits.
pub(crate) async fn leave_run(env: &Env, patience: Duration) -> Result<(), Failure> {
    match Peer::live_run(env, patience).await {
        Some(run) => run.leave().await,
        None => Ok(()),
    }
}

pub(crate) async fn showing_source<T>(broker: &Broker, work: impl Future<Output = T>) -> T {
    showing_wait(|| broker.waiting_for().into(), work).await
}

pub(crate) fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let mut outcome = None;
    run_to_end(Box::pin(async { outcome = Some(work.await) }))?;
    outcome.expect("the work has ended")
}

/// One thread is enough, because a broker only waits or copies a token.
/// It is not generic, so that the binary has one copy of the runtime's loop.
fn run_to_end(work: Pin<Box<dyn Future<Output = ()> + '_>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        // Idle threads take work in turn. With the default of 10 s, one check a second would keep ten alive.
        .thread_keep_alive(Duration::from_secs(2))
        .build();
    let runtime = runtime.map_err(|error| {
        Failure::system(
            format!("cannot start: {error}"),
            "raise the limit on open files",
        )
    })?;
    runtime.block_on(work);
    // A stalled call cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    Ok(())
}
