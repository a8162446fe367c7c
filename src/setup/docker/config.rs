//! The helper's entries in Docker's configuration, and its link on `PATH`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{HELPER, PROGRAM_PREFIX, registry_in};
use crate::env::Env;
use crate::log::tell;
use crate::model::{Failure, ProfileName, Reason, one_line};
use crate::os::{files, launcher, text};
use crate::setup::{FILE_LIMIT, no_home, on_file, own_path};
use crate::vars;

const HELPERS_KEY: &str = "credHelpers";

/// Makes Docker ask us for `servers`: as `profile`, or else as whoever its shell or run is.
pub(crate) async fn register(
    servers: &[String],
    profile: Option<&ProfileName>,
    env: &Env,
) -> Result<(), Failure> {
    let hosts = hosts_of(servers)?;
    let helper = profile.map_or(HELPER.into(), |name| format!("{HELPER}-{name}"));
    let program = format!("{PROGRAM_PREFIX}{helper}");
    let folder = link(&program, env).await?;
    if !env.search_path().any(|entry| entry == folder) {
        tracing::warn!(
            "Docker will not find {program} until {} is on PATH",
            folder.display()
        );
    }
    let added = hosts
        .iter()
        .map(|host| (host.clone(), helper.clone()))
        .collect::<Helpers>();
    let (before, _) = edit_helpers(env, move |helpers| helpers.extend(added)).await?;
    for host in hosts {
        let replaced = before
            .get(&host)
            .filter(|old| **old != helper)
            .map(|old| format!(", in place of {PROGRAM_PREFIX}{}", one_line(old, 64)));
        tell(format_args!(
            "Docker now asks {program} for {host}{}",
            replaced.unwrap_or_default()
        ));
    }
    Ok(())
}

/// Takes our entries for `servers` out again, or all of them if there is none.
pub(crate) async fn unregister(servers: &[String], env: &Env) -> Result<(), Failure> {
    let hosts = hosts_of(servers)?;
    let stays = move |host: &String, helper: &mut String| {
        !is_ours(helper) || !(hosts.is_empty() || hosts.contains(host))
    };
    let (mut removed, after) = edit_helpers(env, move |helpers| helpers.retain(stays)).await?;
    removed.retain(|host, _| !after.contains_key(host));
    for host in removed.keys() {
        tell(format_args!(
            "Docker no longer asks azbroker for {}",
            one_line(host, 256)
        ));
    }
    if removed.is_empty() {
        tell("Docker had no such entry for azbroker");
    }
    Ok(())
}

fn is_ours(helper: &str) -> bool {
    helper.strip_prefix(HELPER).is_some_and(|rest| {
        rest.is_empty()
            || rest
                .strip_prefix('-')
                .is_some_and(|name| ProfileName::parse(name).is_ok())
    })
}

fn hosts_of(servers: &[String]) -> Result<Vec<String>, Failure> {
    let not_acr = |server: &String| {
        Failure::usage(
            format!(
                "{} is not an Azure container registry",
                one_line(server, 256)
            ),
            "give its whole host, such as contoso.azurecr.io",
        )
        .because(Reason::WrongSetting)
    };
    servers
        .iter()
        .map(|server| registry_in(server).ok_or_else(|| not_acr(server)))
        .collect()
}

/// The folders for the helper's link, best first.
fn link_folders(own: &Path, env: &Env) -> Vec<PathBuf> {
    let beside_us = env
        .search_path()
        .find(|entry| Some(entry.as_path()) == own.parent());
    beside_us
        .into_iter()
        .chain(env.home().map(|home| home.join(".local").join("bin")))
        .collect()
}

async fn link(program: &str, env: &Env) -> Result<PathBuf, Failure> {
    let (mut outcome, own) = (Err(no_home()), PathBuf::from(own_path(env).await?));
    for folder in link_folders(&own, env) {
        let (program, own) = (program.to_owned(), own.clone());
        let make = move |folder: &Path| {
            files::create_private_dir(folder)?;
            launcher::install_from(&own, folder, &program)
        };
        outcome = on_file("put the helper in", &folder, make)
            .await
            .map(|()| folder);
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Maps each host to its helper's name.
type Helpers = BTreeMap<String, String>;

/// Returns the helpers before and after. A link of ours that no host needs any more is removed.
async fn edit_helpers(
    env: &Env,
    edit: impl FnOnce(&mut Helpers) + Send + 'static,
) -> Result<(Helpers, Helpers), Failure> {
    let folder = env
        .path(vars::DOCKER_CONFIG)
        .or_else(|| Some(env.home()?.join(".docker")))
        .ok_or_else(no_home)?;
    let rewrite = move |path: &Path| {
        let (mut before, mut after) = (Helpers::new(), Helpers::new());
        text::rewrite(path, FILE_LIMIT, |content| {
            let mut config = Config::parse(content)?;
            before = config.helpers()?;
            after = before.clone();
            edit(&mut after);
            if after == before {
                Ok(content.into())
            } else {
                config.with(&after)
            }
        })?;
        Ok((before, after))
    };
    let (before, after) = on_file("change", &folder.join("config.json"), rewrite).await?;
    let is_unused =
        |helper: &&String| is_ours(helper) && !after.values().any(|kept| kept == *helper);
    remove_links(before.values().filter(is_unused).collect(), env).await?;
    Ok((before, after))
}

async fn remove_links(helpers: BTreeSet<&String>, env: &Env) -> Result<(), Failure> {
    if helpers.is_empty() {
        return Ok(());
    }
    for folder in link_folders(own_path(env).await?.as_ref(), env) {
        for helper in &helpers {
            let program = format!("{PROGRAM_PREFIX}{helper}");
            drop(
                on_file("tidy", &folder, move |folder| {
                    launcher::remove(folder, &program)
                })
                .await,
            );
        }
    }
    Ok(())
}

/// Docker's configuration. The other keys' values stay as they are written.
#[derive(Default)]
struct Config(BTreeMap<String, Box<RawValue>>);

impl Config {
    fn parse(content: &str) -> io::Result<Self> {
        match content.trim() {
            "" => Ok(Self::default()),
            json => serde_json::from_str(json)
                .map(Self)
                .map_err(|error| malformed("it is not a JSON object", &error)),
        }
    }

    fn helpers(&self) -> io::Result<Helpers> {
        let helpers = self.0.get(HELPERS_KEY).map_or("null", |raw| raw.get());
        let helpers: Option<Helpers> = serde_json::from_str(helpers)
            .map_err(|error| malformed("credHelpers does not map hosts to names", &error))?;
        Ok(helpers.unwrap_or_default())
    }

    fn with(&mut self, helpers: &Helpers) -> io::Result<String> {
        if helpers.is_empty() {
            self.0.remove(HELPERS_KEY)
        } else {
            self.0.insert(HELPERS_KEY.into(), to_raw_value(helpers)?)
        };
        let mut json = Vec::new();
        let tabs = serde_json::ser::PrettyFormatter::with_indent(b"\t");
        self.0
            .serialize(&mut serde_json::Serializer::with_formatter(&mut json, tabs))?;
        Ok(String::from_utf8_lossy(&json).into_owned() + "\n")
    }
}

/// serde's own message may quote a value, and this file holds passwords.
fn malformed(what: &str, error: &serde_json::Error) -> io::Error {
    io::Error::other(format!("{what} (line {})", error.line()))
}
