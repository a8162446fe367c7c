//! The helper's entries in the configurations of Docker and podman, and its link on `PATH`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{HELPER, PROGRAM_PREFIX, registry_in};
use crate::env::Env;
use crate::log::tell;
use crate::model::{Failure, ProfileName, Reason, one_line};
use crate::os::held_signals::HeldSignals;
use crate::os::process::{program_in, user_id};
use crate::os::{blocking, files, launcher, text};
use crate::setup::lasting::{Lasting, users_programs};
use crate::setup::stale::Entry;
use crate::setup::{FILE_LIMIT, no_home, on_file, run_file};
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
    // Ctrl-C must not leave a link with no entry, or one file changed and the other not.
    let _signals = HeldSignals::hold();
    let files = files_to_edit(&hosts, env).await?;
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
    let (before, _) =
        edit_helpers(&files, env, move |helpers| helpers.extend(added.clone())).await?;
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
    let _signals = HeldSignals::hold();
    let remove = move |helpers: &mut Helpers| {
        helpers
            .retain(|host, helper| !is_ours(helper) || !(hosts.is_empty() || hosts.contains(host)));
    };
    let (mut removed, after) = edit_helpers(&files_to_edit(&[], env).await?, env, remove).await?;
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

/// Our entries in Docker's configuration, one for each helper.
pub(in crate::setup) async fn entries(env: &Env) -> Vec<Entry> {
    let read = |path: &Path| Config::parse(&text::read(path, FILE_LIMIT)?)?.helpers();
    let Ok(helpers) = async { on_file("read", &dockers_file(env)?, read).await }.await else {
        return Vec::new();
    };
    let mut entries = Vec::new();
    for helper in BTreeSet::from_iter(helpers.values().filter(|helper| is_ours(helper))) {
        let hosts = helpers.iter().filter(|(_, its)| *its == helper);
        let hosts = Vec::from_iter(hosts.filter_map(|(host, _)| registry_in(host)));
        let program = format!("{PROGRAM_PREFIX}{helper}");
        entries.push(Entry {
            reader: "Docker",
            missing_program: (!can_run(&program, env).await).then_some(program),
            profile: profile_of(helper),
            command: format!("azbroker setup docker {}", hosts.join(" ")),
        });
    }
    entries
}

/// A script can be there although the program that it starts is not.
async fn can_run(program: &str, env: &Env) -> bool {
    for folder in env
        .search_path()
        .chain(users_programs(env))
        .filter(|it| it.is_absolute())
    {
        let name = program.to_owned();
        if let Ok(Some(found)) = blocking::run(&folder, move |it| program_in(it, &name)).await {
            return run_file(found, &["list"], env)
                .await
                .is_ok_and(|it| it.success);
        }
    }
    false
}

fn is_ours(helper: &str) -> bool {
    helper == HELPER || profile_of(helper).is_some()
}

fn profile_of(helper: &str) -> Option<ProfileName> {
    ProfileName::parse(helper.strip_prefix(HELPER)?.strip_prefix('-')?).ok()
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

/// The folders for the helper's link, best first. A version manager would clear one beside its shim.
fn link_folders(lasting: Option<&Lasting>, env: &Env) -> Vec<PathBuf> {
    let own = lasting
        .filter(|it| it.is_own)
        .and_then(|it| Path::new(&it.path).parent());
    let beside_us = env.search_path().find(|entry| Some(entry.as_path()) == own);
    beside_us.into_iter().chain(users_programs(env)).collect()
}

async fn link(program: &str, env: &Env) -> Result<PathBuf, Failure> {
    let (mut outcome, lasting) = (Err(no_home()), Lasting::find(env).await?);
    // A shim chooses what it runs by its own name, so it cannot be linked to.
    let install = if lasting.is_own {
        launcher::install_from
    } else {
        launcher::install_script
    };
    for folder in link_folders(Some(&lasting), env) {
        let (program, own) = (program.to_owned(), PathBuf::from(&lasting.path));
        let make = move |folder: &Path| {
            files::create_private_dir(folder)?;
            install(&own, folder, &program)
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

fn dockers_file(env: &Env) -> Result<PathBuf, Failure> {
    let folder = env
        .path(vars::DOCKER_CONFIG)
        .or_else(|| Some(env.home()?.join(".docker")));
    Ok(folder.ok_or_else(no_home)?.join("config.json"))
}

/// podman reads these before Docker's.
fn podmans_files(env: &Env) -> impl Iterator<Item = PathBuf> {
    let of_session = match env.path(vars::XDG_RUNTIME_DIR) {
        Some(folder) => folder.join("containers"),
        None => format!("/run/containers/{}", user_id()).into(),
    };
    let of_user = env
        .path(vars::XDG_CONFIG_HOME)
        .or_else(|| Some(env.home()?.join(".config")));
    let folders = [of_session]
        .into_iter()
        .chain(of_user.map(|it| it.join("containers")));
    (env.path(vars::REGISTRY_AUTH_FILE).into_iter()).chain(folders.map(|it| it.join("auth.json")))
}

/// Docker's file, and those of podman's that name one of `hosts`, or us. It fails before any
/// has been changed if one of them is malformed.
async fn files_to_edit(hosts: &[String], env: &Env) -> Result<Vec<PathBuf>, Failure> {
    let mut files = vec![dockers_file(env)?];
    for file in podmans_files(env) {
        let content = blocking::run(&file, |path| text::read(path, FILE_LIMIT)).await?;
        let (content, mut names) = (
            content.unwrap_or_default(),
            hosts.iter().map(String::as_str).chain([HELPER]),
        );
        files.extend(names.any(|it| content.contains(it)).then_some(file));
    }
    for file in &files {
        let check = |path: &Path| {
            Config::parse(&text::read(path, FILE_LIMIT).unwrap_or_default())?.helpers()
        };
        on_file("change", file, check).await?;
    }
    Ok(files)
}

/// Returns Docker's helpers before and after. A link of ours that no host needs any more is removed.
async fn edit_helpers(
    files: &[PathBuf],
    env: &Env,
    edit: impl Fn(&mut Helpers) + Clone + Send + 'static,
) -> Result<(Helpers, Helpers), Failure> {
    let (before, after) = edit_file(&files[0], edit.clone()).await?;
    for file in &files[1..] {
        let (before, after) = edit_file(file, edit.clone()).await?;
        if before != after {
            tell(format_args!("changed podman's {} too", file.display()));
        }
    }
    let is_unused =
        |helper: &&String| is_ours(helper) && !after.values().any(|kept| kept == *helper);
    remove_links(before.values().filter(is_unused).collect(), env).await;
    Ok((before, after))
}

async fn edit_file(
    file: &Path,
    edit: impl FnOnce(&mut Helpers) + Send + 'static,
) -> Result<(Helpers, Helpers), Failure> {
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
    on_file("change", file, rewrite).await
}

async fn remove_links(helpers: BTreeSet<&String>, env: &Env) {
    if helpers.is_empty() {
        return;
    }
    for folder in link_folders(Lasting::find(env).await.ok().as_ref(), env) {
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
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("{what} (line {})", error.line()),
    )
}
