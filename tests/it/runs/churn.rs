//! Runs and a daemon come, go and are killed in a seeded order, while every run keeps asking at the
//! standard URL. The rule is that no token crosses runs. `CHURN_SEEDS=17` or `0..100` picks the seeds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::Scope;

use fastrand::Rng;
use kit::*;

use super::SharedPort;

const MOST_RUNS: usize = 20;

struct Live {
    exec: Exec,
    /// The run must be served until this is set.
    is_ending: Arc<AtomicBool>,
}

struct Churn<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    machine: &'env SharedPort,
    served: &'env AtomicUsize,
    /// After a SIGKILL the port may be closed for a moment, so providers retry. Otherwise they need not.
    has_kills: bool,
    runs: Vec<Live>,
    started: usize,
}

impl Churn<'_, '_> {
    fn start_run(&mut self) {
        self.started += 1;
        let name = format!("run{}", self.started);
        let (exec, is_ending) = (self.machine.run(&name), Arc::<AtomicBool>::default());
        // A child does the asking, so it can go on after the run has ended.
        exec.cmd.leave_child();
        let (caller, ending) = (exec.stage.wait(), Arc::clone(&is_ending));
        let (machine, served, has_kills) = (self.machine, self.served, self.has_kills);
        self.scope.spawn(move || {
            let mut asks_after_the_end = 0;
            while asks_after_the_end < 10 {
                let answer = wait_for("an answer", || match machine.who(&caller) {
                    Err(error)
                        if has_kills && !error.contains("azbroker") && !ending.load(SeqCst) =>
                    {
                        None
                    }
                    answer => Some(answer),
                });
                match answer {
                    Ok(who) => assert_eq!(who, name, "a token crossed runs"),
                    Err(error) => assert!(ending.load(SeqCst), "{name} is live, but got: {error}"),
                }
                served.fetch_add(1, SeqCst);
                asks_after_the_end += usize::from(ending.load(SeqCst));
                std::thread::sleep(millis(25));
            }
            caller.exit(0);
        });
        self.runs.push(Live { exec, is_ending });
    }

    /// The oldest run is the likeliest holder of the port, so it is picked most often.
    fn end_run(&mut self, random: &mut Rng) {
        let index = if random.bool() {
            0
        } else {
            random.usize(..self.runs.len())
        };
        let mut run = self.runs.remove(index);
        run.is_ending.store(true, SeqCst);
        match random.u8(..3) {
            0 if self.has_kills => {
                // SAFETY: the call takes no pointers, and this test's run started that process.
                let status = unsafe { libc::kill(run.exec.broker_pid(), libc::SIGKILL) };
                assert_eq!(status, 0);
            }
            1 => run.exec.process.kill(),
            _ => run.exec.cmd.exit(0),
        }
        // A caller that is no run's must get no run's token.
        let (outsider, _process) = self.machine.sandbox.puppet();
        let answer = self.machine.who(&outsider);
        assert!(
            answer.as_ref().map_or(true, |who| who == "daemon"),
            "an outsider got {answer:?}"
        );
    }
}

impl Drop for Churn<'_, '_> {
    fn drop(&mut self) {
        self.runs
            .iter()
            .for_each(|run| run.is_ending.store(true, SeqCst));
    }
}

fn churn(seed: u64, has_kills: bool) {
    println!("CHURN_SEEDS={seed}");
    let (machine, served, mut random) =
        (SharedPort::new(), AtomicUsize::new(0), Rng::with_seed(seed));
    std::thread::scope(|scope| {
        let mut churn = Churn {
            scope,
            machine: &machine,
            served: &served,
            has_kills,
            runs: Vec::new(),
            started: 0,
        };
        let mut daemon: Option<Serve> = None;
        // The number of runs climbs to its most, then falls to none.
        let mut is_climbing = true;
        while is_climbing || !churn.runs.is_empty() {
            is_climbing &= churn.runs.len() < MOST_RUNS;
            match random.u8(..10) {
                0 => match daemon.take() {
                    None => daemon = Some(machine.daemon()),
                    Some(killed) if has_kills && random.bool() => drop(killed),
                    Some(stopped) => drop(stop(&machine.sandbox, stopped)),
                },
                1..=2 if !is_climbing => churn.start_run(),
                3.. if is_climbing => churn.start_run(),
                _ if churn.runs.is_empty() => {}
                _ => churn.end_run(&mut random),
            }
        }
    });
    assert!(served.load(SeqCst) > MOST_RUNS * 10);
}

fn seeds() -> std::ops::Range<u64> {
    let text = std::env::var("CHURN_SEEDS").unwrap_or("0..2".into());
    let number = |text: &str| {
        text.parse::<u64>()
            .expect("a seed such as 17, or a range such as 0..100")
    };
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn no_token_crosses_runs_and_no_live_run_loses_a_connection() {
    seeds().for_each(|seed| churn(seed, false));
}

#[test]
fn no_token_crosses_runs_when_brokers_are_killed() {
    seeds().for_each(|seed| churn(seed, true));
}
