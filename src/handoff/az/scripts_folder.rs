//! An `az` folder that a script, an `.envrc` or a kubeconfig has named in `AZURE_CONFIG_DIR`.

use std::path::{Path, PathBuf};

use crate::azcli::AzFolder;
use crate::env::Env;
use crate::model::{Account, Failure};
use crate::os::{blocking, files, text};
use crate::protocol::Status;
use crate::vars;

/// It names the identity whose `az login` the stand-in has answered for this folder.
const LOGIN_FILE: &str = "azbroker-login";

pub(crate) struct ScriptsFolder {
    pub folder: AzFolder,
    /// The script has signed in there as the broker's identity, so the broker serves it.
    pub is_brokers: bool,
}

impl ScriptsFolder {
    pub(crate) async fn find(env: &Env, status: &Status) -> Result<Option<Self>, Failure> {
        let Some(folder) = named_folder(env, Some(status)) else {
            return Ok(None);
        };
        let read = |file: &Path| text::read(file, 1024).ok();
        let login = blocking::run(&folder.path.join(LOGIN_FILE), read).await?;
        Ok(Some(Self {
            is_brokers: login == Some(login_text(&status.account)),
            folder,
        }))
    }

    /// Records a sign-in as the broker's identity, or with `None` that there is none.
    pub(crate) async fn record_login(&self, account: Option<&Account>) -> Result<(), Failure> {
        let login = account.map(login_text);
        let write = |folder: &Path| match login {
            Some(login) => files::create_private_dir(folder).and_then(|()| {
                files::write_if_changed(&folder.join(LOGIN_FILE), login.as_bytes(), 0o600)
            }),
            None => files::remove_if_there(&folder.join(LOGIN_FILE)),
        };
        let written = blocking::run(&self.folder.path, write).await?;
        written.map_err(|error| {
            Failure::system(
                format!("cannot write in {}: {error}", self.folder.path.display()),
                "set AZURE_CONFIG_DIR to a folder that you can write",
            )
        })
    }
}

fn login_text(account: &Account) -> String {
    let tenant = account.principal.tenant_id.as_ref();
    let tenant = tenant.map(ToString::to_string).unwrap_or_default();
    format!("{} {tenant}\n", account.user_name())
}

/// The folder in `AZURE_CONFIG_DIR`, unless it is one of ours, the broker's, or the one that the run took the place of.
pub(crate) fn named_folder(env: &Env, status: Option<&Status>) -> Option<AzFolder> {
    env.os(vars::AZURE_CONFIG_DIR)?;
    let (named, ours) = (AzFolder::of(env)?, env.path(vars::AZBROKER_STAND_IN)?);
    let of_broker = status.and_then(|status| status.account.az_folder.as_ref());
    let mut known = vec![
        of_broker.map(PathBuf::from),
        env.path(vars::AZBROKER_AZ_FOLDER),
    ];
    // A shell's start-up file may name the user's folder again, and that is no request to leave the run.
    if !status.is_some_and(super::follows_users_az) {
        let without = env.without([vars::AZURE_CONFIG_DIR]).users_own();
        known.push(AzFolder::of(&without).map(|users| users.path));
    }
    let is_known = named.path.starts_with(ours)
        || env.is_exported(vars::AZURE_CONFIG_DIR)
        || known.contains(&Some(named.path.clone()));
    (!is_known).then_some(named)
}

/// The folder whose settings and sign-in are this call's: the script's, the run's, or else the user's.
pub(crate) fn folder_in_use(env: &Env, status: Option<&Status>) -> Option<AzFolder> {
    named_folder(env, status)
        .or_else(|| configured_folder(env, status))
        .or_else(|| AzFolder::of(&env.users_own()))
}

/// The folder that a profile or `az_config_dir` puts in place of the user's.
pub(crate) fn configured_folder(env: &Env, status: Option<&Status>) -> Option<AzFolder> {
    let of_broker = status.and_then(|status| status.account.configured_az_folder());
    let path = of_broker.map(PathBuf::from);
    path.or(env.path(vars::AZBROKER_AZ_FOLDER))
        .map(AzFolder::at)
}
