//! The key that opens a profile at the daemon.
//!
//! A forwarded port looks like the user, and a dev container has the daemon's key. So a profile has a
//! key of its own, derived from a secret that only the user's files hold. A shell gets one profile's
//! key, which opens no other.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::hmac;

use crate::env::Env;
use crate::model::{Failure, ProfileName, Secret};
use crate::os::blocking::{self, Stalled};
use crate::os::text;
use crate::protocol::profile_in;
use crate::vars;

/// It tells a profile's key from whatever else `IDENTITY_HEADER` may hold.
const PREFIX: &str = "profile-";
const SECRET_BYTES: usize = 32;
const FILE_LIMIT: u64 = 1024;

#[derive(Clone, Default)]
pub(crate) struct ProfileKeys {
    file: Option<PathBuf>,
    /// The key that `env -p` exported. It still holds where a tool has changed the home folder.
    exported: Option<(ProfileName, Secret)>,
}

/// What every profile's key is derived from.
#[derive(Clone)]
pub(crate) struct ProfileSecret(hmac::Key);

impl ProfileKeys {
    pub(crate) fn of(env: &Env) -> Self {
        let exported = || {
            let profile = profile_in(&env.text(vars::AZBROKER_URL)?)?;
            let key = env.secret(vars::IDENTITY_HEADER)?;
            key.expose()
                .starts_with(PREFIX)
                .then_some((profile.name, key))
        };
        Self {
            file: env
                .data_folder()
                .map(|folder| folder.join("profile-secret")),
            exported: exported(),
        }
    }

    pub(crate) async fn key(&self, name: &ProfileName) -> Result<Secret, Failure> {
        match &self.exported {
            Some((profile, key)) if profile == name => Ok(key.clone()),
            _ => Ok(self.secret().await?.key(name)),
        }
    }

    /// The secret as it stands, for the daemon. With `makes_one`, a missing one is made if it can be.
    pub(crate) async fn stored(
        &self,
        makes_one: bool,
        patience: Duration,
    ) -> Result<Option<ProfileSecret>, Stalled> {
        let Some(file) = &self.file else {
            return Ok(None);
        };
        let look = move |file: &Path| match read(file) {
            Err(_) if makes_one => create(file).ok(),
            read => read.ok(),
        };
        blocking::run_within(patience, file, look).await
    }

    /// Makes the secret if there is none yet.
    async fn secret(&self) -> Result<ProfileSecret, Failure> {
        let unusable = |cause: String| {
            let fix = format!("set {} to a folder that you can write", vars::XDG_DATA_HOME);
            Failure::system(cause, fix)
        };
        let file = self.file.as_ref();
        let file =
            file.ok_or_else(|| unusable("there is no folder for the profiles' secret".into()))?;
        let secret = blocking::run(file, |file| read(file).or_else(|_| create(file))).await?;
        secret.map_err(|error| {
            let file = file.display();
            unusable(format!(
                "cannot keep the profiles' secret in {file}: {error}"
            ))
        })
    }
}

impl ProfileSecret {
    pub(crate) fn key(&self, name: &ProfileName) -> Secret {
        let tag = hmac::sign(&self.0, name.as_str().as_bytes());
        Secret::new(format!("{PREFIX}{}", hex::encode(tag)))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; SECRET_BYTES];
        hex::decode_to_slice(text.trim(), &mut bytes).ok()?;
        Some(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }
}

fn read(file: &Path) -> io::Result<ProfileSecret> {
    ProfileSecret::parse(&text::read(file, FILE_LIMIT)?).ok_or(io::ErrorKind::InvalidData.into())
}

/// Of several processes that do this at once, the first one's secret stays. A damaged one is replaced.
fn create(file: &Path) -> io::Result<ProfileSecret> {
    text::rewrite(file, FILE_LIMIT, |before| {
        if ProfileSecret::parse(before).is_some() {
            return Ok(before.into());
        }
        let mut bytes = [0; SECRET_BYTES];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(hex::encode(bytes))
    })?;
    read(file)
}
