//! The daemon's broker for each profile. They follow the settings file without a restart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::broker::{Broker, Mode};
use crate::client::{ProfileKeys, ProfileSecret};
use crate::config::{Flags, Settings, SettingsFile, profiles, setting};
use crate::endpoint::ProfileBrokers;
use crate::env::Env;
use crate::model::{Failure, ProfileName, ProfileRef, one_line};
use crate::os::blocking;
use crate::os::stamp::{self, Stamp};
use crate::source::{self, Machine};

/// The files are followed in the background, so that no request for a known profile waits for them.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// A file that is cut off between two lines is valid TOML, so only being left alone shows that it is whole.
const QUIET_TIME: Duration = Duration::from_millis(50);

type Profiles = BTreeMap<ProfileName, Result<Profile, Failure>>;

struct Profile {
    settings: Arc<Settings>,
    /// It is started by its first request.
    broker: OnceLock<Arc<Broker>>,
}

pub(crate) struct DaemonProfiles {
    flags: Flags,
    env: Env,
    file: Option<PathBuf>,
    keys: ProfileKeys,
    /// The file as it was last read. Its lock also keeps reloads apart.
    read: tokio::sync::Mutex<Option<Stamp>>,
    is_stalled: AtomicBool,
    profiles: Mutex<Profiles>,
    secret: Mutex<Option<ProfileSecret>>,
    have_existed: AtomicBool,
}

impl DaemonProfiles {
    /// `flags` and `env` are the daemon's, as it was started.
    pub(crate) async fn open(flags: &Flags, env: &Env) -> Arc<Self> {
        let (flags, env) = profiles::below_profiles(flags, env);
        let env = env.users_own();
        let opened = Arc::new(Self {
            file: flags.file(&env),
            keys: ProfileKeys::of(&env),
            read: None.into(),
            is_stalled: false.into(),
            profiles: Mutex::default(),
            secret: Mutex::default(),
            have_existed: false.into(),
            flags,
            env,
        });
        opened.follow_file().await;
        opened.follow_secret().await;
        let following = Arc::clone(&opened);
        tokio::spawn(async move {
            loop {
                sleep(CHECK_INTERVAL).await;
                following.follow_file().await;
                following.follow_secret().await;
            }
        });
        opened
    }

    /// A file that has stopped answering counts as unchanged.
    async fn follow_secret(&self) {
        if let Ok(secret) = self.keys.stored(self.have_existed(), stamp::PATIENCE).await {
            *self.secret.lock() = secret;
        }
    }

    async fn follow_file(&self) {
        let mut read = self.read.lock().await;
        let Some(stamp) = self.stamp().await.filter(|stamp| Some(*stamp) != *read) else {
            return;
        };
        if read.is_some() {
            sleep(QUIET_TIME).await;
        }
        let (flags, env) = (self.flags.clone(), self.env.clone());
        let has_working = self.profiles.lock().values().any(Result::is_ok);
        let load = move |_: &Path| load(&flags, &env, has_working);
        let loaded = blocking::run(Path::new("the settings file"), load).await;
        let was_stalled = self.is_stalled.swap(loaded.is_err(), Relaxed);
        match loaded {
            Err(stalled) if !was_stalled => return tell_unusable(&stalled.to_string()),
            Err(_) => return,
            Ok(_) if self.stamp().await != Some(stamp) => return,
            Ok(Ok(loaded)) => self.adopt(loaded),
            Ok(Err(why)) => tell_unusable(&why),
        }
        *read = Some(stamp);
    }

    /// `None` if there is no file to follow, or it is stalled.
    async fn stamp(&self) -> Option<Stamp> {
        blocking::run_within(stamp::PATIENCE, self.file.as_ref()?, Stamp::of)
            .await
            .ok()
    }

    /// A profile whose settings are unchanged keeps its broker, and so its tokens.
    fn adopt(&self, mut loaded: Profiles) {
        let mut profiles = self.profiles.lock();
        for (name, new) in &mut loaded {
            match (new, profiles.remove(name)) {
                (Ok(new), Some(Ok(old))) if old.settings == new.settings => *new = old,
                (Ok(_), _) => {}
                (Err(failure), _) => tracing::warn!(profile = %name, "{failure}"),
            }
        }
        *profiles = loaded;
        self.have_existed.fetch_or(!profiles.is_empty(), Relaxed);
        if self.have_existed() {
            let names = Vec::from_iter(profiles.keys().map(ProfileName::as_str)).join(", ");
            let names = one_line(&names, 1000);
            tracing::info!(names, "the profiles are now [{names}]");
        }
    }

    fn loaded_broker(&self, wanted: &ProfileRef) -> Result<Arc<Broker>, Failure> {
        let (profiles, name) = (self.profiles.lock(), &wanted.name);
        let profile = profiles.get(name).ok_or_else(|| {
            Failure::usage(
                format!("the daemon's settings file has no profile {name}"),
                "start the daemon with the settings file that has it; if it was renamed or removed, evaluate `azbroker env -p NAME` with a profile that is there",
            )
        })?;
        let Profile { settings, broker } = profile.as_ref().map_err(Failure::clone)?;
        wanted.check_pin(profiles::pin(settings))?;
        Ok(Arc::clone(broker.get_or_init(|| {
            let env = self.env.without(profiles::overruled_variables(settings));
            let machine = Arc::new(Machine::new(Arc::clone(settings), &env));
            let clock = Arc::new(SystemTime::now);
            Broker::new(Arc::clone(settings), machine, Mode::Following, clock)
        })))
    }
}

fn tell_unusable(why: &str) {
    tracing::warn!("the profiles stay as they were, since the settings file is unusable: {why}");
}

/// This call blocks.
fn load(flags: &Flags, env: &Env, has_working: bool) -> Result<Profiles, String> {
    let (file, sources) = (SettingsFile::read(flags, env), source::names());
    let names = file
        .profile_names()
        .map_err(|mistakes| mistakes[0].to_string())?;
    // An editor leaves it so for a moment while it saves.
    if has_working && !file.has_text {
        return Err("it is missing or empty".into());
    }
    let load = |name: ProfileName| {
        let mut flags = flags.clone();
        flags.values.insert(setting::profile.name, name.to_string());
        let profile = match Settings::load_from(&file, &flags, env, &sources) {
            Ok(settings) => Ok(Profile {
                settings: Arc::new(settings),
                broker: OnceLock::new(),
            }),
            Err(mistakes) => Err(Failure::usage(
                format!("the profile {name} is broken: {}", mistakes[0]),
                "correct the daemon's settings file",
            )),
        };
        (name, profile)
    };
    Ok(names
        .iter()
        .flat_map(|name| ProfileName::parse(name))
        .map(load)
        .collect())
}

#[async_trait]
impl ProfileBrokers for DaemonProfiles {
    async fn is_key_of(&self, name: &ProfileName, offered: &[u8]) -> bool {
        let is_right = || {
            let secret = self.secret.lock();
            secret
                .as_ref()
                .is_some_and(|secret| secret.key(name).matches(offered))
        };
        if !is_right() {
            // The caller may have made the secret a moment ago.
            self.follow_secret().await;
        }
        is_right()
    }

    async fn broker(&self, profile: &ProfileRef) -> Result<Arc<Broker>, Failure> {
        if let Ok(broker) = self.loaded_broker(profile) {
            return Ok(broker);
        }
        // The profile may have been added or changed a moment ago.
        self.follow_file().await;
        self.loaded_broker(profile)
    }

    fn have_existed(&self) -> bool {
        self.have_existed.load(Relaxed)
    }

    fn may_be_in_use(&self) -> bool {
        self.have_existed() || self.secret.lock().is_some()
    }

    fn flush(&self) {
        let profiles = self.profiles.lock();
        let started = profiles
            .values()
            .flatten()
            .filter_map(|profile| profile.broker.get());
        started.for_each(|broker| broker.flush());
    }
}
