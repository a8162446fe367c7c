//! What this binary is and does inside a container.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::Path;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use crate::azcli::STAND_IN_MARKER;
use crate::client::{Client, NO_KEY};
use crate::config::{Callers, TOKEN_PATH, base_url};
use crate::env::Env;
use crate::lend::line::{self, Ready};
use crate::lend::relay::Relay;
use crate::model::Failure;
use crate::os::{blocking, files, port};
use crate::protocol::{LENT_PREFIX, lent_prefix};
use crate::run::block_on;
use crate::vars;

pub(super) const ADDRESS: SocketAddr =
    SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 16925));
pub(super) const FOLDER: &str = "/.azbroker";
pub(super) const PROGRAM: &str = "/.azbroker/azbroker";
/// This folder is on the `PATH` of nearly every image, and before the folders of a real `az`.
pub(super) const STAND_IN: &str = "/usr/local/sbin/az";
/// The stand-in keeps its files here, where even a container with a read-only root can write.
pub(super) const WORKSPACE: &str = "/dev/shm/azbroker";

const PORT_POLL: Duration = Duration::from_millis(100);
const CHECK_PATIENCE: Duration = Duration::from_secs(10);

/// Gives our commands what they need in a container, which `attach` may have found with none of our variables.
pub(crate) fn settle_in(env: &mut Env) {
    let is_lent_copy = || std::env::current_exe().is_ok_and(|path| path == Path::new(PROGRAM));
    if cfg!(target_os = "linux") && !env.has(vars::AZBROKER_URL) && is_lent_copy() {
        let url = base_url(ADDRESS) + LENT_PREFIX;
        // The real `az` is sent here by the stand-in, and would otherwise ask the metadata address.
        env.set(vars::IDENTITY_ENDPOINT, format!("{url}{TOKEN_PATH}"));
        env.set(vars::IDENTITY_HEADER, NO_KEY);
        env.set(vars::AZBROKER_URL, url);
        env.set(vars::AZBROKER_CALLERS, <&str>::from(Callers::Loopback));
        env.set(vars::AZBROKER_STAND_IN, WORKSPACE);
    }
    // The relay cannot make this folder, since the one that answers may be another container's.
    if env.os(vars::AZBROKER_STAND_IN) == Some(WORKSPACE.as_ref()) {
        drop(blocking::wait(WORKSPACE.as_ref(), make_workspace));
    }
}

/// Serves every user of this container, with the standard streams as the line.
pub(in crate::lend) fn relay() -> Result<(), Failure> {
    let relay = match Relay::open(io::stdin(), io::stdout()) {
        Ok(relay) => relay,
        Err(failure) => {
            drop(io::stdout().write_all(&line::encode(&Ready::Err(failure))));
            return Ok(());
        }
    };
    let serving = async {
        match listen(&relay).await {
            Ok(listener) => relay.serve(listener, Callers::Loopback).await,
            Err(failure) => relay.report(Err(failure)).await,
        }
        // The lender hangs up once it has read the report.
        std::future::pending().await
    };
    block_on(async {
        tokio::select! {
            () = relay.line_ended() => Ok(()),
            outcome = serving => outcome,
        }
    })
}

/// Prints whether this container's loopback is free for that identity, or has its relay already.
pub(in crate::lend) fn check_relay(identity: &str) -> Result<(), Failure> {
    let is_served = block_on(async {
        let is_free = TcpStream::connect(ADDRESS).await.is_err();
        Ok(is_free || is_relay_of(&lent_prefix(identity), CHECK_PATIENCE).await)
    })?;
    drop(writeln!(io::stdout(), "{is_served}"));
    Ok(())
}

async fn is_relay_of(prefix: &str, patience: Duration) -> bool {
    match Client::new(&(base_url(ADDRESS) + prefix), None, false, patience) {
        Ok(holder) => holder.account().await.is_ok(),
        Err(_) => false,
    }
}

/// Two services can share a network, and two runs a service. If both are one identity, the second waits its turn.
async fn listen(relay: &Relay) -> Result<TcpListener, Failure> {
    let mut listener = port::listen(ADDRESS);
    if let Err(error) = &listener {
        let is_taken = error.kind() == io::ErrorKind::AddrInUse;
        if !(is_taken && is_relay_of(&relay.prefix(), relay.greeting.patience / 2).await) {
            return Err(Failure::system(
                format!("cannot listen on its {ADDRESS}: {error}"),
                "end the other run or the broker that serves its network",
            ));
        }
    }
    relay.report(Ok(())).await;
    loop {
        if let Ok(listener) = listener {
            return Ok(listener);
        }
        tokio::time::sleep(PORT_POLL).await;
        listener = port::listen(ADDRESS);
    }
}

/// An entry point may change to another user than ours, so the folder is like `/tmp`.
#[allow(clippy::disallowed_methods, reason = "it runs in `blocking::wait`")]
fn make_workspace(folder: &Path) -> io::Result<()> {
    if std::fs::create_dir(folder).is_ok() {
        #[cfg(unix)]
        std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o1777))?;
    }
    files::write_if_changed(&folder.join(STAND_IN_MARKER), b"", 0o644)
}
