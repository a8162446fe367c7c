//! The callers, well and badly behaved. Each pauses between requests, to keep the soak light.

use std::io::Read;
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use socket2::SockRef;

use super::daemon::Daemon;
use super::{SLACK, neighbours};
use kit::*;

/// The daemon's limit on a connection's first request, which it checks once a second.
const FIRST_REQUEST: Duration = seconds(11);

type Caller = fn(&Daemon, &mut Rng);

/// Keeps every kind of caller busy while `faults` runs.
pub fn during(daemon: &Daemon, seed: u64, faults: impl FnOnce()) {
    let (done, start) = (&AtomicBool::new(false), Instant::now());
    let callers: [Caller; 10] = [
        one_request,
        kept_alive,
        half_close,
        hang_up,
        trickle,
        novel,
        neighbours::profile,
        neighbours::run,
        neighbours::job,
        neighbours::container,
    ];
    scope(|scope| {
        for (caller, number) in callers.into_iter().zip(0..) {
            scope.spawn(move || {
                let mut random = Rng::with_seed(seed ^ number);
                while !done.load(Relaxed) && start.elapsed() < PATIENCE {
                    caller(daemon, &mut random);
                    sleep(millis(random.u64(10..90)));
                }
            });
        }
        scope.spawn(|| never_finish(daemon));
        faults();
        done.store(true, Relaxed);
    });
}

fn usual(random: &mut Rng) -> &'static str {
    random.choice([VAULT, STORAGE, DATABASE]).unwrap()
}

fn ask(daemon: &Daemon, resource: &str, after_sending: impl FnOnce(&Connection)) {
    let (began, mut connection) = (Instant::now(), daemon.call(resource).start());
    after_sending(&connection);
    daemon.judge(&mut connection, resource, began);
}

fn one_request(daemon: &Daemon, random: &mut Rng) {
    ask(daemon, usual(random), |_| ());
}

fn half_close(daemon: &Daemon, random: &mut Rng) {
    ask(daemon, usual(random), |connection| {
        let _ = connection.stream().shutdown(Shutdown::Write);
    });
}

/// Asks for a resource that nobody asks for again, so that the cache must evict it.
fn novel(daemon: &Daemon, random: &mut Rng) {
    let resource = format!("https://once{}.mock.test", random.u64(..));
    ask(daemon, &resource, |_| ());
    sleep(seconds(1));
}

fn kept_alive(daemon: &Daemon, random: &mut Rng) {
    let (start, mut connection) = (Instant::now(), Connection::open(&daemon.serve.url));
    while start.elapsed() < seconds(2) {
        let resource = usual(random);
        connection.send(daemon.call(resource).text());
        if daemon.judge(&mut connection, resource, start).is_none() {
            return;
        }
        sleep(millis(20));
    }
}

/// Closes or resets the connection at a random point of a request, or of the wait for its reply.
fn hang_up(daemon: &Daemon, random: &mut Rng) {
    let text = daemon.call(usual(random)).text();
    let length = random.usize(..2 * text.len()).min(text.len());
    let mut connection = Connection::open(&daemon.serve.url);
    connection.send(&text[..length]);
    sleep(millis(random.u64(..3) * 20));
    if random.bool() {
        let _ = SockRef::from(connection.stream()).set_linger(Some(Duration::ZERO));
    }
    daemon.count("callers that hung up");
}

/// Sends a whole request a few bytes at a time.
fn trickle(daemon: &Daemon, random: &mut Rng) {
    let resource = usual(random);
    let (began, mut connection) = (Instant::now(), Connection::open(&daemon.serve.url));
    let _ = connection.stream().set_nodelay(true);
    for piece in daemon.call(resource).text().as_bytes().chunks(3) {
        sleep(millis(20));
        connection.send(piece);
    }
    daemon.judge(&mut connection, resource, began);
    daemon.count("requests that trickled");
}

/// Sends a header that has no end, and must be cut off.
fn never_finish(daemon: &Daemon) {
    let (start, mut connection) = (Instant::now(), Connection::open(&daemon.serve.url));
    connection.send(format!("GET {TOKEN_PATH} HTTP/1.1\r\nUser-Agent: "));
    let _ = connection.stream().set_read_timeout(Some(millis(250)));
    while start.elapsed() < FIRST_REQUEST + SLACK {
        match connection.send("x").stream().read(&mut [0]) {
            Err(error) if is_timeout(&error) => {}
            _ => return daemon.count("endless requests cut off"),
        }
    }
    daemon.report_wrong("an endless request was not cut off".into());
}
