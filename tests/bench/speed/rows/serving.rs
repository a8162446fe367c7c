//! Cached tokens under load.

use std::cell::Cell;

use super::load::{Load, Loaded, Sample};
use super::nginx::Nginx;
use super::table::{Line, Target, Unit};
use super::{Effort, alternate, with_full_size_tokens};
use kit::*;

const ROUNDS: usize = 9;
const MIB: f64 = 1024.0;
/// The time of a request counts as constant if it stays within this ratio at ten times the size.
const FLAT: Target = Target::RatioAtMost(1.25);
/// The memory limit of the broker's container in `docker/job.yaml`.
const POD_LIMIT: Target = Target::AtMost(64.0 * MIB);
const NEW_CONNECTIONS: Load = Load {
    keep_alive: false,
    ..Load::USUAL
};

/// azbroker's samples and the baseline's, round by round.
struct Contest<'a> {
    samples: [Vec<Sample>; 2],
    beside: &'a str,
}

impl<'a> Contest<'a> {
    fn run(effort: Effort, beside: &'a str, contenders: [&dyn Fn() -> Sample; 2]) -> Self {
        let samples = alternate(effort.of(ROUNDS), contenders);
        Self { samples, beside }
    }

    fn line(&self, work: &str, unit: Unit, pick: fn(&Sample) -> f64, target: Target) -> Line {
        let [ours, theirs] = [0, 1].map(|side| Vec::from_iter(self.samples[side].iter().map(pick)));
        Line::new(work, unit, &ours, target).beside(self.beside, &theirs)
    }

    fn rate(&self, work: &str, least: f64) -> Line {
        let target = Target::RatioAtLeast(least);
        self.line(work, Unit::PerSecond, |sample| sample.rate, target)
    }

    fn flat(&self, work: &str) -> Line {
        self.line(work, Unit::Seconds, |sample| 1.0 / sample.rate, FLAT)
    }

    /// When wrk's core is the bottleneck the rates are alike, and only CPU time shows a difference.
    fn cpu(&self) -> Line {
        let work = "server's CPU time a request";
        self.line(work, Unit::Seconds, |s| s.cpu_per_request, Target::None)
    }
}

fn signed_in_laptop(callers: &str) -> (Sandbox, FakeAz) {
    let mut sandbox = Sandbox::new();
    let az = sandbox.set("AZBROKER_CALLERS", callers).az();
    az.log_in(with_full_size_tokens(Identity::person()));
    (sandbox, az)
}

/// The source is `az`, because a broker must watch its files.
fn with_nginx<T>(callers: &str, measure: impl FnOnce(&Loaded, &Loaded) -> T) -> T {
    let (sandbox, _az) = signed_in_laptop(callers);
    let (broker, _process) = Loaded::broker(&sandbox, vec![VAULT.into()]);
    measure(&broker, &Nginx::copying(&broker).server)
}

/// `same-user` also asks the kernel whose each new connection is, which nginx has no counterpart of.
fn in_both_modes(work: &str, load: Load, targets: [Target; 2], effort: Effort) -> Vec<Line> {
    let lines = |(callers, target)| {
        let contest = against_nginx(callers, load, effort);
        [
            contest.line(
                &format!("{work}, callers = {callers}"),
                Unit::PerSecond,
                |sample| sample.rate,
                target,
            ),
            contest.line("p99", Unit::Seconds, |sample| sample.p99, Target::None),
            contest.cpu(),
        ]
    };
    ["loopback", "same-user"]
        .into_iter()
        .zip(targets)
        .flat_map(lines)
        .collect()
}

fn against_nginx(callers: &str, load: Load, effort: Effort) -> Contest<'static> {
    with_nginx(callers, |broker, nginx| {
        let (ours, theirs) = (|| load.on(broker, effort), || load.on(nginx, effort));
        Contest::run(effort, "nginx", [&ours, &theirs])
    })
}

fn peak_memory(work: &str, ours: &Loaded, target: Target, beside: (&str, &Loaded)) -> Line {
    Line::new(work, Unit::Kibibytes, &[ours.peak_memory()], target)
        .beside(beside.0, &[beside.1.peak_memory()])
}

pub fn kept_alive(effort: Effort) -> Vec<Line> {
    in_both_modes(
        "cached token, 64 kept-alive connections",
        Load::USUAL,
        [Target::RatioAtLeast(0.95), Target::None],
        effort,
    )
}

pub fn new_connections(effort: Effort) -> Vec<Line> {
    in_both_modes(
        "a connection a request",
        NEW_CONNECTIONS,
        [0.9, 0.6].map(Target::RatioAtLeast),
        effort,
    )
}

pub fn memory(effort: Effort) -> Vec<Line> {
    with_nginx("same-user", |broker, nginx| {
        for server in [broker, nginx] {
            Load::USUAL.on(server, effort);
            NEW_CONNECTIONS.on(server, effort);
        }
        let (work, target) = ("peak under both loads", Target::AtMost(12.0 * MIB));
        vec![peak_memory(work, broker, target, ("nginx", nginx))]
    })
}

pub fn beside_a_hang(effort: Effort) -> Vec<Line> {
    const WAITERS: usize = 64;
    let (sandbox, az) = signed_in_laptop("same-user");
    let (broker, _process) = Loaded::broker(&sandbox, vec![VAULT.into()]);
    let round = Cell::new(0);
    let hanging = || {
        let resource = format!("https://hang{}.mock.test", round.replace(round.get() + 1));
        az.fail_for(&resource, Fault::Held);
        let waiters = [(); WAITERS].map(|()| broker.endpoint.call(&resource).start());
        wait_until("az to hang", || az.count_for(&resource) > 0);
        let sample = Load::USUAL.on(&broker, effort);
        az.heal();
        // Each connection gets a token now, which shows that it stayed open through the whole load.
        for mut waiter in waiters {
            waiter.reply().unwrap().token();
        }
        sample
    };
    let calm = || Load::USUAL.on(&broker, effort);
    let contest = Contest::run(effort, "no hang", [&hanging, &calm]);
    vec![
        contest.rate("cached token, 64 others wait for a hung az", 0.9),
        contest.cpu(),
    ]
}

pub fn more_connections(effort: Effort) -> Vec<Line> {
    let tenfold = Load {
        connections: 640,
        ..Load::USUAL
    };
    with_nginx("loopback", |broker, nginx| {
        let growth = |server| Load::USUAL.on(server, effort).rate / tenfold.on(server, effort).rate;
        let [ours, theirs] = alternate(effort.of(ROUNDS), [&|| growth(broker), &|| growth(nginx)]);
        vec![
            Line::new(
                "growth of the time a request, 640 connections",
                Unit::Factor,
                &ours,
                Target::RatioAtMost(1.0),
            )
            .beside("nginx", &theirs),
            peak_memory("peak memory", broker, POD_LIMIT, ("nginx", nginx)),
        ]
    })
}

pub fn more_resources(effort: Effort) -> Vec<Line> {
    // The source is Entra, because IMDS's rate limit would make filling the cache take a minute.
    let (entra, identity) = (Entra::start(), with_full_size_tokens(Identity::assigned(1)));
    entra.register(Application::new(identity.clone()));
    let mut sandbox = Sandbox::new();
    sandbox.attach(&entra).use_secret(&identity);
    let [(large, _first), (usual, _second)] = [1000, 100].map(|count| {
        let resources = (0..count).map(|n| format!("https://r{n:04}.mock.test"));
        Loaded::broker(&sandbox, resources.collect())
    });
    let fetched = entra.count();
    let (ours, theirs) = (
        || Load::USUAL.on(&large, effort),
        || Load::USUAL.on(&usual, effort),
    );
    let contest = Contest::run(effort, "100", [&ours, &theirs]);
    assert_eq!(entra.count(), fetched, "tokens fell out of the cache");
    vec![
        contest.flat("time a request, 1000 resources"),
        contest.cpu(),
        peak_memory("peak memory", &large, POD_LIMIT, ("100", &usual)),
    ]
}
