//! `service`: the daemon at login.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::lasting::Lasting;
use super::service_files::{self, Daemon, MARK};
use super::stale::{Entry, if_missing};
use super::{FILE_LIMIT, no_home, on_file, path_as_text, require_program, run_program};
use crate::azcli::{AZ, real_program, without_broker};
use crate::client::Client;
use crate::config::{Flags, SETTINGS, below_home, setting};
use crate::endpoint::cannot_listen;
use crate::env::Env;
use crate::log::tell;
use crate::model::{Failure, ProfileName, Reason};
use crate::os::{files, port, process, text};
use crate::run::Context;
use crate::vars;

/// A service does not get the shell's variables, and these say where the user's files are. None holds a secret.
const PASSED_ON: [&str; 4] = [
    vars::XDG_CONFIG_HOME,
    vars::XDG_DATA_HOME,
    vars::AZURE_CONFIG_DIR,
    vars::SSL_CERT_FILE,
];
const UNITS: [&str; 2] = ["azbroker.socket", "azbroker.service"];
const PATIENCE: Duration = Duration::from_secs(3);
/// This is a little longer than the agent's `ExitTimeOut`.
const LAUNCHD_EXIT: Duration = Duration::from_secs(35);

/// What starts programs at login.
#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Manager {
    Systemd,
    Launchd,
    Windows,
}

impl Manager {
    pub(crate) const NATIVE: Self = match (cfg!(windows), cfg!(target_os = "macos")) {
        (true, _) => Self::Windows,
        (_, true) => Self::Launchd,
        _ => Self::Systemd,
    };

    fn paths(self, env: &Env) -> Result<Vec<PathBuf>, Failure> {
        let paths = match self {
            Self::Systemd => env.config_folder().map(|ours| {
                UNITS
                    .map(|unit| ours.with_file_name("systemd").join("user").join(unit))
                    .into()
            }),
            Self::Launchd => env
                .home()
                .map(|home| vec![home.join("Library/LaunchAgents/azbroker.plist")]),
            Self::Windows => env.path(vars::APPDATA).map(|data| {
                vec![data.join(PathBuf::from_iter(
                    "Microsoft/Windows/Start Menu/Programs/Startup/azbroker.cmd".split('/'),
                ))]
            }),
        };
        paths.ok_or_else(no_home)
    }

    /// The files' contents, in the order of `paths`.
    fn contents(self, daemon: &Daemon, env: &Env) -> Result<Vec<String>, Failure> {
        Ok(match self {
            Self::Systemd => vec![daemon.systemd_socket(), daemon.systemd_service()],
            Self::Launchd => vec![daemon.launchd_agent(&path_as_text(Ok(launchd_log(env)?))?)],
            Self::Windows => vec![daemon.windows_script().ok_or_else(|| {
                Failure::usage(
                    "a logon script cannot hold a value with a double quote",
                    "put that setting in the settings file",
                )
            })?],
        })
    }

    /// Whether the manager holds the service now, and so its port.
    async fn is_loaded(self, env: &Env) -> bool {
        let asked = match self {
            Self::Systemd => {
                run_program("systemctl", &["--user", "is-active", UNITS[0]], env).await
            }
            Self::Launchd => run_program("launchctl", &["print", &launchd_service()], env).await,
            Self::Windows => return false,
        };
        asked.is_ok_and(|output| output.success)
    }

    /// With `is_running`, systemd's socket stays open, so that no run can take the port meanwhile.
    async fn start(self, is_running: bool, paths: &[PathBuf], env: &Env) -> Result<(), Failure> {
        let fix = "mend that and run this again, or `azbroker service uninstall`; `azbroker serve` needs no service";
        match self {
            Self::Systemd => {
                let steps = [
                    &["daemon-reload"][..],
                    &["enable", "--now", UNITS[0], UNITS[1]],
                ];
                let restart = is_running.then_some(&["restart", UNITS[1]][..]);
                for args in steps.into_iter().chain(restart) {
                    require_program("systemctl", &[&["--user"], args].concat(), env, fix).await?;
                }
            }
            Self::Launchd => {
                let args = ["bootstrap", &launchd_domain(), &paths[0].to_string_lossy()];
                require_program("launchctl", &args, env, fix).await?;
            }
            Self::Windows => {
                tell("the daemon starts at your next logon; until then, run `azbroker serve`")
            }
        }
        Ok(())
    }

    /// A service that is not loaded needs no stopping, so failures do not count.
    async fn stop(self, env: &Env) {
        match self {
            Self::Systemd => {
                for verb in ["stop", "disable"] {
                    drop(
                        run_program("systemctl", &["--user", verb, UNITS[0], UNITS[1]], env).await,
                    );
                }
            }
            Self::Launchd => {
                drop(run_program("launchctl", &["bootout", &launchd_service()], env).await);
                // That returns before the job is gone, and `bootstrap` fails until it is.
                let deadline = Instant::now() + LAUNCHD_EXIT;
                while self.is_loaded(env).await && Instant::now() < deadline {
                    sleep(Duration::from_millis(100)).await;
                }
            }
            Self::Windows => {}
        }
    }

    fn command_in(self, content: &str) -> Option<Vec<String>> {
        match self {
            Self::Systemd => service_files::command_of_systemd(content),
            Self::Launchd => service_files::command_of_launchd(content),
            Self::Windows => service_files::command_of_windows(content),
        }
    }
}

fn launchd_service() -> String {
    format!("{}/azbroker", launchd_domain())
}

fn launchd_domain() -> String {
    format!("gui/{}", process::user_id())
}

fn launchd_log(env: &Env) -> Result<PathBuf, Failure> {
    Ok(env
        .home()
        .ok_or_else(no_home)?
        .join("Library/Logs/azbroker.log"))
}

pub(crate) async fn install(manager: Manager, context: &Context) -> Result<(), Failure> {
    let (env, daemon) = (&context.env, daemon(context).await?);
    let (paths, contents) = (manager.paths(env)?, manager.contents(&daemon, env)?);
    let installed = written_by_us(&paths).await?;
    let is_loaded = !installed.is_empty() && manager.is_loaded(env).await;
    let keeps_port = is_loaded && installed.iter().any(|(_, old)| daemon.has_port_of(old));
    // Whatever can stand in the way is found before a service that works is stopped.
    if !keeps_port {
        check_port(manager, context).await?;
    }
    if is_loaded && !(keeps_port && manager == Manager::Systemd) {
        manager.stop(env).await;
    }
    for (path, content) in paths.iter().zip(contents) {
        on_file("write", path, |path| {
            text::rewrite(path, FILE_LIMIT, |_| Ok(content))
        })
        .await?;
        tell(format_args!("wrote {}", path.display()));
    }
    manager.start(keeps_port, &paths, env).await
}

/// systemd and launchd would only say that the port is taken, and in their own logs.
async fn check_port(manager: Manager, context: &Context) -> Result<(), Failure> {
    let listen = context.settings.listen;
    if manager != Manager::Windows && is_running(&context.port_holder(PATIENCE)?).await {
        return Err(Failure::usage(
            format!("a daemon is running at {listen} already"),
            "end it with `azbroker stop`, or with `azbroker service uninstall` if it is the service, and run this again",
        ));
    }
    // Unlike `serve`, a socket unit cannot take the port over from an `exec`.
    if manager == Manager::Systemd
        && let Err(error) = port::listen(listen)
    {
        return Err(cannot_listen(listen, &error).await);
    }
    Ok(())
}

/// The program of the service that we have installed, and its flags.
pub(crate) async fn installed(manager: Manager, env: &Env) -> Option<(String, Flags)> {
    let files = written_by_us(&manager.paths(env).ok()?).await.ok()?;
    let words = manager.command_in(&files.last()?.1)?;
    let value = |flag: &str| {
        let start = format!("--{flag}=");
        Some(
            words
                .iter()
                .find_map(|it| it.strip_prefix(&start))?
                .to_owned(),
        )
    };
    let values = (SETTINGS.iter()).filter_map(|it| Some((it.name, value(&it.flag())?)));
    let flags = Flags {
        config: value("config").map(PathBuf::from),
        values: values.collect(),
        ..Flags::default()
    };
    Some((words.first()?.clone(), flags))
}

pub(super) async fn entry(env: &Env) -> Option<Entry> {
    let (program, flags) = installed(Manager::NATIVE, env).await?;
    // A profile in another settings file is not ours to look for.
    let profile = (flags.values.get(setting::profile.name)).filter(|_| flags.config.is_none());
    Some(Entry {
        reader: "the service",
        missing_program: if_missing(program).await,
        profile: profile.and_then(|name| ProfileName::parse(name).ok()),
        command: "azbroker service install --keep-flags".into(),
    })
}

pub(crate) async fn uninstall(manager: Manager, env: &Env) -> Result<(), Failure> {
    let installed = written_by_us(&manager.paths(env)?).await?;
    let mut paths = Vec::from_iter(installed.into_iter().map(|(path, _)| path));
    if paths.is_empty() {
        tell("the service is not installed");
        return Ok(());
    }
    manager.stop(env).await;
    if manager == Manager::Launchd {
        paths.push(launchd_log(env)?);
    }
    for path in paths {
        on_file("remove", &path, files::remove_if_there).await?;
        tell(format_args!("removed {}", path.display()));
    }
    match manager {
        Manager::Systemd => drop(run_program("systemctl", &["--user", "daemon-reload"], env).await),
        Manager::Launchd => {}
        Manager::Windows => tell("a daemon that is running stays until `azbroker stop`"),
    }
    Ok(())
}

pub(crate) struct Standing {
    /// The service's main file, if it is there.
    pub file: Option<PathBuf>,
    /// The daemon's URL, if it answers.
    pub url: Option<String>,
}

pub(crate) async fn status(manager: Manager, context: &Context) -> Result<Standing, Failure> {
    let (file, client) = (
        manager.paths(&context.env)?.pop().expect("each has a file"),
        context.port_holder(PATIENCE)?,
    );
    let is_installed = on_file("read", &file, |path| Ok(files::exists(path))).await?;
    Ok(Standing {
        file: is_installed.then_some(file),
        url: is_running(&client).await.then(|| client.url()),
    })
}

/// This asks no source, so a daemon that cannot sign in is running too.
async fn is_running(holder: &Client) -> bool {
    match holder.port_state().await {
        Ok(state) => state.is_held_by_daemon,
        Err(error) => Failure::from(error).reason == Reason::OtherVersion,
    }
}

/// Those of `paths` that exist, with their contents. It fails if one of them is the user's own work.
async fn written_by_us(paths: &[PathBuf]) -> Result<Vec<(PathBuf, String)>, Failure> {
    let mut ours = Vec::new();
    for path in paths {
        let read = |path: &Path| {
            files::exists(path)
                .then(|| text::read(path, FILE_LIMIT))
                .transpose()
        };
        match on_file("read", path, read).await? {
            Some(content) if content.contains(MARK) => ours.push((path.clone(), content)),
            Some(_) => {
                return Err(Failure::usage(
                    format!(
                        "{} was not written by `azbroker service install`, so it is left alone",
                        path.display()
                    ),
                    "keep using it, or move it away",
                ));
            }
            None => {}
        }
    }
    Ok(ours)
}

/// `serve` by this binary, with the settings that this command has from flags and our variables, and with the user's `az`.
async fn daemon(context: &Context) -> Result<Daemon, Failure> {
    let (flags, listen, own) = (
        &context.flags,
        context.settings.listen,
        context.env.users_own(),
    );
    if listen.port() == 0 {
        return Err(Failure::usage(
            "no tool could find a service on port 0",
            "set listen to a port",
        )
        .because(Reason::WrongSetting));
    }
    let mut command = vec![
        Lasting::find(&context.env).await?.path,
        "serve".into(),
        format!("--listen={listen}"),
    ];
    if let Some(file) = flags.config.clone().or(own.path(vars::AZBROKER_CONFIG)) {
        command.push(format!("--config={}", path_as_text(Ok(file))?));
    }
    for setting in SETTINGS
        .iter()
        .filter(|setting| setting.name != setting::listen.name)
    {
        match flags
            .values
            .get(setting.name)
            .or(own.text(&setting.variable()).as_ref())
        {
            Some(value) if value.contains(char::is_control) => {
                return Err(Failure::usage(
                    format!("--{} is not one line", setting.flag()),
                    "correct it",
                ));
            }
            Some(value) if setting.is_path() && below_home(value).is_none() => {
                command.push(format!("--{}={}", setting.flag(), path_as_text(Ok(value))?))
            }
            Some(value) => command.push(format!("--{}={value}", setting.flag())),
            None => {}
        }
    }

    let clean = without_broker(&context.env).await;
    if real_program(AZ.name, &clean).await?.is_none() {
        tracing::warn!(
            "az is not on PATH, so the daemon will not find it; run this again once it is installed"
        );
    }
    // az's launcher may need other programs, such as a version manager, so the daemon gets all of PATH.
    let folders = clean
        .search_path()
        .filter(|folder| folder.is_absolute() && path_as_text(Ok(folder)).is_ok());
    let mut variables = vec![(
        vars::PATH,
        std::env::join_paths(folders)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
    )];
    for name in PASSED_ON {
        if let Some(path) = own.path(name) {
            variables.push((name, path_as_text(Ok(path))?));
        }
    }
    let of_others = SETTINGS
        .iter()
        .flat_map(|setting| setting.fallbacks.iter().copied());
    let left_out = of_others
        .chain(vars::of_applications())
        .chain(vars::with_role(vars::Role::Proxy));
    let left_out = Vec::from_iter(left_out.filter(|name| own.text(name).is_some())).join(", ");
    if !left_out.is_empty() {
        tracing::warn!(
            left_out,
            "the service does not get this shell's variables {left_out}"
        );
    }
    Ok(Daemon {
        command,
        variables,
        listen,
    })
}
