use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::token::{Failure, Retry};

/// The pauses between tries at a passing fault.
pub struct Backoff {
    next: Duration,
    deadline: Instant,
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(2);
    /// A try that starts later than this before the deadline would turn a cause into a bare timeout.
    const LAST_TRY: Duration = Duration::from_millis(200);

    pub fn until(deadline: Instant) -> Self {
        Self {
            next: Duration::from_millis(200),
            deadline,
        }
    }

    /// Pauses and returns true if `failure` is worth another try before the deadline.
    pub async fn wait(&mut self, failure: &Failure) -> bool {
        let Retry::After(asked) = failure.retry else {
            return false;
        };
        let pause = asked.max(self.next);
        if Instant::now() + pause + Self::LAST_TRY >= self.deadline {
            return false;
        }
        tracing::debug!("trying again in {pause:?}: {failure}");
        self.next = (self.next * 2).min(Self::LONGEST);
        sleep(pause).await;
        true
    }
}
