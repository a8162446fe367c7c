//! Writes lines from a thread of its own, so that a full pipe or a stalled disk holds up no request.

use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

const BACKLOG_LIMIT: usize = 1024 * 1024;

type Sink = Box<dyn Fn(&[u8]) + Send + Sync>;

pub(crate) struct Spool {
    sink: Sink,
    state: Mutex<Backlog>,
    changed: Condvar,
    started: Once,
}

#[derive(Default)]
struct Backlog {
    backlog: Vec<u8>,
    writing: bool,
}

impl Spool {
    /// `sink` gets whole lines, many at a time under load.
    pub(crate) fn new(sink: impl Fn(&[u8]) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            sink: Box::new(sink),
            state: Mutex::default(),
            changed: Condvar::new(),
            started: Once::new(),
        })
    }

    /// Returns false if the line was dropped because the sink is too far behind.
    pub(crate) fn push(self: &Arc<Self>, line: &[u8]) -> bool {
        self.started.call_once(|| {
            let spool = Arc::clone(self);
            // If the thread cannot start, the backlog fills, and lines count as dropped.
            drop(std::thread::Builder::new().spawn(move || spool.write_for_ever()));
        });
        let mut state = self.state.lock();
        let fits = state.backlog.is_empty() || state.backlog.len() + line.len() <= BACKLOG_LIMIT;
        if fits {
            state.backlog.extend_from_slice(line);
            self.changed.notify_all();
        }
        fits
    }

    /// Waits up to a second for the backlog to be written, and returns whether it was.
    pub(crate) fn drain(&self) -> bool {
        let busy = |state: &mut Backlog| state.writing || !state.backlog.is_empty();
        !self
            .changed
            .wait_while_for(&mut self.state.lock(), busy, Duration::from_secs(1))
            .timed_out()
    }

    fn write_for_ever(&self) {
        loop {
            let mut state = self.state.lock();
            state.writing = false;
            self.changed.notify_all();
            self.changed
                .wait_while(&mut state, |state| state.backlog.is_empty());
            state.writing = true;
            let lines = std::mem::take(&mut state.backlog);
            drop(state);
            (self.sink)(&lines);
        }
    }
}
