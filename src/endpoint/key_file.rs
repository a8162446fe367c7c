//! The key in `key_file`, read again whenever the file changes.

use std::path::PathBuf;

use parking_lot::Mutex;

use crate::config::read_key_blocking;
use crate::model::{Failure, Secret};
use crate::os::blocking;
use crate::os::stamp::{PATIENCE, Stamp};

pub(crate) struct KeyFile {
    path: PathBuf,
    loaded: Mutex<(Stamp, Option<Secret>)>,
}

impl KeyFile {
    pub(crate) fn open(path: PathBuf) -> Result<Self, Failure> {
        let (stamp, key) =
            blocking::wait(&path, |path| (Stamp::of(path), read_key_blocking(path)))?;
        Ok(Self {
            loaded: Mutex::new((stamp, Some(key?))),
            path,
        })
    }

    /// There is no key while the file is unusable. A file that has stopped answering counts as unchanged.
    pub(crate) async fn key(&self) -> Result<Option<Secret>, Failure> {
        let stamp = blocking::run_within(PATIENCE, &self.path, Stamp::of).await;
        let (known, key) = self.loaded.lock().clone();
        let stamp = match (stamp, key) {
            (Ok(stamp), key) if stamp != known || key.is_none() => stamp,
            (Err(stalled), None) => return Err(stalled.into()),
            (_, key) => return Ok(key),
        };
        // The old key ends now, even if reading the new one stalls.
        *self.loaded.lock() = (stamp, None);
        let key = blocking::run(&self.path, read_key_blocking).await?;
        match &key {
            Ok(_) => tracing::info!("the key file changed, and its new key is in force"),
            Err(failure) if stamp != known => {
                tracing::warn!(cause = %failure, "no key is accepted: {failure}")
            }
            Err(_) => {}
        }
        *self.loaded.lock() = (stamp, key.clone().ok());
        Ok(key.ok())
    }
}
