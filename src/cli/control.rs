//! `wait`, `stop` and `flush`: one call each to a running daemon.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::output::Exit;
use crate::client::Error;
use crate::config::{Flags, parse_timeout};
use crate::env::Env;
use crate::log::Prefix;
use crate::log::{showing_wait, tell};
use crate::model::{Code, Failure};
use crate::run::{Context, block_on};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A last try that had less time than this shows nothing by running out of it. Windows takes two
/// seconds to report a closed port.
const FAIR_TRY: Duration = Duration::from_secs(5);

/// Block until the daemon can give a token
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker serve & azbroker wait --timeout 30s")]
pub(crate) struct WaitArgs {
    /// How long to wait for the daemon to start and to find a source
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_timeout)]
    timeout: Duration,
    #[command(flatten)]
    flags: Flags,
}

/// Make the daemon finish its requests and exit
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker stop")]
pub(crate) struct StopArgs {
    #[command(flatten)]
    flags: Flags,
}

/// Make the broker forget its cached tokens
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker flush")]
pub(crate) struct FlushArgs {
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn wait(args: WaitArgs, env: Env) -> Result<(), Exit> {
    let context = Context::new(args.flags, env, Prefix::OurName)?;
    Ok(block_on(async {
        let deadline = Instant::now() + args.timeout;
        let client = context.daemon(args.timeout)?;
        let polling = async {
            let mut earlier = None;
            loop {
                let asked_at = Instant::now();
                let failure = match client.whoami().await {
                    Ok(_) => return Ok(()),
                    Err(error) => Failure::from(error),
                };
                // Waiting does not help a caller who is not admitted.
                if failure.code == Code::NotAdmitted {
                    return Err(failure);
                }
                if Instant::now() + POLL_INTERVAL >= deadline {
                    let was_cut_short =
                        failure.code == Code::Timeout && asked_at + FAIR_TRY > deadline;
                    let reason = if was_cut_short {
                        earlier.unwrap_or(failure)
                    } else {
                        failure
                    };
                    return Err(reason.within(format_args!("no token after {:?}", args.timeout)));
                }
                earlier = Some(failure);
                sleep(POLL_INTERVAL).await;
            }
        };
        showing_wait(
            || format!("a token from the broker at {}", client.url()),
            polling,
        )
        .await
    })?)
}

pub(crate) fn stop(args: StopArgs, env: Env) -> Result<(), Exit> {
    let context = Context::new(args.flags, env, Prefix::OurName)?;
    let delay =
        block_on(async {
            let client = context.daemon(context.patience())?;
            match showing_wait(|| "the requests in flight".into(), client.stop()).await {
                Err(Error::Absent(failure)) => Err(failure
                    .fixed_by("if a daemon listens elsewhere, give its address with --listen")),
                stopped => Ok(stopped?),
            }
        })?;
    if !delay.is_zero() {
        tell(format_args!(
            "the daemon stops in {delay:?} (shutdown_delay)"
        ));
    }
    Ok(())
}

pub(crate) fn flush(args: FlushArgs, env: Env) -> Result<(), Exit> {
    let context = Context::new(args.flags, env, Prefix::OurName)?;
    Ok(block_on(async {
        Ok(context.daemon(context.patience())?.flush().await?)
    })?)
}
