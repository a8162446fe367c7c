//! git's credential helper for Azure DevOps.

mod config;
mod helpers;

use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub(super) use config::entry;
#[cfg(fuzzing)]
pub(crate) use config::without_our_entries;
pub(crate) use config::{register, unregister};
use helpers::Helpers;

use crate::azcli::real_program;
use crate::config::Service;
use crate::env::Env;
use crate::model::{Failure, epoch_seconds};
use crate::run::Context;

const HOST: &str = "dev.azure.com";
const OLDER_HOSTS: &str = ".visualstudio.com";
/// git ignores the default port, which keeps our entries apart from any that the user has for these hosts.
const SECTIONS: [&str; 2] = [
    "https://dev.azure.com:443",
    "https://*.visualstudio.com:443",
];
/// Every helper command of ours has these words.
const COMMAND: &str = " credential git";

/// What git wants a credential for.
pub(crate) struct Request {
    host: String,
    /// git sends it only under `useHttpPath`, which `setup git` sets. It begins with the organisation.
    path: Option<String>,
    user: Option<String>,
    /// All of the request. It can hold a password.
    lines: Vec<String>,
}

impl Request {
    /// Gives `None` unless the request is for Azure DevOps, over HTTPS.
    pub(crate) fn parse(input: &str) -> Option<Self> {
        let lines = || input.lines().take_while(|line| !line.is_empty());
        let last = |key: &str| lines().filter_map(|line| line.strip_prefix(key)).last();
        let host = last("host=")?.to_ascii_lowercase();
        let host = host.strip_suffix(":443").unwrap_or(&host);
        let is_organisation = |name: &str| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        let is_ours = host == HOST || host.strip_suffix(OLDER_HOSTS).is_some_and(is_organisation);
        (is_ours && last("protocol=")? == "https").then(|| Self {
            host: host.into(),
            path: last("path=").map(String::from),
            user: last("username=").map(String::from),
            lines: lines().map(String::from).collect(),
        })
    }

    /// The reply to an action. We keep nothing, and git asks helpers to ignore actions that they do not know.
    pub(crate) async fn answer(
        &self,
        action: &str,
        env: &Env,
        context: impl FnOnce() -> Result<Context, Failure>,
    ) -> Result<Vec<u8>, Failure> {
        let verb = match action {
            "get" => "fill",
            "store" => "approve",
            "erase" => "reject",
            _ => return Ok(Vec::new()),
        };
        let helpers = match Helpers::for_request(self, env).await {
            Err(_) if action != "get" => return Ok(Vec::new()),
            helpers => helpers?,
        };
        if action == "get" && helpers.would_store_our_token() {
            return Err(Failure::usage(
                format!(
                    "git has another credential helper for {}, and would hand it the token to store",
                    self.host
                ),
                "run `azbroker setup git` again, and remove any helper that this repository's own configuration adds",
            ));
        }
        match action {
            _ if !helpers.of_organisation.is_empty() => self.hand_on(verb, &helpers, env).await,
            "get" => self.with_token(&context()?).await.map(String::into_bytes),
            _ => Ok(Vec::new()),
        }
    }

    async fn with_token(&self, context: &Context) -> Result<String, Failure> {
        let (_, token) =
            (context.token(|settings| Ok(settings.resource_of(Service::Devops)))).await?;
        let (secret, end) = (token.secret().expose(), epoch_seconds(token.expires_on));
        let takes_bearer = self
            .lines
            .iter()
            .any(|line| line == "capability[]=authtype");
        Ok(if takes_bearer {
            format!(
                "capability[]=authtype\nauthtype=Bearer\ncredential={secret}\nephemeral=1\npassword_expiry_utc={end}\n"
            )
        } else {
            format!("username=azbroker\npassword={secret}\npassword_expiry_utc={end}\n")
        })
    }

    /// Has git ask the organisation's own helpers, as it would without us. They may wait for a person.
    async fn hand_on(&self, verb: &str, helpers: &Helpers, env: &Env) -> Result<Vec<u8>, Failure> {
        let failed = |why: String| {
            Failure::upstream(
                format!("the organisation's own credential helper gave nothing: {why}"),
                "sign in with that helper, or take it out of git's configuration",
            )
        };
        let git = real_program("git", env)
            .await?
            .ok_or_else(|| failed("git is not on PATH".into()))?;
        let mut command = Command::new(git);
        for helper in [""]
            .into_iter()
            .chain(helpers.of_organisation.iter().map(String::as_str))
        {
            command.args(["-c", &format!("credential.helper={helper}")]);
        }
        command.args([
            "-c",
            &format!("credential.useHttpPath={}", helpers.users_path_setting),
        ]);
        command
            .args(["credential", verb])
            .env_clear()
            .envs(env.as_map());
        let asking = async {
            let mut git = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            if let Some(mut input) = git.stdin.take() {
                input
                    .write_all((self.lines.join("\n") + "\n").as_bytes())
                    .await?;
            }
            git.wait_with_output().await
        };
        match asking.await {
            Ok(output) if output.status.success() => Ok(output.stdout),
            Ok(_) => Err(failed("see what git printed above".into())),
            Err(error) => Err(failed(error.to_string())),
        }
    }
}
