//! Runs a program such as `az` so that neither it nor its children outlive the time limit or the broker.

mod kill;
mod orders;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use orders::Ending;
pub(crate) use orders::GUARD_COMMAND;
pub(crate) use system::guard_main;
use system::{PIPE_LIMIT, Running};

use crate::model::{Code, Failure};

const STDERR_LIMIT: usize = 16 * 1024;
/// This bounds the wait for a guard that is stuck. A healthy one needs far less.
const GUARD_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct Job {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The whole environment. The program does not run in our folder, so paths must be absolute.
    pub env: BTreeMap<OsString, OsString>,
    /// The program's working folder. The default is a system folder, from which Python can load nothing of a project's.
    pub folder: Option<PathBuf>,
    /// One of these files exists while the program is rewriting something that a kill would corrupt.
    pub busy_files: Vec<PathBuf>,
    pub time_limit: Duration,
    pub stdout_limit: usize,
}

/// This type has no `Debug`, because `stdout` holds a token.
pub(crate) struct Output {
    pub success: bool,
    /// The program died by a signal.
    pub killed: bool,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

#[derive(Debug)]
pub(crate) enum RunError {
    Spawn(io::Error),
    TimedOut(Duration),
    TooMuchOutput(usize),
}

impl RunError {
    /// `name` is the program as the user knows it.
    pub(crate) fn of(self, name: &str) -> Failure {
        let (code, cause) = match self {
            Self::Spawn(error) => (Code::SourceFailed, format!("cannot start {name}: {error}")),
            Self::TimedOut(limit) => (Code::Timeout, format!("{name} did not finish in {limit:?}")),
            Self::TooMuchOutput(limit) => (
                Code::SourceFailed,
                format!("{name} printed more than the limit of {limit} bytes"),
            ),
        };
        Failure::new(
            code,
            cause,
            format!("run {name} by hand to see what it does"),
        )
    }
}

/// Returns once the program and all that it started are gone. Dropping the future ends them too.
pub(crate) async fn run(job: Job) -> Result<Output, RunError> {
    let mut running = Running::start(&job).map_err(RunError::Spawn)?;
    let pipes = (running.child.stdout.take(), running.child.stderr.take());
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let overflow = Notify::new();

    let supervising = async {
        let in_bounds = tokio::select! {
            biased;
            _ = running.child.wait() => Ok(()),
            () = overflow.notified() => Err(RunError::TooMuchOutput(job.stdout_limit)),
            () = sleep(job.time_limit) => Err(RunError::TimedOut(job.time_limit)),
        };
        let ending = running.end().await.map_err(RunError::Spawn)?;
        in_bounds.map(|()| ending)
    };
    let reading = async {
        let too_much = || overflow.notify_one();
        tokio::join!(
            drain(pipes.0, &mut stdout, job.stdout_limit + 1, too_much),
            drain(pipes.1, &mut stderr, STDERR_LIMIT, || ()),
        )
    };
    let ending = while_reading(supervising, reading).await?;

    if stdout.len() > job.stdout_limit {
        return Err(RunError::TooMuchOutput(job.stdout_limit));
    }
    Ok(Output {
        success: ending == Ending::Succeeded,
        killed: ending == Ending::Killed,
        stdout,
        stderr: String::from_utf8_lossy(&stderr).into_owned(),
    })
}

/// Reading continues during the kill, because a program blocked on a full pipe would stay busy.
/// Once the program has ended, reading gets `PIPE_LIMIT` more.
async fn while_reading<T>(supervising: impl Future<Output = T>, reading: impl Future) -> T {
    let (mut supervising, mut reading) = (pin!(supervising), pin!(reading));
    tokio::select! {
        biased;
        ending = &mut supervising => {
            let _ = timeout(PIPE_LIMIT, reading).await;
            ending
        }
        _ = &mut reading => supervising.await,
    }
}

/// Reads a pipe to its end and keeps the first `limit` bytes.
async fn drain(
    pipe: Option<impl AsyncRead + Unpin>,
    kept: &mut Vec<u8>,
    limit: usize,
    on_limit: impl FnOnce(),
) {
    let Some(mut pipe) = pipe else { return };
    let _ = (&mut pipe).take(limit as u64).read_to_end(kept).await;
    if kept.len() == limit {
        on_limit();
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
}

/// Waits for a guard whose lifeline is closed, and kills one that is stuck.
async fn exit_code_of(guard: &mut Child) -> Option<i32> {
    let status = timeout(GUARD_LIMIT, guard.wait()).await;
    let _ = guard.start_kill();
    status.ok()?.ok()?.code()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether output that is read `delay` after the program's end is kept.
    async fn is_kept_after(delay: Duration) -> bool {
        let mut is_read = false;
        let reading = async {
            sleep(delay).await;
            is_read = true;
        };
        while_reading(async {}, reading).await;
        is_read
    }

    #[tokio::test(start_paused = true)]
    async fn output_that_is_read_late_is_kept_but_a_pipe_that_stays_open_is_given_up() {
        // On Windows other threads read the pipes, and a busy machine can hold those up for seconds.
        let late = Duration::from_millis(if cfg!(windows) { 5000 } else { 50 });
        assert!(is_kept_after(late).await);
        assert!(!is_kept_after(Duration::from_secs(30)).await);
    }
}
