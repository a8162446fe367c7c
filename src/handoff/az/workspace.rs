//! The stand-in's own folder for one identity. It holds private `az` profiles and the subscription
//! that `az account set` chose, and never a token or a key.

#![allow(
    clippy::disallowed_methods,
    reason = "each call is inside `blocking::run`"
)]

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};

use crate::azcli::{self, CONFIG_FILE, LAST_CHOICE_FILE, PROFILE_FILE, STAND_IN_MARKER};
use crate::env::Env;
use crate::model::{Failure, Id, ProfileName};
use crate::os::{blocking, files, text};
use crate::protocol::Status;
use crate::vars;

const CHOICE_PREFIX: &str = "subscription";
const DRAFT_PREFIX: &str = "draft-";
const DAY: Duration = Duration::from_secs(24 * 3600);
/// Nothing tells us that a shell has ended, so its files are deleted once they have been unused this long.
const KEPT_UNUSED: [(&str, Duration); 2] =
    [(CHOICE_PREFIX, DAY.saturating_mul(30)), (DRAFT_PREFIX, DAY)];

pub(crate) struct Workspace {
    /// The folder of the stand-in itself.
    top: PathBuf,
    folder: PathBuf,
    /// The file with the choice of this run alone.
    choice: PathBuf,
}

impl Workspace {
    /// Each `az` folder that a script names has a workspace of its own, as it would have its own default.
    pub(crate) fn of(
        env: &Env,
        status: &Status,
        scripts_folder: Option<&Path>,
    ) -> Result<Self, Failure> {
        let top = env.path(vars::AZBROKER_STAND_IN).ok_or_else(|| {
            Failure::upstream(
                "the stand-in az has no folder of its own",
                "start it through `azbroker exec` or `azbroker env`",
            )
        })?;
        let (account, principal) = (&status.account, &status.account.principal);
        // Whether the object id is known yet depends on whether a token has been fetched.
        let id = principal
            .client_id
            .as_ref()
            .or(principal.object_id.as_ref());
        let who = principal.name.as_deref().or(id.map(Id::as_str));
        let identity = [
            principal.tenant_id.as_ref().map(Id::as_str),
            who,
            Some(
                account
                    .profile
                    .as_ref()
                    .map_or(account.source.as_str(), ProfileName::as_str),
            ),
        ];
        let mut name = file_name(identity);
        if let Some(folder) = scripts_folder {
            name += &short_hash(folder.as_os_str().as_encoded_bytes());
        }
        let folder = top.join("identities").join(folder_name(name));
        let (run, subscription) = (
            env.text(vars::AZBROKER_RUN),
            env.text(vars::ARM_SUBSCRIPTION_ID),
        );
        Ok(Self {
            choice: folder.join(file_name([
                Some(CHOICE_PREFIX),
                run.as_deref(),
                subscription.as_deref(),
            ])),
            folder,
            top,
        })
    }

    pub(crate) async fn chosen_subscription(&self) -> Result<Option<Id>, Failure> {
        let read = |choice: &Path| {
            let id = Id::parse(text::read(choice, 1024).ok()?.trim())?;
            drop(
                fs::File::options()
                    .write(true)
                    .open(choice)
                    .and_then(|file| file.set_modified(SystemTime::now())),
            );
            Some(id)
        };
        let chosen = blocking::run(&self.choice, read).await?;
        if chosen.is_none()
            && !blocking::run(&self.top.join(STAND_IN_MARKER), files::exists).await?
        {
            return Err(Failure::system(
                format!(
                    "{} was deleted, and with it any choice of `az account set`",
                    self.top.display()
                ),
                "start a new `azbroker exec`, or evaluate `azbroker env` again",
            ));
        }
        Ok(chosen)
    }

    pub(crate) async fn choose_subscription(&self, id: &Id) -> Result<(), Failure> {
        let (choice, last, id) = (
            self.choice.clone(),
            self.top.join(LAST_CHOICE_FILE),
            id.clone(),
        );
        self.write(move |_| {
            // Only a run's folder has this file. Its broker holds it open, so it is written in place.
            if let Ok(mut last) = fs::File::options().write(true).open(last) {
                io::Write::write_all(&mut last, id.as_str().as_bytes())?;
                last.set_len(id.as_str().len() as u64)?;
            }
            files::write_if_changed(&choice, id.as_str().as_bytes(), 0o600)
        })
        .await
    }

    /// Each default subscription has its own `az` folders, so that shells which share a daemon do not clash.
    pub(crate) fn profile(&self, prefix: &str, default: &Id) -> PathBuf {
        self.folder.join(folder_name(format!("{prefix}-{default}")))
    }

    /// A new, signed-out profile with the user's own configuration.
    pub(crate) async fn draft(&self, users: Option<PathBuf>) -> Result<tempfile::TempDir, Failure> {
        let draft = self
            .write(|folder| files::private_temp_dir(folder, DRAFT_PREFIX))
            .await?;
        if let Some(users) = users {
            let target = draft.path().to_owned();
            let carry_over = move |users: &Path| azcli::carry_over(users, &target);
            blocking::run(&users, carry_over)
                .await?
                .map_err(|error| self.unwritable(&error))?;
        }
        Ok(draft)
    }

    /// The rename means that a call beside this one never sees half a profile.
    pub(crate) async fn keep(
        &self,
        draft: tempfile::TempDir,
        profile: PathBuf,
    ) -> Result<(), Failure> {
        self.write(move |_| {
            fs::rename(draft.path(), &profile)
                .or_else(|error| if profile.exists() { Ok(()) } else { Err(error) })
        })
        .await
    }

    /// Writes the profile in `folder`, and copies the config from `settings`, which `az config` may have changed.
    pub(crate) async fn fill(
        &self,
        folder: &Path,
        settings: Option<PathBuf>,
        profile: String,
    ) -> Result<(), Failure> {
        let read = |path: &Path| text::read_bytes(path, 1024 * 1024).ok();
        let config = match settings {
            Some(settings) => blocking::run(&settings.join(CONFIG_FILE), read).await?,
            None => None,
        };
        let folder = folder.to_owned();
        self.write(move |_| {
            if let Some(config) = config {
                files::write_if_changed(&folder.join(CONFIG_FILE), &config, 0o600)?;
            }
            files::write_if_changed(&folder.join(PROFILE_FILE), profile.as_bytes(), 0o600)
        })
        .await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let write = |folder: &Path| {
            files::create_private_dir(folder)?;
            delete_unused(folder);
            work(folder)
        };
        blocking::run(&self.folder, write)
            .await?
            .map_err(|error| self.unwritable(&error))
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::system(
            format!("cannot write in {}: {error}", self.folder.display()),
            format!("make room there, or set {}", files::TEMP_VARIABLE),
        )
    }
}

fn file_name(parts: [Option<&str>; 3]) -> String {
    let name = parts.map(Option::unwrap_or_default).join("_");
    name.chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
        .take(200)
        .collect()
}

/// On Windows a path ends at 260 characters, and the names of az's own logs take 100 of them.
fn folder_name(name: String) -> String {
    if cfg!(windows) {
        short_hash(name.as_bytes())
    } else {
        name
    }
}

fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..8])
}

fn delete_unused(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        let age = entry
            .metadata()
            .and_then(|found| found.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if KEPT_UNUSED
            .iter()
            .any(|(prefix, kept)| name.to_string_lossy().starts_with(prefix) && age > Some(*kept))
        {
            drop(fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)));
        }
    }
}
