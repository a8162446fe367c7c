//! What a test can tell any mock: how to fail, and what kind of token to issue.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Identity, Reply, json, now};

/// The size of an [`Fault::Oversized`] reply.
pub const OVERSIZED: usize = 4 << 20;

#[derive(Clone, Debug)]
pub enum Fault {
    /// Never answers.
    Silent,
    /// Answers once the test calls [`Script::heal`].
    Held,
    /// Answers properly, this much later.
    Slow(Duration),
    /// Starts a proper answer at once and takes this long to finish it.
    SlowBody(Duration),
    /// Resets the connection. For a port where nothing listens, see `ClosedPort`.
    Refused,
    /// Reports success, with JSON that is cut short.
    Malformed,
    /// A proper answer, padded to 4 MiB.
    Oversized,
    /// The status `000`.
    BadStatusLine,
    /// This reply. A fake `az` prints the body: on stdout for a 200, else on stderr with exit code 1.
    Reply(Reply),
}

impl Fault {
    pub fn status(status: u16) -> Self {
        let text = format!("the mock was told to answer {status}");
        let body = json!({"error": "mock_fault", "error_description": text, "message": text});
        Self::Reply(Reply::json(status, &body))
    }

    pub fn body(status: u16, body: &str) -> Self {
        Self::Reply(Reply::new(status, body))
    }
}

#[derive(Clone, Debug)]
pub struct Issued {
    pub token: String,
    pub expires_on: i64,
    pub expires_in: i64,
}

#[derive(Default)]
pub struct Script {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queued: VecDeque<Fault>,
    lasting: Option<Fault>,
    by_resource: HashMap<String, Fault>,
    healings: u64,
    stopped: bool,
    lifetime: Option<Duration>,
    clock_ahead: i64,
    opaque: bool,
    reused: Option<HashMap<(String, String), Issued>>,
}

impl Script {
    /// Fails every request until [`heal`](Self::heal).
    pub fn fail(&self, fault: Fault) {
        self.state.lock().lasting = Some(fault);
    }

    /// Fails the next requests, one fault each.
    pub fn fail_next(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state.lock().queued.extend(faults);
    }

    /// Fails every request for one resource until [`heal`](Self::heal).
    pub fn fail_for(&self, resource: &str, fault: Fault) {
        self.state.lock().by_resource.insert(resource.into(), fault);
    }

    /// Clears all faults and answers the requests that were [`Fault::Held`].
    pub fn heal(&self) {
        let mut state = self.state.lock();
        state.queued.clear();
        state.lasting = None;
        state.by_resource.clear();
        state.healings += 1;
    }

    /// How long new tokens last. An hour by default.
    pub fn set_lifetime(&self, lifetime: Duration) {
        self.state.lock().lifetime = Some(lifetime);
    }

    /// Moves the mock's clock, as seen in tokens and `Date` headers.
    pub fn set_clock_ahead(&self, seconds: i64) {
        self.state.lock().clock_ahead = seconds;
    }

    /// Returns the same token for as long as it is valid, as a source with its own cache does.
    pub fn reuse_tokens(&self) {
        self.state.lock().reused = Some(HashMap::new());
    }

    /// Issues tokens whose claims cannot be read.
    pub fn issue_opaque_tokens(&self) {
        self.state.lock().opaque = true;
    }

    pub fn now(&self) -> i64 {
        now() + self.state.lock().clock_ahead
    }

    pub fn lifetime(&self) -> i64 {
        let lifetime = self.state.lock().lifetime;
        lifetime.map_or(3600, |lifetime| lifetime.as_secs() as i64)
    }

    pub fn issue(&self, identity: &Identity, resource: &str) -> Issued {
        let (now, expires_in) = (self.now(), self.lifetime());
        let expires_on = now + expires_in;
        let mut state = self.state.lock();
        let token = if state.opaque {
            format!("{}-opaque-{}", super::PLANTED, super::unique_id())
        } else {
            identity.token(resource, now, expires_on)
        };
        let fresh = Issued {
            token,
            expires_on,
            expires_in,
        };
        let Some(reused) = &mut state.reused else {
            return fresh;
        };
        reused.retain(|_, issued| issued.expires_on > now);
        let key = (identity.object_id.clone(), resource.to_owned());
        reused.entry(key).or_insert(fresh).clone()
    }

    /// Takes the fault for a request that has just arrived.
    pub(super) fn turn(&self, resource: Option<&str>) -> Turn<'_> {
        let mut state = self.state.lock();
        let fault = resource
            .and_then(|resource| state.by_resource.get(resource).cloned())
            .or_else(|| state.queued.pop_front())
            .or_else(|| state.lasting.clone());
        Turn {
            script: self,
            healings: state.healings,
            fault,
        }
    }

    pub(super) fn stop(&self) {
        self.state.lock().stopped = true;
    }

    pub(super) fn stopped(&self) -> bool {
        self.state.lock().stopped
    }
}

/// The fault, if any, that applies to one request.
pub(super) struct Turn<'a> {
    script: &'a Script,
    healings: u64,
    pub fault: Option<Fault>,
}

impl Turn<'_> {
    /// Waits as long as the fault says, and tells whether to answer then.
    /// `caller_waits` must itself pause for a moment.
    pub fn delay(&self, mut caller_waits: impl FnMut() -> bool) -> bool {
        let start = Instant::now();
        loop {
            let due = match &self.fault {
                Some(Fault::Silent) => false,
                Some(Fault::Held) => self.script.state.lock().healings > self.healings,
                Some(Fault::Slow(delay)) => start.elapsed() >= *delay,
                _ => true,
            };
            if due || self.script.stopped() || !caller_waits() {
                return due;
            }
        }
    }

    /// Sends `bytes` at once, or in ten steps under [`Fault::SlowBody`].
    pub fn send(
        &self,
        bytes: &[u8],
        mut write: impl FnMut(&[u8]) -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        let Some(Fault::SlowBody(total)) = self.fault else {
            return write(bytes);
        };
        bytes.chunks(bytes.len() / 10 + 1).try_for_each(|piece| {
            std::thread::sleep(total / 10);
            write(piece)
        })
    }

    /// Applies the fault to the `proper` reply.
    pub fn distort(&self, proper: impl FnOnce() -> Reply) -> Reply {
        match &self.fault {
            Some(Fault::Reply(reply)) => reply.clone(),
            Some(Fault::BadStatusLine) => Reply::new(0, ""),
            Some(Fault::Malformed) => {
                let mut reply = proper();
                reply.body.truncate(reply.body.len().saturating_sub(2));
                Reply::new(200, reply.body)
            }
            Some(Fault::Oversized) => {
                let mut reply = proper();
                reply.body.resize(OVERSIZED, b' ');
                reply
            }
            _ => proper(),
        }
    }
}
