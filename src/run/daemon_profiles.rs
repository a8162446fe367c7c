//! The daemon's broker for each profile. They follow the settings file without a restart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Context;
use crate::broker::{Broker, Mode};
use crate::config::{Flags, Mistake, profiles, setting};
use crate::endpoint::ProfileBrokers;
use crate::env::Env;
use crate::model::{Failure, ProfileName};
use crate::os::blocking;
use crate::os::stamp::{self, Stamp};

/// The file is looked at no more often than this, and must have been left alone for as long.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

type Loaded = BTreeMap<ProfileName, Result<Context, Vec<Mistake>>>;

pub(crate) struct DaemonProfiles {
    flags: Flags,
    env: Env,
    file: Option<PathBuf>,
    /// The file as it was last read, and the time of the last look at it. Its lock also keeps checks apart.
    checked: tokio::sync::Mutex<Option<(Stamp, Instant)>>,
    brokers: Mutex<BTreeMap<ProfileName, Result<Arc<Broker>, Failure>>>,
    have_existed: AtomicBool,
}

impl DaemonProfiles {
    /// `flags` and `env` are the daemon's, as it was started.
    pub(crate) async fn open(flags: &Flags, env: &Env) -> Self {
        let (flags, env) = profiles::below_profiles(flags, env);
        let opened = Self {
            file: flags.file(&env.users_own()),
            checked: None.into(),
            brokers: Mutex::default(),
            have_existed: false.into(),
            flags,
            env,
        };
        opened.follow_file(true).await;
        opened
    }

    async fn follow_file(&self, is_urgent: bool) {
        let mut checked = self.checked.lock().await;
        if !is_urgent && checked.is_some_and(|(_, at)| at.elapsed() < CHECK_INTERVAL) {
            return;
        }
        let Some(mut stamp) = self.stamp().await else {
            return;
        };
        if let Some((before, _)) = *checked
            && before != stamp
        {
            // A file that is cut off between two lines is valid TOML, so only time shows that it is whole.
            sleep(CHECK_INTERVAL).await;
            if self.stamp().await != Some(stamp) {
                stamp = before;
            }
        }
        if checked.is_none_or(|(before, _)| before != stamp) {
            let (flags, env, working) = (self.flags.clone(), self.env.clone(), self.working());
            let loaded = blocking::run(Path::new("the settings file"), move |_| {
                load(&flags, &env, &working)
            })
            .await;
            match loaded {
                Ok(Ok(loaded)) if self.stamp().await == Some(stamp) => self.adopt(loaded),
                Ok(Err(why)) => tracing::warn!(
                    "the profiles stay as they were, since the settings file is unusable: {why}"
                ),
                _ => return,
            }
        }
        *checked = Some((stamp, Instant::now()));
    }

    fn working(&self) -> Vec<ProfileName> {
        self.brokers
            .lock()
            .iter()
            .filter(|(_, broker)| broker.is_ok())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// `None` if there is no file to follow, or it is stalled.
    async fn stamp(&self) -> Option<Stamp> {
        blocking::run_within(stamp::PATIENCE, self.file.as_ref()?, Stamp::of)
            .await
            .ok()
    }

    /// A profile whose settings are unchanged keeps its broker, and so its tokens.
    fn adopt(&self, loaded: Loaded) {
        let mut brokers = self.brokers.lock();
        let mut before = std::mem::take(&mut *brokers);
        for (name, context) in loaded {
            let broker = match (context, before.remove(&name)) {
                (Ok(context), Some(Ok(kept))) if *kept.settings() == *context.settings => Ok(kept),
                (Ok(context), _) => {
                    Ok(context.broker(Arc::clone(&context.settings), None, Mode::Following))
                }
                (Err(mistakes), _) => {
                    let failure = Failure::usage(
                        format!("the profile {name} is broken: {}", mistakes[0]),
                        "correct the daemon's settings file",
                    );
                    tracing::warn!(profile = %name, "{failure}");
                    Err(failure)
                }
            };
            brokers.insert(name, broker);
        }
        if self.have_existed.fetch_or(!brokers.is_empty(), Relaxed) || !brokers.is_empty() {
            let names = Vec::from_iter(brokers.keys().map(ProfileName::as_str)).join(", ");
            tracing::info!(names, "the profiles are now [{names}]");
        }
    }
}

/// This call blocks.
fn load(flags: &Flags, env: &Env, working: &[ProfileName]) -> Result<Loaded, String> {
    let file = crate::config::SettingsFile::read(flags, &env.users_own());
    let names = file
        .profile_names()
        .map_err(|mistakes| mistakes[0].to_string())?;
    if !file.has_text && !working.is_empty() {
        return Err("it is missing or empty".into());
    }
    let load = |name: ProfileName| {
        let mut flags = flags.clone();
        flags.values.insert(setting::profile.name, name.to_string());
        (name, Context::load(flags, env.clone()))
    };
    Ok(names
        .iter()
        .flat_map(|name| ProfileName::parse(name))
        .map(load)
        .collect())
}

#[async_trait]
impl ProfileBrokers for DaemonProfiles {
    async fn broker(&self, name: &ProfileName) -> Result<Arc<Broker>, Failure> {
        // `login` may have added the profile a moment ago.
        let is_new = !self.brokers.lock().contains_key(name);
        self.follow_file(is_new).await;
        self.brokers.lock().get(name).cloned().unwrap_or_else(|| {
            Err(Failure::usage(
                format!("the daemon's settings file has no profile {name}"),
                format!("run `azbroker login {name}`, or start the daemon with the settings file that has it"),
            ))
        })
    }

    fn have_existed(&self) -> bool {
        self.have_existed.load(Relaxed)
    }

    fn flush(&self) {
        self.brokers
            .lock()
            .values()
            .flatten()
            .for_each(|broker| broker.flush());
    }
}
