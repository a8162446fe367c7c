use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;

use super::context::{Context, block_on};
use super::log::Prefix;
use super::output::Exit;
use crate::broker::Mode;
use crate::config::{Env, Flags, is_loopback};
use crate::endpoint::{self, Endpoint};
use crate::os::signals::StopSignals;
use crate::os::socket_owner::port_holder;
use crate::os::systemd;
use crate::token::Failure;

/// Run the daemon, or the sidecar
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  azbroker serve &\n  eval \"$(azbroker env)\" && azbroker wait && terraform plan"
)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args, env: Env) -> Result<(), Exit> {
    let mut context = Context::new(args.flags, env, Prefix::TimeAndLevel)?;
    block_on(async {
        let mut signals = listen_for_signals()?;
        let (listener, is_systemds) = listen(&context)?;
        let address = listener.local_addr().unwrap_or(context.settings.listen);
        Arc::make_mut(&mut context.settings).listen = address;
        let broker = context.own_broker(Mode::Following);
        let endpoint = Endpoint::new(Arc::clone(&context.settings), Arc::clone(&broker), None)
            .map_err(Exit::wrong_input)?;
        tracing::info!("listening on http://{address}");
        tell_systemd(&context.env, "READY=1");

        let until_stopped = async {
            tokio::select! {
                () = signals.next() => {}
                () = endpoint.asked_to_stop() => {}
            }
            tell_systemd(&context.env, "STOPPING=1");
            let delay = context.settings.shutdown_delay;
            if !delay.is_zero() {
                tracing::info!("stopping in {delay:?}");
                drop(tokio::time::timeout(delay, signals.next()).await);
            }
        };
        tokio::select! {
            never = endpoint.serve(&listener) => match never {},
            never = broker.keep_ready() => match never {},
            () = until_stopped => {}
        }
        tracing::info!("stopping");
        // On systemd's socket, those who have not been accepted wait for the next start.
        if is_systemds {
            drop(listener)
        } else {
            endpoint.close(listener)
        }
        tokio::select! {
            () = endpoint.drain() => {}
            () = signals.next() => endpoint.finish_audit(),
        }
        Ok(())
    })
}

pub fn listen_for_signals() -> Result<StopSignals, Failure> {
    StopSignals::listen().map_err(|error| {
        Failure::source(
            format!("cannot handle signals: {error}"),
            "raise the limit on open files",
        )
    })
}

pub fn cannot_listen(address: SocketAddr, error: &io::Error) -> Failure {
    if error.kind() == io::ErrorKind::AddrInUse {
        let holder = port_holder(address).unwrap_or_else(|| "another program".into());
        return Failure::source(
            format!("the port {address} is taken by {holder}"),
            "stop that, or set listen to another port",
        );
    }
    Failure::source(
        format!("cannot listen on {address}: {error}"),
        "set listen to an address of this machine",
    )
}

/// On systemd's socket if it passed one, else on `listen`. The flag says which.
fn listen(context: &Context) -> Result<(TcpListener, bool), Exit> {
    let Context { env, settings, .. } = context;
    let wrong_socket = |cause: String| {
        Exit::wrong_input(Failure::source(
            cause,
            "give the socket unit one ListenStream, on 127.0.0.1",
        ))
    };
    let inherited = systemd::inherited_listener(
        env.text("LISTEN_PID").as_deref(),
        env.text("LISTEN_FDS").as_deref(),
    )
    .and_then(|listener| listener.map(TcpListener::from_std).transpose())
    .map_err(|error| wrong_socket(format!("cannot use systemd's socket: {error}")))?;
    match inherited {
        None => Ok((
            endpoint::bind(settings.listen)
                .map_err(|error| cannot_listen(settings.listen, &error))?,
            false,
        )),
        Some(listener)
            if settings.key_file.is_some()
                || listener
                    .local_addr()
                    .is_ok_and(|address| is_loopback(address.ip())) =>
        {
            Ok((listener, true))
        }
        Some(_) => Err(wrong_socket(
            "systemd's socket is off loopback, which needs key_file".into(),
        )),
    }
}

fn tell_systemd(env: &Env, state: &str) {
    if let Some(Err(error)) = env
        .os("NOTIFY_SOCKET")
        .map(|socket| systemd::notify(socket, state))
    {
        tracing::warn!("cannot tell systemd {state}: {error}");
    }
}
