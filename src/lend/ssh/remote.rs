//! What this binary does on the other machine.

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::listen;
use crate::config::{Callers, setting};
use crate::env::Env;
use crate::lend::line::RemoteExec;
use crate::lend::relay::Relay;
use crate::lend::sidekick::{self, Task};
use crate::log;
use crate::model::Failure;
use crate::os::process::{become_command, own_program};
use crate::vars;

/// Starts the relay, and becomes an `exec` whose source it is.
pub(in crate::lend) fn start_shell(socket: &str, env: &Env) -> Result<Infallible, Failure> {
    let socket = socket.into();
    let (url, exec): (String, RemoteExec) = sidekick::start(Task::RelayFrom { socket }, None, env)?;
    let listen = env.text(&setting::listen.variable());
    let shell = env.os(vars::SHELL).unwrap_or("sh".as_ref()).to_owned();

    // With a credential, an id or a profile of this machine, `exec` would not be the run that was lent.
    let ours = env
        .names()
        .filter(|name| name.starts_with(vars::OWN_PREFIX));
    let theirs = Vec::from_iter(env.names().filter(|name| vars::says_who(name)));
    if !theirs.is_empty() {
        let names = theirs.join(", ");
        log::tell(format_args!(
            "notice: the run is used in place of this machine's {names}"
        ));
    }
    let mut env = env.without(ours.chain(theirs));
    env.set(vars::AZBROKER_URL, url);

    let listen = listen.as_deref().unwrap_or(setting::listen.default);
    let flags = [
        "exec",
        "--config",
        "/dev/null",
        "--listen",
        listen,
        "--via",
        &exec.via,
        "--",
    ];
    let mut args = Vec::from(flags.map(OsString::from));
    args.push(shell.clone());
    if !exec.script.is_empty() {
        // The shell that sshd started has read those files already, and we have undone what outranks the run.
        args.extend(switch_against_startup_files(shell.as_ref()).map(OsString::from));
        env.remove(vars::BASH_ENV);
        args.extend(["-c".into(), exec.script.into()]);
    }
    let error = own_program().map_or_else(
        |error| error,
        |program| become_command(program.as_os_str(), &args, env.as_map()),
    );
    let cause = format!("cannot run azbroker again: {error}");
    Err(Failure::system(cause, "try again"))
}

/// The shells that read a user's start-up file even for one command.
fn switch_against_startup_files(shell: &Path) -> Option<&'static str> {
    match shell.file_name()?.to_str()? {
        "bash" => Some("--norc"),
        "zsh" | "csh" | "tcsh" => Some("-f"),
        "fish" => Some("--no-config"),
        _ => None,
    }
}

pub(in crate::lend) async fn relay(socket: &str, patience: Duration) -> Result<(), Failure> {
    let relay = connect(socket, patience).await?;
    let (address, listener) = listen()?;
    relay.report(Ok(())).await;
    let url = format!("http://{address}{}", relay.prefix());
    sidekick::report((url, &relay.greeting.exec));
    tokio::select! {
        () = relay.line_ended() => {}
        () = relay.serve(listener, Callers::SameUser) => {}
    }
    Ok(())
}

/// The socket is needed only once, so it is gone before the command starts.
#[cfg(unix)]
async fn connect(socket: &str, patience: Duration) -> Result<Arc<Relay>, Failure> {
    let failed = |error: std::io::Error| {
        Failure::system(
            format!("cannot reach the run through {socket}: {error}"),
            "allow AllowStreamLocalForwarding and AllowTcpForwarding in this machine's sshd_config",
        )
    };
    let stream = std::os::unix::net::UnixStream::connect(socket).map_err(failed)?;
    drop(crate::os::files::remove_if_there(socket.as_ref()));
    let output = stream.try_clone().map_err(failed)?;
    let opening = move |_: &_| Relay::open(stream, output);
    crate::os::blocking::run_within(patience, socket.as_ref(), opening).await?
}

#[cfg(not(unix))]
async fn connect(_: &str, _: Duration) -> Result<Arc<Relay>, Failure> {
    Err(Failure::usage(
        "a run cannot be lent to Windows",
        "sign in on this machine",
    ))
}
