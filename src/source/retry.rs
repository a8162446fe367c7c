use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::model::{Failure, Retry};

/// No try starts with less than this time left, since it would replace the real cause with a timeout.
const LAST_TRY: Duration = Duration::from_millis(200);

/// The pauses between tries after a transient failure.
pub(crate) struct Backoff {
    next: Duration,
    deadline: Instant,
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(2);

    pub(crate) fn until(deadline: Instant) -> Self {
        Self {
            next: Duration::from_millis(200),
            deadline,
        }
    }

    /// Repeats `attempt` while it fails transiently and time is left. Each attempt must bound itself.
    pub(crate) async fn retry<T, F>(mut self, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        loop {
            match attempt().await {
                Err(failure) if self.wait(&failure).await => {}
                outcome => return outcome,
            }
        }
    }

    /// Pauses and returns true if `failure` is worth another try before the deadline.
    async fn wait(&mut self, failure: &Failure) -> bool {
        let Retry::After(asked) = failure.retry else {
            return false;
        };
        let pause = asked.max(self.next);
        if Instant::now() + pause + LAST_TRY >= self.deadline {
            return false;
        }
        tracing::debug!(?pause, "trying again in {pause:?}: {failure}");
        self.next = (self.next * 2).min(Self::LONGEST);
        sleep(pause).await;
        true
    }
}
