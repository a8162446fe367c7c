//! The real `az`, as it signs a person in or out.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;
use tokio::time::sleep;

use super::folders::no_home;
use crate::azcli::{AZ, AzFolder, Runner, without_broker};
use crate::env::Env;
use crate::log;
use crate::model::{Code, Failure, one_line};
use crate::os::held_signals::HeldSignals;
use crate::os::inert_copy::InertCopy;
use crate::os::{blocking, files};
use crate::upstream::token_reply;

/// az makes this file at each start if it is missing, and keeps nothing there that must last.
const SESSION_FILE: &str = "az.sess";
/// Ctrl-C reaches az too, which then ends within this time.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Az {
    program: PathBuf,
    pub folder: AzFolder,
    env: Env,
    version: String,
    shims_folder: Option<InertCopy>,
}

impl Az {
    /// The `az` on `PATH`, for the sign-in in `folder`, or else for the user's own.
    pub(super) async fn on(folder: Option<&Path>, env: &Env) -> Result<Self, Failure> {
        let mut env = without_broker(env).await;
        let apart = folder.and_then(|folder| std::path::absolute(folder).ok());
        if let Some(path) = &apart {
            AzFolder::at(path.clone()).use_in(&mut env);
        }
        let folder = AzFolder::of(&env).ok_or_else(no_home)?;
        let runner = Runner::new(AZ, &folder.path, env.clone()).for_wrapper();
        let program = runner.program().await.map_err(|_| {
            Failure::new(
                Code::NoCredential,
                "az is not on PATH, and only it can sign a person in or out",
                "install the Azure CLI",
            )
        })?;

        let session = apart.map(|path| path.join(SESSION_FILE));
        if let Some(session) = &session {
            drop(blocking::run(session, files::remove_if_there).await?);
        }
        let printed = runner.run(&["version", "--output", "json"]).await?;
        if let Some(session) = &session
            && !blocking::run(session, files::exists).await?
        {
            return Err(Failure::upstream(
                format!(
                    "{} ignores AZURE_CONFIG_DIR, so it would change your own sign-in in place of this one",
                    program.display()
                ),
                "put an az first on PATH that was installed for this system, such as Linux's under WSL",
            ));
        }
        let versions: Value = token_reply::json(&printed);
        Ok(Self {
            version: one_line(versions["azure-cli"].as_str().unwrap_or_default(), 32),
            shims_folder: runner.folder_for_shim().await?,
            program,
            folder,
            env,
        })
    }

    /// A version that cannot be read passes.
    pub(super) fn require_version(&self, least: [u32; 2], what: &str) -> Result<(), Failure> {
        let numbers = Vec::from_iter(self.version.split('.').map_while(|it| it.parse().ok()));
        if numbers.is_empty() || numbers[..] >= least[..] {
            return Ok(());
        }
        let ([major, minor], version) = (least, &self.version);
        Err(Failure::upstream(
            format!("{what} needs az {major}.{minor}, and this one is {version}"),
            "upgrade the Azure CLI",
        ))
    }

    /// It has the terminal and no time limit of ours, since it waits for a person. It runs in its
    /// own program's folder, where Python finds no module of a cloned repository.
    pub(super) async fn run(&self, words: &[&str], more: &[OsString]) -> Result<(), Failure> {
        log::finish();
        let mut command = Command::new(&self.program);
        command.args(words).env_clear().envs(self.env.as_map());
        for word in more {
            command.arg(with_full_path(word).await?);
        }
        command
            .kill_on_drop(true)
            .current_dir(match &self.shims_folder {
                Some(copy) => &copy.folder,
                None => self.program.parent().unwrap_or(&self.program),
            });
        let interrupted = || Failure::usage("the sign-in was interrupted", "run this again");
        if HeldSignals::any_arrived() {
            return Err(interrupted());
        }
        let interruption = async {
            while !HeldSignals::any_arrived() {
                sleep(Duration::from_millis(50)).await;
            }
            sleep(GRACE).await;
        };
        let status = tokio::select! {
            status = command.status() => status,
            () = interruption => return Err(interrupted()),
        };
        match status {
            Ok(status) if status.success() => Ok(()),
            Ok(_) => Err(Failure::upstream(
                format!("`az {}` failed", words[0]),
                "see what it printed above",
            )),
            Err(error) => Err(Failure::system(
                format!("cannot start az: {error}"),
                "check its installation",
            )),
        }
    }
}

/// az runs in another folder, and keeps a certificate's path for later. A file may follow `--flag=` and `@`.
async fn with_full_path(word: &OsString) -> Result<OsString, Failure> {
    let text = word.to_str().unwrap_or_default();
    let value = match text.split_once('=') {
        Some((flag, value)) if flag.starts_with('-') => value,
        _ => text,
    };
    let file = value.trim_start_matches('@');
    #[allow(clippy::disallowed_methods, reason = "it runs in `blocking::run`")]
    let look = {
        let file = PathBuf::from(file);
        move |_: &Path| std::path::absolute(file).ok().filter(|file| file.is_file())
    };
    // The word may be a password, so it is not the subject that a stall would name.
    let Some(path) = blocking::run(Path::new("the working folder"), look).await? else {
        return Ok(word.clone());
    };
    let mut word = OsString::from(&text[..text.len() - file.len()]);
    word.push(path);
    Ok(word)
}
