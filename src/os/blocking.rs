//! Runs calls that can block for ever, such as a read on a dead mount or a name look-up.
//!
//! Such a call cannot be cancelled, so it runs on another thread and its caller stops waiting. Calls
//! about one subject share one thread, so a stalled subject holds one thread however often it is tried.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::model::{Code, Failure, Reason};

const QUEUE_LIMIT: usize = 4096;

static TIME_LIMIT: Mutex<Duration> = Mutex::new(Duration::from_secs(5));
static QUEUES: Mutex<BTreeMap<PathBuf, Queue>> = Mutex::new(BTreeMap::new());

// Both are boxed so that the binary has one copy of the threads' and channels' code, and not one for each caller.
type Task = Box<dyn FnOnce(&Path) + Send>;
type Outcome = Box<dyn Any + Send>;

struct Queue {
    /// When the task that is running now began.
    busy_since: Instant,
    waiting: VecDeque<Task>,
}

#[derive(Debug, thiserror::Error)]
#[error("{} did not answer within {limit:?}", subject.display())]
pub(crate) struct Stalled {
    subject: PathBuf,
    limit: Duration,
}

impl From<Stalled> for Failure {
    fn from(stalled: Stalled) -> Self {
        let fix = "check the disk or the mount that it is on, then try again";
        Self::new(Code::Timeout, stalled.to_string(), fix).because(Reason::Stalled)
    }
}

impl From<Stalled> for io::Error {
    fn from(stalled: Stalled) -> Self {
        Self::new(io::ErrorKind::TimedOut, stalled)
    }
}

/// Makes calls give up before a request does, so that the request's error can name the subject.
pub(crate) fn fit_within(request_timeout: Duration) {
    *TIME_LIMIT.lock() = request_timeout * 3 / 4;
}

fn time_limit() -> Duration {
    *TIME_LIMIT.lock()
}

/// Runs `work` on `subject`, which is the path or name that could stall it.
pub(crate) async fn run<T: Send + 'static>(
    subject: &Path,
    work: impl FnOnce(&Path) -> T + Send + 'static,
) -> Result<T, Stalled> {
    run_within(time_limit(), subject, work).await
}

pub(crate) async fn run_within<T: Send + 'static>(
    limit: Duration,
    subject: &Path,
    work: impl FnOnce(&Path) -> T + Send + 'static,
) -> Result<T, Stalled> {
    let (sender, receiver) = oneshot::channel::<Outcome>();
    let task = move |path: &Path| drop(sender.send(Box::new(work(path))));
    let stalled = submit(limit, subject, Box::new(task));
    let outcome = tokio::time::timeout(limit, receiver).await;
    unboxed(outcome.ok().and_then(Result::ok)).ok_or(stalled)
}

/// `run` for code that has no event loop to hold up.
pub(crate) fn wait<T: Send + 'static>(
    subject: &Path,
    work: impl FnOnce(&Path) -> T + Send + 'static,
) -> Result<T, Stalled> {
    wait_within(time_limit(), subject, work)
}

pub(crate) fn wait_within<T: Send + 'static>(
    limit: Duration,
    subject: &Path,
    work: impl FnOnce(&Path) -> T + Send + 'static,
) -> Result<T, Stalled> {
    let (sender, receiver) = mpsc::channel::<Outcome>();
    let task = move |path: &Path| drop(sender.send(Box::new(work(path))));
    let stalled = submit(limit, subject, Box::new(task));
    unboxed(receiver.recv_timeout(limit).ok()).ok_or(stalled)
}

fn unboxed<T: 'static>(outcome: Option<Outcome>) -> Option<T> {
    Some(*outcome?.downcast().ok()?)
}

/// Runs `work` on the system's tables of processes and sockets.
pub(crate) async fn inspect_system<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Stalled> {
    // Reading about a process can block while that process is stuck, so several threads share the work.
    let lanes = (0..4)
        .map(|lane| PathBuf::from(format!("the system's table of processes (reader {lane})")));
    // A lane that is stuck gets no more work while another is moving.
    let load = |lane: &PathBuf| {
        QUEUES
            .lock()
            .get(lane)
            .map(|queue| (queue.busy_since.elapsed().as_secs(), queue.waiting.len()))
    };
    run(&lanes.min_by_key(load).expect("there are four"), |_| work()).await
}

/// Looks up a host's addresses. Their ports are zero.
pub(crate) async fn resolve(host: &str) -> io::Result<Vec<SocketAddr>> {
    let name = host.to_owned();
    let look_up = move |_: &Path| Ok((name, 0).to_socket_addrs()?.collect());
    run(Path::new(&format!("the name server for {host}")), look_up).await?
}

/// Queues `task`, and returns the error for the case that it never answers. When the subject has
/// been stalled for `limit` already, the task is dropped, which its caller sees at once.
fn submit(limit: Duration, subject: &Path, task: Task) -> Stalled {
    let subject = subject.to_owned();
    let mut queues = QUEUES.lock();
    if let Some(queue) = queues.get_mut(&subject) {
        if queue.busy_since.elapsed() < limit && queue.waiting.len() < QUEUE_LIMIT {
            queue.waiting.push_back(task);
        }
        return Stalled { subject, limit };
    }
    let path = subject.clone();
    let worker = move || work_through(&path);
    // The runtime reuses its threads, which is faster than starting one for each call.
    let is_started = match Handle::try_current() {
        Ok(runtime) => {
            runtime.spawn_blocking(worker);
            true
        }
        Err(_) => std::thread::Builder::new().spawn(worker).is_ok(),
    };
    if is_started {
        let queue = Queue {
            busy_since: Instant::now(),
            waiting: [task].into(),
        };
        queues.insert(subject.clone(), queue);
    }
    Stalled { subject, limit }
}

fn work_through(subject: &Path) {
    loop {
        let mut queues = QUEUES.lock();
        let next = queues.get_mut(subject).and_then(|queue| {
            queue.busy_since = Instant::now();
            queue.waiting.pop_front()
        });
        let Some(task) = next else {
            queues.remove(subject);
            return;
        };
        drop(queues);
        task(subject);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test]
    async fn a_process_that_is_stuck_holds_up_no_other_look_at_the_system() {
        let (release, held) = mpsc::channel::<()>();
        let stuck = tokio::spawn(inspect_system(move || held.recv()));
        // After a second, its lane counts as stuck and not as busy.
        tokio::time::sleep(Duration::from_millis(1200)).await;
        for number in 0..8 {
            assert_eq!(inspect_system(move || number).await.unwrap(), number);
        }
        drop(release);
        assert!(stuck.await.unwrap().is_ok());
    }

    #[tokio::test]
    async fn a_stalled_subject_holds_one_thread_and_no_other_subject() {
        let (dead, short) = (Path::new("/dead/mount"), Duration::from_millis(20));
        let (release, held) = mpsc::channel::<()>();
        let first = run_within(short, dead, move |_| held.recv()).await;
        let failure = Failure::from(first.unwrap_err());
        assert_eq!(failure.cause(), "/dead/mount did not answer within 20ms");

        let started = Arc::new(AtomicUsize::new(0));
        for _ in 0..100 {
            let started = Arc::clone(&started);
            let again = run_within(short, dead, move |_| started.fetch_add(1, SeqCst));
            assert!(again.await.is_err());
        }
        assert_eq!(started.load(SeqCst), 0);
        assert_eq!(run(Path::new("/other"), |_| 1).await.unwrap(), 1);

        drop(release);
        assert_eq!(run(dead, |_| 2).await.unwrap(), 2);
    }
}
