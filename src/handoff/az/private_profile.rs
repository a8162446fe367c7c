//! The stand-in's own files for one identity: an `az` profile that is signed in to the broker, and
//! the subscription that `az account set` chose. Neither holds a token or a key.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::{Cloud, Env};
use crate::endpoint::api::Status;
use crate::handoff::environment::{RUN, STAND_IN};
use crate::os::supervised::{self, Job};
use crate::os::{files, text};
use crate::source::{az_config_folder, secrets_in};
use crate::token::{Failure, Id, SourceName, without_secrets};

/// Without these `az` would lose the user's cloud and defaults, and look for updates.
const CARRIED_OVER: [&str; 3] = ["config", "clouds.config", "versionCheck.json"];

pub struct Workspace {
    folder: PathBuf,
    /// False when the broker follows the user's own `az account set`.
    keeps_choice: bool,
    /// The file with the choice of this run alone.
    choice: PathBuf,
}

impl Workspace {
    pub fn of(env: &Env, status: &Status) -> Option<Self> {
        let account = &status.account;
        let principal = &account.principal;
        // Whether the object id is known yet depends on whether a token has been fetched.
        let who = principal.name.as_deref().or(principal
            .client_id
            .as_ref()
            .or(principal.object_id.as_ref())
            .map(Id::as_str));
        let file_name = |parts: &[Option<&str>]| {
            let name: Vec<&str> = parts.iter().map(|part| part.unwrap_or_default()).collect();
            name.join("_")
                .chars()
                .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
                .take(200)
                .collect::<String>()
        };
        let identity = [
            principal.tenant_id.as_ref().map(Id::as_str),
            who,
            Some(account.source.as_str()),
        ];
        let folder = env
            .path(STAND_IN)?
            .join("identities")
            .join(file_name(&identity));
        let (run, subscription) = (env.text(RUN), env.text("ARM_SUBSCRIPTION_ID"));
        Some(Self {
            choice: folder.join(file_name(&[
                Some("subscription"),
                run.as_deref(),
                subscription.as_deref(),
            ])),
            folder,
            keeps_choice: status.pinned || account.source != SourceName::AzureCli,
        })
    }

    pub fn chosen_subscription(&self) -> Option<Id> {
        Id::parse(text::read(&self.choice, 1024).ok()?.trim()).filter(|_| self.keeps_choice)
    }

    pub fn choose_subscription(&self, id: &Id) -> Result<(), Failure> {
        files::create_private_dir(&self.folder)
            .and_then(|()| std::fs::write(&self.choice, id.as_str()))
            .map_err(|error| self.unwritable(&error))
    }

    /// The environment in which the real `az` is the broker's identity. It signs in on first use.
    /// Each subscription has a profile of its own, so that shells which share a daemon do not clash.
    pub async fn signed_in(
        &self,
        az: &Path,
        env: &Env,
        status: &Status,
        subscription: Option<&Id>,
    ) -> Result<Env, Failure> {
        let users = az_config_folder(env);
        let mut env = env.clone();
        if let Some(users) = users.as_ref().filter(|_| !env.has("AZURE_EXTENSION_DIR")) {
            env.set("AZURE_EXTENSION_DIR", users.join("cliextensions"));
        }
        if status.cloud != Cloud::PUBLIC.az_name() {
            env.set("AZURE_CLOUD_NAME", &status.cloud);
        }
        let profile = self.folder.join(format!(
            "profile-{}",
            subscription.map_or("any", Id::as_str)
        ));
        if !profile.exists() {
            // Made aside and then renamed, so that a call beside this one never sees half of it.
            let draft = self
                .draft(users.as_deref())
                .map_err(|error| self.unwritable(&error))?;
            env.set("AZURE_CONFIG_DIR", draft.path());
            run_quietly(
                az,
                &[
                    "login",
                    "--identity",
                    "--allow-no-subscriptions",
                    "--output",
                    "none",
                ],
                &env,
            )
            .await?;
            if let Some(id) = subscription {
                // A call that needs the subscription finds out from the profile that this failed.
                drop(
                    run_quietly(az, &["account", "set", "--subscription", id.as_str()], &env).await,
                );
            }
            match std::fs::rename(draft.path(), &profile) {
                Err(error) if !profile.exists() => return Err(self.unwritable(&error)),
                _ => {}
            }
        }
        if let Some(users) = users {
            follow_config(&users, &profile).map_err(|error| self.unwritable(&error))?;
        }
        env.set("AZURE_CONFIG_DIR", profile);
        Ok(env)
    }

    fn draft(&self, users: Option<&Path>) -> io::Result<tempfile::TempDir> {
        files::create_private_dir(&self.folder)?;
        let draft = tempfile::tempdir_in(&self.folder)?;
        if let Some(users) = users {
            for name in CARRIED_OVER
                .iter()
                .filter(|name| users.join(name).is_file())
            {
                std::fs::copy(users.join(name), draft.path().join(name))?;
            }
            // az keeps Bicep there.
            #[cfg(unix)]
            if users.join("bin").is_dir() {
                std::os::unix::fs::symlink(users.join("bin"), draft.path().join("bin"))?;
            }
        }
        Ok(draft)
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::source(
            format!("cannot write in {}: {error}", self.folder.display()),
            "make room there, or set TMPDIR",
        )
    }
}

/// `az config` and `az configure` change the user's own file, in the middle of a script too.
fn follow_config(users: &Path, profile: &Path) -> io::Result<()> {
    let Ok(config) = text::read_bytes(&users.join("config"), 1024 * 1024) else {
        return Ok(());
    };
    if std::fs::read(profile.join("config")).ok().as_ref() != Some(&config) {
        let mut copy = tempfile::NamedTempFile::new_in(profile)?;
        io::Write::write_all(&mut copy, &config)?;
        copy.persist(profile.join("config"))?;
    }
    Ok(())
}

/// Runs a call of the real `az` that prints nothing when it works.
pub async fn run_quietly(az: &Path, words: &[impl AsRef<str>], env: &Env) -> Result<(), Failure> {
    let args: Vec<String> = words.iter().map(|word| word.as_ref().to_owned()).collect();
    let what = format!("the real `az {}`", args[..args.len().min(2)].join(" "));
    let job = Job {
        program: az.to_owned(),
        args,
        env: env.as_map().clone(),
        busy_file: None,
        time_limit: Duration::from_secs(60),
        stdout_limit: 1024 * 1024,
    };
    match supervised::run(job).await {
        Ok(output) if output.success => Ok(()),
        Ok(output) => {
            let said = without_secrets(&output.stderr, &Vec::from_iter(&secrets_in(env)));
            Err(Failure::source(
                format!("{what} failed: {said}"),
                "see its reason, or run `azbroker doctor`",
            ))
        }
        Err(_) => Err(Failure::source(
            format!("{what} could not be run to its end"),
            "check that az works outside the broker",
        )),
    }
}
