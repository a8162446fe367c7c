//! git's credential helper for Azure DevOps, and its entries in git's configuration.

use super::{own_path, path_as_text, require_program, run_program};
use crate::config::{Flags, Service, setting};
use crate::env::Env;
use crate::log::tell;
use crate::model::{Failure, Quoting, epoch_seconds};
use crate::run::Context;

const HOST: &str = "dev.azure.com";
const OLDER_HOSTS: &str = ".visualstudio.com";
/// git ignores the default port, which keeps our entries apart from any that the user has for these hosts.
const KEYS: [&str; 2] = [
    "credential.https://dev.azure.com:443.helper",
    "credential.https://*.visualstudio.com:443.helper",
];
/// Every helper command of ours has these words.
const COMMAND: &str = " credential git";

/// What git wants a credential for.
pub(crate) struct Request {
    host: String,
    takes_bearer: bool,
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
            takes_bearer: lines().any(|line| line == "capability[]=authtype"),
        })
    }

    /// The reply to `get`.
    pub(crate) async fn answer(&self, context: &Context) -> Result<String, Failure> {
        let (alone, token) = tokio::join!(
            self.check_no_other_helper(&context.env),
            context.token(|settings| Ok(settings.resource_of(Service::Devops)))
        );
        let (_, token) = alone.and(token)?;
        let (secret, end) = (token.secret().expose(), epoch_seconds(token.expires_on));
        Ok(if self.takes_bearer {
            format!(
                "capability[]=authtype\nauthtype=Bearer\ncredential={secret}\nephemeral=1\npassword_expiry_utc={end}\n"
            )
        } else {
            format!("username=azbroker\npassword={secret}\npassword_expiry_utc={end}\n")
        })
    }

    /// git hands a credential that has worked to every helper, and most would store it.
    async fn check_no_other_helper(&self, env: &Env) -> Result<(), Failure> {
        let listed = run_program(
            "git",
            &[
                "config",
                "--null",
                "--get-regexp",
                r"^credential\.(.*\.)?helper$",
            ],
            env,
        )
        .await?;
        let listed = String::from_utf8_lossy(&listed.stdout);
        let mut has_other = false;
        for (key, helper) in listed
            .split('\0')
            .filter_map(|entry| entry.split_once('\n'))
        {
            match self.reach_of(key) {
                // An empty value drops the helpers before it.
                Reach::Host if helper.is_empty() => has_other = false,
                Reach::Host | Reach::Part => {
                    has_other |= !helper.is_empty() && !helper.contains(COMMAND)
                }
                Reach::Elsewhere => {}
            }
        }
        if !has_other {
            Ok(())
        } else {
            Err(Failure::usage(
                format!(
                    "git has another credential helper for {}, and would hand it the token to store",
                    self.host
                ),
                "run `azbroker setup git` again, and remove any helper that this repository's own configuration adds",
            ))
        }
    }

    fn reach_of(&self, key: &str) -> Reach {
        let Some(url) = key
            .strip_prefix("credential.")
            .and_then(|rest| rest.strip_suffix(".helper"))
        else {
            return Reach::Host;
        };
        let url = url.to_ascii_lowercase();
        let place = url
            .strip_prefix("https://")
            .unwrap_or(&url)
            .trim_end_matches('/');
        let host = place
            .split('/')
            .next()
            .and_then(|host| host.rsplit('@').next())
            .unwrap_or_default();
        let (labels, ours) = (
            host.trim_end_matches(":443").split('.'),
            self.host.split('.'),
        );
        let matches = host.is_empty()
            || (labels.clone().count() == ours.clone().count()
                && labels
                    .zip(ours)
                    .all(|(label, ours)| label == "*" || label == ours));
        match (matches, host == place) {
            (false, _) => Reach::Elsewhere,
            (true, true) => Reach::Host,
            (true, false) => Reach::Part,
        }
    }
}

/// How much of a request's host an entry in git's configuration applies to.
enum Reach {
    Host,
    /// The entry covers some of the host's paths or users, and git does not tell a helper which one is meant.
    Part,
    Elsewhere,
}

/// Makes git ask us, as the profile in `flags` or else as whoever its shell or run is.
pub(crate) async fn register(flags: &Flags, env: &Env) -> Result<(), Failure> {
    // git runs a helper through sh on every system.
    let mut helper = format!("!{}{COMMAND}", Quoting::Unix.quote(&own_path(env).await?));
    if let Some(name) = flags.values.get(setting::profile.name) {
        helper += &format!(" -p {}", Quoting::Unix.quote(name.trim()));
    }
    if let Some(file) = &flags.config {
        helper += &format!(
            " --config {}",
            Quoting::Unix.quote(&path_as_text(Ok(file))?)
        );
    }
    remove_entries(env).await?;
    for key in KEYS {
        // The empty value shuts out the user's other helpers, for this host alone.
        for value in ["", &helper] {
            change_config(&["--add", key, value], env).await?;
        }
    }
    tell(format_args!(
        "git now asks azbroker for {HOST} and *{OLDER_HOSTS}"
    ));
    Ok(())
}

pub(crate) async fn unregister(env: &Env) -> Result<(), Failure> {
    tell(if remove_entries(env).await? {
        "git no longer asks azbroker for Azure DevOps"
    } else {
        "git had no entry for azbroker"
    });
    Ok(())
}

/// Takes our entries out of git's configuration, and returns whether there were any.
async fn remove_entries(env: &Env) -> Result<bool, Failure> {
    let mut had_any = false;
    for key in KEYS {
        if run_program(
            "git",
            &["config", "--global", "--get-all", key, COMMAND],
            env,
        )
        .await?
        .success
        {
            change_config(&["--unset-all", key, &format!("^$|{COMMAND}")], env).await?;
            had_any = true;
        }
    }
    Ok(had_any)
}

async fn change_config(args: &[&str], env: &Env) -> Result<(), Failure> {
    require_program(
        "git",
        &[&["config", "--global"], args].concat(),
        env,
        "check your global git configuration",
    )
    .await
}
