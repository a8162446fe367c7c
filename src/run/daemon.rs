//! `serve`: the daemon, from taking its port to its last request.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::net::TcpListener;

use super::daemon_profiles::DaemonProfiles;
use super::{Context, cannot_handle_signals};
use crate::broker::Mode;
use crate::config::is_loopback;
use crate::endpoint::{Endpoint, Role};
use crate::env::Env;
use crate::model::{Failure, Reason};
use crate::os::signals::{StopSignals, Suspensions};
use crate::os::{port, systemd};
use crate::peer::cache;
use crate::vars;

/// The socket that systemd passed, if it passed one.
type Inherited = std::io::Result<Option<std::net::TcpListener>>;

pub(crate) async fn serve(context: &Context, inherited: Inherited) -> Result<(), Failure> {
    let mut signals = StopSignals::listen().map_err(cannot_handle_signals)?;
    let suspensions = Suspensions::listen().map_err(cannot_handle_signals)?;
    let activated = socket_from_systemd(inherited, context)?;
    let is_activated = activated.is_some();
    let mut settings = Arc::clone(&context.settings);
    let listener = activated.or_else(|| port::listen(settings.listen).ok());
    if let Some(address) = listener
        .as_ref()
        .and_then(|listener| listener.local_addr().ok())
    {
        Arc::make_mut(&mut settings).listen = address;
    }
    let broker = context.broker(Arc::clone(&settings), None, Mode::Following);
    let profiles = DaemonProfiles::open(&context.flags, &context.env).await;
    let endpoint = Endpoint::new(
        Arc::clone(&settings),
        Arc::clone(&broker),
        Role::Daemon(profiles),
    )?;
    match listener {
        Some(listener) => endpoint.router.hold(listener),
        None => endpoint.router.port.acquire().await?,
    }
    cache::announce(settings.listen, &context.env).await;
    tracing::info!(address = %settings.listen, "listening on http://{}", settings.listen);
    tell_systemd(&context.env, "READY=1");

    let until_stopped = async {
        tokio::select! {
            () = signals.next() => {}
            () = endpoint.asked_to_stop() => {}
        }
        tell_systemd(&context.env, "STOPPING=1");
        let delay = settings.shutdown_delay;
        if !delay.is_zero() {
            tracing::info!(?delay, "stopping in {delay:?}");
            drop(tokio::time::timeout(delay, signals.next()).await);
        }
    };
    tokio::select! {
        never = broker.keep_ready() => match never {},
        never = suspend_unless_needed(&endpoint, suspensions) => match never {},
        () = until_stopped => {}
    }
    tracing::info!("stopping");
    let draining = async {
        if is_activated {
            endpoint.router.port.abandon()
        } else {
            tokio::join!(
                cache::withdraw(settings.listen, &context.env),
                endpoint.router.port.leave()
            );
        }
        endpoint.drain().await;
    };
    tokio::select! {
        () = draining => {}
        () = signals.next() => {}
    }
    Ok(())
}

/// A suspended daemon would still hold the port, and the runs that it routes for would hang.
async fn suspend_unless_needed(endpoint: &Endpoint, mut suspensions: Suspensions) -> Infallible {
    loop {
        suspensions.next().await;
        if endpoint.router.has_other_live_runs().await {
            tracing::warn!(
                "not suspending, because an `azbroker exec` needs the port; stop the daemon instead"
            )
        } else {
            suspensions.suspend()
        }
    }
}

fn socket_from_systemd(
    inherited: Inherited,
    context: &Context,
) -> Result<Option<TcpListener>, Failure> {
    let wrong = |cause: String| {
        Failure::system(cause, "give the socket unit one ListenStream, on 127.0.0.1")
            .because(Reason::WrongSetting)
    };
    let listener = inherited
        .and_then(|listener| listener.map(TcpListener::from_std).transpose())
        .map_err(|error| wrong(format!("cannot use systemd's socket: {error}")))?;
    let is_exposed = |listener: &TcpListener| {
        !listener
            .local_addr()
            .is_ok_and(|address| is_loopback(address.ip()))
    };
    if context.settings.key_file.is_none() && listener.as_ref().is_some_and(is_exposed) {
        return Err(wrong(
            "systemd's socket is off loopback, which needs key_file".into(),
        ));
    }
    Ok(listener)
}

fn tell_systemd(env: &Env, state: &str) {
    if let Some(Err(error)) = env
        .os(vars::NOTIFY_SOCKET)
        .map(|socket| systemd::notify(socket, state))
    {
        tracing::warn!(state, %error, "cannot tell systemd {state}: {error}");
    }
}
