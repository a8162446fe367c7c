//! What ten times the profiles cost a daemon.

use std::time::Instant;

use super::table::{Line, Target, Unit};
use super::{Effort, alternate};
use kit::measure::azbroker;
use kit::*;

const LINEAR: Target = Target::RatioAtMost(12.0);

#[derive(Clone, Copy)]
struct Sample {
    start: f64,
    reload: f64,
    /// The slowest reply with a cached token, between an edit and its taking effect.
    slowest_reply: f64,
}

fn measure(count: usize) -> Sample {
    let sandbox = emulated();
    let write = |count| {
        let table = |number| {
            format!("[profiles.p{number}]\nsource = 'emulator'\nclient_id = 'p{number}'\n")
        };
        sandbox.write(SETTINGS_FILE, String::from_iter((0..count).map(table)));
    };
    write(count);
    let began = Instant::now();
    let daemon = Serve::start(&mut azbroker(&sandbox, &["serve"]));
    let start = began.elapsed().as_secs_f64();

    let time_of = |number: usize| {
        let profile = ServedProfile::at(&daemon, &sandbox, &format!("p{number}"));
        let began = Instant::now();
        profile.ask(VAULT).token();
        began.elapsed().as_secs_f64()
    };
    time_of(0);
    write(count + 1);
    std::thread::scope(|scope| {
        // A request for a new profile has the file read at once, and waits for that.
        let reloading = scope.spawn(|| time_of(count));
        let mut slowest_reply = time_of(0);
        while !reloading.is_finished() {
            slowest_reply = slowest_reply.max(time_of(0));
        }
        Sample {
            start,
            reload: reloading.join().unwrap(),
            slowest_reply,
        }
    })
}

pub fn more_profiles(effort: Effort) -> Vec<Line> {
    let samples = alternate(effort.of(9), [&|| measure(1000), &|| measure(100)]);
    let values =
        |side: usize, pick: fn(&Sample) -> f64| Vec::from_iter(samples[side].iter().map(pick));
    let line = |work, pick| {
        Line::new(work, Unit::Seconds, &values(0, pick), LINEAR).beside("100", &values(1, pick))
    };
    let slowest = values(0, |sample| sample.slowest_reply);
    vec![
        line("the daemon's start, 1000 profiles", |sample| sample.start),
        line("a reload", |sample| sample.reload),
        Line::new(
            "the slowest cached token meanwhile",
            Unit::Seconds,
            &slowest,
            Target::RatioAtMost(0.25),
        )
        .beside("the reload", &values(0, |sample| sample.reload)),
    ]
}
