//! `ssh`: the line is one connection through a forwarded Unix socket. At the far end an ordinary `exec`
//! takes the relay for its source.

mod call;
mod remote;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::BufReader;
use tokio::net::TcpListener;

pub(crate) use call::Call;
pub(super) use remote::{relay, start_shell};

use super::lender::Lender;
use super::line::RemoteExec;
use super::relay::ACCEPT_PAUSE;
use super::sidekick::{self, Task};
use super::{ON_MACHINE, PART_COMMAND, random_name, start_run};
use crate::env::Env;
use crate::log;
use crate::model::{Failure, Quoting};
use crate::os::port;
use crate::os::socket_owner::Owners;
use crate::protocol::VERSION;
use crate::run::Context;

pub(super) const GREETING_PATIENCE: Duration = Duration::from_secs(30);

/// Starts the run and its lender. Returns the `ssh` command and its environment.
pub(crate) fn prepare(context: &Context, args: &[String]) -> Result<(Vec<OsString>, Env), Failure> {
    let call = Call::parse(args)?;
    let env = start_run(context, &["ssh".into()])?;
    let task = Task::LendToMachine {
        host: call.host.into(),
        exec: RemoteExec {
            via: <&str>::from(context.settings.via).into(),
            script: call.command.join(" "),
        },
    };
    let lender: SocketAddr = sidekick::start(task, Some(context), &env)?;
    // sshd makes the socket for its user alone, and no one can take a random name first.
    let socket = format!("/tmp/azbroker-{}.sock", random_name()?);
    let mut words = Vec::from(["ssh", "-R", &format!("{socket}:{lender}")].map(String::from));
    words.extend(
        [
            "ExitOnForwardFailure=yes",
            "ClearAllForwardings=no",
            "RemoteCommand=none",
        ]
        .map(|option| format!("-o{option}")),
    );
    if call.command.is_empty() && io::stdin().is_terminal() {
        words.push("-t".into());
    }
    words.extend(call.options.iter().cloned());
    let mut command = remote_command(&socket);
    if call.command.is_empty() {
        // The user's profile is read before the run starts, since it may replace `PATH` or set a credential.
        let quoted = Quoting::Unix.quote(&format!("exec {command}"));
        command = format!(r#"sh -c 'exec "$SHELL" -l -c "$0"' {quoted}"#);
    }
    words.push(command);
    Ok((words.into_iter().map(OsString::from).collect(), env))
}

/// It holds no text of the user's, and reads the same in every login shell.
fn remote_command(socket: &str) -> String {
    // A command gets no login shell, whose profile would have put the last two folders on PATH.
    let script = [
        r#"for program in azbroker "$HOME/.local/bin/azbroker" "$HOME/.cargo/bin/azbroker""#,
        &format!(r#"do [ "$("$program" --version 2>/dev/null)" = "azbroker {VERSION}" ] && exec "$program" {PART_COMMAND} {ON_MACHINE} "$0""#),
        "done",
        r#"rm -f "$0""#,
        &format!(r#"echo "azbroker: error: the other machine has no azbroker {VERSION}" >&2"#),
        r#"echo "azbroker: fix: install that version there, on PATH or in ~/.local/bin" >&2"#,
        "exit 127",
    ]
    .join("; ");
    format!("sh -c {} {socket}", Quoting::Unix.quote(&script))
}

/// Takes one connection, from this user's `ssh`, and then closes the port.
pub(super) async fn lend(
    host: &str,
    exec: RemoteExec,
    env: &Env,
    patience: Duration,
) -> Result<(), Failure> {
    let lender = Lender::of_run(env, patience).await?;
    let (address, listener) = listen()?;
    sidekick::report(address);
    let mut stream = loop {
        if let Ok((stream, peer)) = listener.accept().await
            && let Ok(true) = Owners::default().peer_is_mine(address, peer).await
        {
            break stream;
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    };
    drop((listener, stream.set_nodelay(true)));
    let (input, output) = stream.split();
    let served = lender.serve(host, BufReader::new(input), output, Some(exec));
    if let Err(failure) = served.await {
        log::failure(&failure.within(format_args!("{host} is not served")));
    }
    Ok(())
}

fn listen() -> Result<(SocketAddr, TcpListener), Failure> {
    let listener = port::listen((Ipv4Addr::LOCALHOST, 0).into());
    let listening = listener.and_then(|listener| Ok((listener.local_addr()?, listener)));
    listening.map_err(|error| {
        Failure::system(
            format!("cannot listen on loopback: {error}"),
            "bring the loopback interface up, with the address 127.0.0.1",
        )
    })
}
