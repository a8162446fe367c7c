//! One `serve`, the shortages that it is put through, and the record of its replies.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::trend::Rest;
use super::{REQUEST_TIMEOUT, SLACK, TOKEN_LIFE};
use kit::measure::{azbroker, cpu_time, status};
use kit::*;

const DESCRIPTORS: u64 = 160;
const SHORTAGE: Duration = millis(1500);
/// Recovery can take this long, because the daemon gives a hung `az` 60 s.
const RECOVERY: Duration = seconds(90);

pub struct Daemon<'a> {
    pub name: &'static str,
    pub source: &'a Script,
    pub serve: Serve,
    pub home: &'a Sandbox,
    identity: Identity,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    outcomes: BTreeMap<String, u64>,
    wrong: Vec<String>,
    slowest: Duration,
    /// For each resource, when the newest token that was served expires.
    expiries: BTreeMap<String, i64>,
    /// Until when the daemon may be short of descriptors.
    short_until: Option<Instant>,
}

impl<'a> Daemon<'a> {
    pub fn start(name: &'static str, home: &'a Sandbox, source: &'a Script, who: Identity) -> Self {
        source.set_lifetime(TOKEN_LIFE);
        let timeout = format!("--request-timeout={REQUEST_TIMEOUT:?}");
        let mut command = azbroker(home, &["serve", "--callers=same-user", &timeout]);
        // The daemon sizes its table of connections at its start.
        let limit = move || {
            Ok(rustix::process::setrlimit(
                Resource::Nofile,
                at_most(DESCRIPTORS),
            )?)
        };
        // SAFETY: the hook makes one system call and allocates nothing.
        unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, limit) };
        let serve = Serve::start(&mut command);
        serve.wait_until_ready();
        Self {
            name,
            source,
            serve,
            home,
            identity: who,
            record: Mutex::default(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.serve.process.pid()
    }

    /// A daemon that has profiles serves its own identity only to a caller that `env` has pointed at it.
    pub fn call(&self, resource: &str) -> Call {
        self.serve
            .call(resource)
            .header("X-IDENTITY-HEADER", "azbroker")
    }

    /// Holds twice as many silent connections as the daemon has descriptors.
    pub fn crowd(&self) {
        self.begin_shortage();
        let open = |_| Connection::open(&self.serve.url);
        let _crowd: Vec<_> = (0..2 * DESCRIPTORS).map(open).collect();
        sleep(SHORTAGE);
        self.begin_shortage();
    }

    /// Lowers the limit under the daemon, so that it can open no socket, file or pipe.
    pub fn starve(&self) {
        self.begin_shortage();
        let pid = Pid::from_raw(self.pid() as i32);
        prlimit(pid, Resource::Nofile, at_most(3)).unwrap();
        sleep(SHORTAGE);
        prlimit(pid, Resource::Nofile, at_most(DESCRIPTORS)).unwrap();
    }

    fn begin_shortage(&self) {
        self.record.lock().short_until = Some(Instant::now() + SHORTAGE + millis(500));
    }

    /// Whether the daemon may have been short of descriptors at any time since `began`.
    pub fn was_short(&self, began: Instant) -> bool {
        self.record
            .lock()
            .short_until
            .is_some_and(|until| began < until)
    }

    pub fn count(&self, outcome: &str) {
        *self
            .record
            .lock()
            .outcomes
            .entry(outcome.into())
            .or_default() += 1;
    }

    pub fn report_wrong(&self, what: String) {
        eprintln!("WRONG behind {}: {what}", self.name);
        self.record.lock().wrong.push(what);
    }

    /// Reads and checks the reply to a request that has just been sent. `began` is when its
    /// connection was last active. Returns the status, unless the connection was closed.
    pub fn judge(
        &self,
        connection: &mut Connection,
        resource: &str,
        began: Instant,
    ) -> Option<u16> {
        let (sent, asked_at) = (Instant::now(), now());
        let held_until = self.record.lock().expiries.get(resource).copied();
        let reply = connection.reply();
        let took = sent.elapsed();
        let was_short = self.was_short(began);
        let verdict = match &reply {
            _ if took > REQUEST_TIMEOUT + SLACK => Err(format!("a reply took {took:?}")),
            Ok(reply) if reply.status == 200 => self.check_token(reply, resource, asked_at),
            Ok(reply) => check_refusal(reply, held_until, was_short),
            Err(_) if was_short => Ok("closed to make room".into()),
            Err(error) => Err(format!("no reply: {error}")),
        };
        match verdict {
            Ok(outcome) => self.count(&outcome),
            Err(wrong) => self.report_wrong(format!("{resource}: {wrong}")),
        }
        let mut record = self.record.lock();
        record.slowest = record.slowest.max(took);
        reply.ok().map(|reply| reply.status)
    }

    fn check_token(&self, reply: &Reply, resource: &str, asked_at: i64) -> Result<String, String> {
        let (body, claims) = (reply.value(), reply.claims());
        let number = |name: &str| body[name].as_str()?.parse::<i64>().ok();
        let expiry = claims["exp"].as_i64().unwrap_or_default();
        let left = (expiry - now() - 2).max(1)..=expiry - asked_at;
        let right = claims.is(&self.identity)
            && claims["aud"] == resource
            && body["resource"] == resource
            && body["token_type"] == "Bearer"
            && number("expires_on").is_some_and(|on| on <= expiry && on > asked_at)
            && number("expires_in").is_some_and(|seconds| left.contains(&seconds));
        if !right {
            let times = ["expires_in", "expires_on"].map(number);
            return Err(format!("at {asked_at}, {times:?} with {claims:?}"));
        }
        let expiries = &mut self.record.lock().expiries;
        expiries.retain(|_, until| *until > asked_at);
        expiries.insert(resource.into(), expiry);
        Ok("tokens".into())
    }

    /// Waits until a resource that is not cached gets a token.
    pub fn wait_for_recovery(&self, cycle: usize) {
        let (start, resource) = (Instant::now(), format!("https://cycle{cycle}.mock.test"));
        loop {
            let (began, mut connection) = (Instant::now(), self.call(&resource).start());
            if self.judge(&mut connection, &resource, began) == Some(200) {
                return;
            }
            assert!(start.elapsed() < RECOVERY, "{} never recovered", self.name);
            sleep(millis(500));
        }
    }

    /// Takes the least of several samples, since a renewal may be under way during any one.
    pub fn weigh(&self) -> Rest {
        let pid = self.pid();
        let descriptors = |_| {
            sleep(millis(50));
            std::fs::read_dir(format!("/proc/{pid}/fd"))
                .unwrap()
                .count() as u64
        };
        Rest {
            descriptors: (0..10).map(descriptors).min().unwrap(),
            heap: status(pid, "RssAnon"),
            threads: status(pid, "Threads"),
        }
    }

    /// Prints the totals, stops the daemon, and returns what went wrong.
    pub fn finish(self) -> Vec<String> {
        let (peak, cpu) = (status(self.pid(), "VmHWM"), cpu_time(self.pid()));
        let mut record = self.record.into_inner();
        println!("  peak memory {peak} KiB, CPU time {cpu:?}");
        println!("  slowest reply {:.2?}", record.slowest);
        for (outcome, count) in &record.outcomes {
            println!("  {count:>7} {outcome}");
        }
        println!("  {:>7} wrong", record.wrong.len());
        for expected in [
            "tokens",
            "tokens of profiles",
            "tokens of runs",
            "tokens of jobs",
            "tokens of containers",
            "403 timeout",
            "403 source_failed",
        ] {
            if !record.outcomes.contains_key(expected) {
                record
                    .wrong
                    .push(format!("the faults led to no {expected}"));
            }
        }
        self.serve.process.signal(libc::SIGTERM);
        self.serve.process.wait().success();
        record.wrong
    }
}

fn at_most(descriptors: u64) -> Rlimit {
    Rlimit {
        current: Some(descriptors),
        maximum: Some(DESCRIPTORS),
    }
}

fn check_refusal(reply: &Reply, held_until: Option<i64>, short: bool) -> Result<String, String> {
    let body = reply.value();
    let code = body["error"].as_str().unwrap_or_default();
    let text = reply.refusal(code);
    match code {
        // Asking the kernel who the caller is may need a descriptor.
        "not_admitted" if short => Ok(format!("403 {code}")),
        // The last second of a token is never served, and the clocks count whole seconds.
        _ if held_until.is_some_and(|expiry| expiry > now() + 2) => {
            Err(format!("refused while a valid token was cached: {text}"))
        }
        "timeout" | "source_failed" => Ok(format!("403 {code}")),
        _ => Err(format!("{code}: {text}")),
    }
}
