//! Runs, shells and a daemon come, go and are killed in a seeded order, while a caller of each keeps asking
//! at the standard URL. The rule is that no token crosses from one to another. `CHURN_SEEDS=17` or `0..100`
//! picks the seeds.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::thread::Scope;

use fastrand::Rng;
use kit::*;

use super::SharedPort;

const MOST_RUNS: usize = 20;
const PROFILES: [&str; 2] = ["prod", "dev"];
const NEW_PID_NAMESPACE: [&str; 5] = [
    "/usr/bin/unshare",
    "--map-current-user",
    "--pid",
    "--mount-proc",
    "--kill-child",
];

/// Some systems and containers let no user make one.
static HAS_NAMESPACES: LazyLock<bool> = LazyLock::new(|| {
    let [unshare, flags @ ..] = NEW_PID_NAMESPACE;
    let made = Sandbox::new()
        .program(unshare)
        .args(flags)
        .arg("/bin/true")
        .status();
    let is_made = made.is_ok_and(|status| status.success());
    println!("pid namespaces are part of the churn: {is_made}");
    is_made
});

#[derive(Clone, Copy, PartialEq)]
enum Weather {
    Orderly,
    /// After a SIGKILL the port may be closed for a moment, so providers retry.
    Kills,
    /// systemd holds the port, and the daemon takes seconds to come back.
    SlowRestarts,
}

/// What makes a run's caller hard to place.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Disguise {
    None,
    Title,
    NoVariables,
    CallerInNamespace,
    RunInNamespace,
}

struct Live {
    exec: Exec,
    disguise: Disguise,
    /// The run must be served until this is set.
    is_ending: Arc<AtomicBool>,
}

struct Churn<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    machine: &'env SharedPort,
    served: &'env AtomicUsize,
    weather: Weather,
    has_profiles: bool,
    random: Rng,
    /// systemd's socket, and the home of the daemon behind it.
    systemd: Option<(TcpListener, Sandbox)>,
    daemon: Option<Process>,
    runs: Vec<Live>,
    shells: Vec<(Arc<AtomicBool>, Process)>,
    started: usize,
}

impl<'scope> Churn<'scope, '_> {
    /// Asks until a while after the flag is set. `judge` gets each answer, and that flag.
    fn keep_asking(
        &self,
        caller: Puppet,
        judge: impl Fn(Result<String, String>, bool) + Send + 'scope,
    ) -> Arc<AtomicBool> {
        let is_ending = Arc::<AtomicBool>::default();
        let (machine, served, ending) = (self.machine, self.served, Arc::clone(&is_ending));
        self.scope.spawn(move || {
            let mut asks_after_the_end = 0;
            while asks_after_the_end < 10 {
                let answer = machine.who(&caller);
                served.fetch_add(usize::from(answer.is_ok()), SeqCst);
                judge(answer, ending.load(SeqCst));
                asks_after_the_end += usize::from(ending.load(SeqCst));
                std::thread::sleep(millis(50));
            }
            caller.exit(0);
        });
        is_ending
    }

    fn start_run(&mut self) {
        self.started += 1;
        let name = format!("run{}", self.started);
        let disguise = match self.random.u8(..8) {
            0 => Disguise::Title,
            1 | 2 => Disguise::NoVariables,
            3 if *HAS_NAMESPACES => Disguise::CallerInNamespace,
            // As the port's holder, such a run could serve no other.
            4 if *HAS_NAMESPACES && self.daemon.is_some() => Disguise::RunInNamespace,
            _ => Disguise::None,
        };
        let exec = [azbroker(), "exec", "--client-id", &name, "--"];
        let words = match disguise {
            Disguise::NoVariables => [&exec[..], &CLEARED].concat(),
            Disguise::CallerInNamespace => [exec, NEW_PID_NAMESPACE].concat(),
            Disguise::RunInNamespace => [NEW_PID_NAMESPACE, exec].concat(),
            Disguise::None | Disguise::Title => exec.into(),
        };
        let (stage, mut command) = (Stage::open(), self.machine.sandbox.program(words[0]));
        let process = Process::spawn(command.args(&words[1..]).args(stage.command()));
        let cmd = stage.wait();
        // A child does the asking, so it can go on after the run has ended.
        cmd.leave_child();
        let caller = stage.wait();
        if disguise == Disguise::Title {
            caller.set_title();
        }
        // Such a run leaves the port alone, so it may be closed.
        let may_be_cut_off = self.weather == Weather::Kills || disguise == Disguise::RunInNamespace;
        // With its run gone, nothing shows that this process ever had one.
        let may_pass_for_plain =
            !self.has_profiles && matches!(disguise, Disguise::Title | Disguise::NoVariables);
        let is_ending = self.keep_asking(caller, move |answer, is_ending| match answer {
            Ok(who) if who == "daemon" && is_ending && may_pass_for_plain => {}
            Ok(who) => assert_eq!(who, name, "a token crossed to a caller with {disguise:?}"),
            Err(error) if may_be_cut_off && !error.contains("azbroker") => {}
            Err(error) => assert!(
                is_ending,
                "{name} with {disguise:?} is live, but got: {error}"
            ),
        });
        let endpoint = Endpoint { url: String::new() };
        let exec = Exec {
            endpoint,
            cmd,
            process,
            stage,
        };
        self.runs.push(Live {
            exec,
            disguise,
            is_ending,
        });
    }

    /// The oldest run is the likeliest holder of the port, so it is picked most often.
    fn end_run(&mut self) {
        let index = if self.random.bool() {
            0
        } else {
            self.random.usize(..self.runs.len())
        };
        let mut run = self.runs.remove(index);
        run.is_ending.store(true, SeqCst);
        match self.random.u8(..3) {
            0 if self.weather == Weather::Kills && run.disguise != Disguise::RunInNamespace => {
                // SAFETY: the call takes no pointers, and this test's run started that process.
                let status = unsafe { libc::kill(run.exec.broker_pid(), libc::SIGKILL) };
                assert_eq!(status, 0);
            }
            1 => run.exec.process.kill(),
            _ => run.exec.cmd.exit(0),
        }
        // A caller that is no run's must get no run's token.
        let (outsider, _process) = self.machine.sandbox.puppet();
        if let Ok(who) = self.machine.who(&outsider) {
            assert!(
                who == "daemon" && !self.has_profiles,
                "an outsider got {who}"
            );
        }
    }

    /// A shell is served only while there is a daemon, and only then is one started.
    fn start_shell(&mut self) {
        let profile = self.random.choice(PROFILES).unwrap();
        let (name, flags) = if self.has_profiles && self.random.u8(..3) > 0 {
            (profile, &["-p", profile][..])
        } else {
            ("daemon", &[][..])
        };
        let (caller, process) = in_shell(&self.machine.sandbox, flags, &[]);
        assert_eq!(self.machine.who(&caller).as_deref(), Ok(name));
        if self.random.u8(..3) == 0 {
            caller.set_title();
        }
        let judge = move |answer: Result<String, String>, _| {
            assert_eq!(
                answer.unwrap_or(name.into()),
                name,
                "a token crossed to a shell"
            );
        };
        let is_ending = self.keep_asking(caller, judge);
        self.shells.push((is_ending, process));
    }

    fn start_daemon(&mut self) {
        self.daemon = Some(match &self.systemd {
            Some((socket, home)) => activate(home, socket.try_clone().unwrap(), "1"),
            None => self.machine.daemon().process,
        });
        self.daemon.as_ref().unwrap().wait_for_line("listening");
    }

    fn start_or_end_daemon(&mut self) {
        match self.daemon.take() {
            None => self.start_daemon(),
            Some(killed) if self.weather == Weather::Kills && self.random.bool() => drop(killed),
            Some(stopped) => {
                stopped.signal(libc::SIGTERM);
                stopped.wait().success();
                if self.weather == Weather::SlowRestarts {
                    std::thread::sleep(millis(3500));
                    self.start_daemon();
                }
            }
        }
    }
}

impl Drop for Churn<'_, '_> {
    fn drop(&mut self) {
        let of_shells = self.shells.iter().map(|(is_ending, _)| is_ending);
        for is_ending in self.runs.iter().map(|run| &run.is_ending).chain(of_shells) {
            is_ending.store(true, SeqCst);
        }
    }
}

fn churn(seed: u64, weather: Weather) {
    println!("CHURN_SEEDS={seed}");
    let (machine, served) = (SharedPort::new(), AtomicUsize::new(0));
    let has_profiles = seed.is_multiple_of(2) && weather != Weather::SlowRestarts;
    if has_profiles {
        let table =
            |name| format!("[profiles.{name}]\nsource = 'emulator'\nclient_id = '{name}'\n");
        machine
            .sandbox
            .write(SETTINGS_FILE, PROFILES.map(table).concat());
    }
    let systemd = (weather == Weather::SlowRestarts).then(|| {
        let mut home = emulated();
        home.set("AZBROKER_CLIENT_ID", "daemon");
        (
            TcpListener::bind(machine.sandbox.var("AZBROKER_LISTEN")).unwrap(),
            home,
        )
    });
    std::thread::scope(|scope| {
        let mut churn = Churn {
            scope,
            machine: &machine,
            served: &served,
            weather,
            has_profiles,
            random: Rng::with_seed(seed),
            systemd,
            daemon: None,
            runs: Vec::new(),
            shells: Vec::new(),
            started: 0,
        };
        if weather == Weather::SlowRestarts {
            churn.start_daemon();
        }
        // The number of runs climbs to its most, then falls to none.
        let mut is_climbing = true;
        while is_climbing || !churn.runs.is_empty() {
            is_climbing &= churn.runs.len() < MOST_RUNS;
            match churn.random.u8(..12) {
                0 => churn.start_or_end_daemon(),
                10.. if churn.daemon.is_some() => churn.start_shell(),
                1..=2 if !is_climbing => churn.start_run(),
                3.. if is_climbing => churn.start_run(),
                _ if churn.runs.is_empty() => {}
                _ => churn.end_run(),
            }
        }
    });
    assert!(served.load(SeqCst) > MOST_RUNS * 5);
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
    seeds().for_each(|seed| churn(seed, Weather::Orderly));
}

#[test]
fn no_token_crosses_runs_when_brokers_are_killed() {
    seeds().for_each(|seed| churn(seed, Weather::Kills));
}

#[test]
fn every_run_keeps_its_tokens_when_the_daemon_is_slow_to_restart() {
    churn(seeds().start, Weather::SlowRestarts);
}
