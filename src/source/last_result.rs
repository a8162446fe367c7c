//! How a profile's last fetch of a token went. Whichever process made it leaves a note for `status`.

#![allow(clippy::disallowed_methods, reason = "each call is inside `blocking`")]

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::config::{Settings, profiles};
use crate::env::Env;
use crate::model::{Failure, ProfileName, epoch_seconds};
use crate::os::{blocking, files, stamp, text};

const FILE_LIMIT: u64 = 64 * 1024;

#[derive(Serialize, Deserialize)]
pub(crate) struct LastResult {
    /// The note says nothing about a profile that has since become somebody else.
    pin: u32,
    pub epoch_seconds: u64,
    pub failure: Option<Failure>,
}

impl LastResult {
    /// A note is only a convenience, so one that cannot be written is no error, and holds up no token for long.
    pub(super) async fn write(failure: Option<&Failure>, settings: &Settings, env: &Env) {
        let Some(path) = settings.profile.as_ref().and_then(|name| file(name, env)) else {
            return;
        };
        let note = serde_json::to_vec(&Self {
            pin: profiles::pin(settings),
            epoch_seconds: epoch_seconds(SystemTime::now()),
            failure: failure.cloned(),
        });
        // A copy that is renamed could be left behind by a kill. A torn note only reads as none.
        let write = move |path: &Path| {
            files::create_private_dir(path.parent()?).ok()?;
            fs::write(path, note.ok()?).ok()
        };
        drop(blocking::run_within(stamp::PATIENCE, &path, write).await);
    }

    pub(crate) async fn read(settings: &Settings, env: &Env) -> Option<Self> {
        let path = file(settings.profile.as_ref()?, env)?;
        let note = blocking::run(&path, |path| text::read(path, FILE_LIMIT)).await;
        let note: Self = serde_json::from_str(&note.ok()?.ok()?).ok()?;
        (note.pin == profiles::pin(settings)).then_some(note)
    }

    /// For a profile whose sign-in or settings have just been changed.
    pub(crate) fn forget(name: &ProfileName, env: &Env) {
        if let Some(path) = file(name, env) {
            drop(blocking::wait(&path, files::remove_if_there));
        }
    }
}

fn file(name: &ProfileName, env: &Env) -> Option<PathBuf> {
    Some(env.data_folder()?.join("last-results").join(name.as_str()))
}
