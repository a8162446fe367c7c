//! Keeps calls to a source within its limits.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

use crate::source::Capabilities;

pub(crate) struct Gate {
    turns: Semaphore,
    per_second: Option<usize>,
    recent_starts: Mutex<VecDeque<Instant>>,
}

impl Gate {
    pub(crate) fn new(capabilities: Capabilities) -> Self {
        Self {
            turns: Semaphore::new(capabilities.at_once),
            per_second: capabilities.per_second,
            recent_starts: Mutex::default(),
        }
    }

    /// Waits for a turn to call the source. The turn lasts as long as the result is held.
    pub(crate) async fn enter(&self) -> Option<SemaphorePermit<'_>> {
        let turn = self.turns.acquire().await.ok();
        if let Some(limit) = self.per_second {
            let mut starts = self.recent_starts.lock().await;
            if starts.len() >= limit {
                sleep_until(starts[0] + Duration::from_secs(1)).await;
                starts.pop_front();
            }
            starts.push_back(Instant::now());
        }
        turn
    }
}
