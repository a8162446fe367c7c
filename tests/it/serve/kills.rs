//! SIGKILL at seeded random moments. Run with `--nocapture` to see the worst times.

use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

use kit::*;

const ROUNDS: usize = 12;
/// Processes should be gone within a second. This bound also holds on an overloaded machine.
const MARGIN: Duration = seconds(15);

/// The random source for kill times. Its seed is fixed, unless `KILL_SEED` gives another.
fn moments() -> Rng {
    Rng::with_seed(std::env::var("KILL_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

fn pause_below(moments: &mut Rng, longest: Duration) {
    std::thread::sleep(longest.mul_f64(moments.f64()));
}

/// Records every later run of `az`.
fn watch_runs(az: &FakeAz) -> Arc<Mutex<Vec<Puppet>>> {
    let runs = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&runs);
    az.before_token(move |run| seen.lock().push(run.clone()));
    runs
}

/// Use this only on a live process that this test's broker started, so that the id is not stale.
fn kill(pid: u32) {
    // SAFETY: takes no pointers.
    assert_eq!(unsafe { libc::kill(pid as i32, libc::SIGKILL) }, 0);
}

/// The receiver gets a message when every process that shares the command's stderr has ended.
fn spawn_watched(mut command: Command) -> (Process, mpsc::Receiver<()>) {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let process = Process::spawn_as_is(command.stdin(Stdio::null()).stderr(writer));
    let (sender, all_gone) = mpsc::channel();
    std::thread::spawn(move || {
        std::io::copy(&mut reader, &mut std::io::sink()).unwrap();
        sender.send(())
    });
    (process, all_gone)
}

#[track_caller]
fn assert_a_run_works(sandbox: &Sandbox, broker: &Endpoint) {
    let exec = sandbox.exec([]);
    assert_eq!(
        exec.cmd.var("ARM_MSI_ENDPOINT").unwrap(),
        broker.url.clone() + TOKEN_PATH
    );
    exec.cmd
        .ask_as_provider()
        .claims()
        .assert_is(&Identity::person());
    exec.finish(0).success();
}

#[test]
fn when_cmd_is_killed_the_broker_and_its_az_go_and_the_port_is_free() {
    let (mut sandbox, az) = laptop();
    let (address, broker) = fix_port(&mut sandbox);
    let (mut moments, mut worst, runs) = (moments(), Duration::ZERO, watch_runs(&az));
    for round in 0..ROUNDS {
        az.fail_for(&sandbox.graph_resource(), Fault::Held);
        let stage = Stage::open();
        let (mut exec, broker_gone) = spawn_watched(sandbox.exec_command([], &stage));
        // Odd rounds do not wait for CMD, so the kill lands while `exec` is starting.
        let _cmd = (round % 2 == 0).then(|| stage.wait());
        pause_below(&mut moments, millis(40));

        let killed = Instant::now();
        exec.kill();
        broker_gone.recv_timeout(MARGIN).expect("the broker to go");
        wait_until("the port to be free", || is_free(address));
        let started = std::mem::take(&mut *runs.lock());
        started.iter().for_each(Puppet::wait_until_gone);
        worst = worst.max(killed.elapsed());

        az.heal();
        assert_a_run_works(&sandbox, &broker);
    }
    eprintln!("CMD killed: all was gone after {worst:?} at worst");
    assert!(worst < MARGIN);
    wait_until("an empty temporary folder", || {
        sandbox.path("tmp").read_dir().unwrap().count() == 0
    });
}

#[test]
fn when_az_is_killed_the_request_is_tried_again() {
    let (sandbox, az) = laptop();
    let (serve, mut moments, mut worst) = (ready(&sandbox), moments(), Duration::ZERO);
    for round in 0..ROUNDS {
        let resource = numbered_resource(round);
        az.fail_next([Fault::Silent]);
        let mut request = serve.call(&resource).start();
        wait_until("az to be run", || az.count_for(&resource) == 1);
        let run = az.wait_for_run();
        pause_below(&mut moments, millis(30));
        let killed = Instant::now();
        kill(run.pid);
        assert_eq!(request.reply().unwrap().claims()["aud"], resource);
        worst = worst.max(killed.elapsed());
    }
    eprintln!("az killed: the token came after {worst:?} at worst");
    assert_eq!(az.overlaps(), 0);
}

#[test]
fn when_every_az_is_killed_the_request_is_refused_by_its_deadline() {
    let (mut sandbox, az) = laptop();
    let serve = ready(sandbox.set("AZBROKER_REQUEST_TIMEOUT", "2s"));
    az.before_token(|run| kill(run.pid));
    let start = Instant::now();
    assert_eq!(serve.ask(VAULT).status, 403);
    assert!(start.elapsed() < MARGIN);
    az.before_token(|_| ());
    wait_to_be(&serve, &Identity::person());
}

#[test]
fn when_the_daemon_is_killed_its_az_goes_and_the_next_one_gets_the_port() {
    let (mut sandbox, az) = laptop();
    let (_, broker) = fix_port(&mut sandbox);
    let (mut moments, mut worst, runs) = (moments(), Duration::ZERO, watch_runs(&az));
    az.fail_for(STORAGE, Fault::Held);
    for _ in 0..ROUNDS {
        let mut serve = sandbox.serve();
        broker.ask(VAULT).token();
        let mut request = broker.call(STORAGE).start();
        pause_below(&mut moments, millis(40));
        let killed = Instant::now();
        serve.process.kill();
        assert!(request.reply().is_err());
        serve.process.wait();
        let started = std::mem::take(&mut *runs.lock());
        started.iter().for_each(Puppet::wait_until_gone);
        worst = worst.max(killed.elapsed());
    }
    eprintln!("the daemon killed: its az was gone after {worst:?} at worst");
    assert!(worst < MARGIN);
}

#[cfg(target_os = "linux")]
#[test]
fn when_the_broker_is_killed_cmd_is_left_alone_and_az_is_ended() {
    fn parent(pid: u32) -> u32 {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"));
        parent.unwrap().trim().parse().unwrap()
    }

    let (mut sandbox, az) = laptop();
    let (address, broker) = fix_port(&mut sandbox);
    let (mut moments, mut worst) = (moments(), Duration::ZERO);
    for round in 0..ROUNDS / 2 {
        let exec = sandbox.exec(["--lazy"]);
        exec.cmd.count_signals();
        let resource = numbered_resource(round);
        az.fail_for(&resource, Fault::Silent);
        let mut request = exec.call(&resource).start();
        wait_until("az to be run", || az.count_for(&resource) == 1);
        let run = az.wait_for_run();
        // The parent of `az` is its supervisor, whose parent is the broker.
        let helper = parent(parent(run.pid));
        let words = std::fs::read_to_string(format!("/proc/{helper}/cmdline")).unwrap();
        assert!(words.contains(&format!("--helper-of\0{}\0", exec.process.pid())));
        pause_below(&mut moments, millis(30));

        let killed = Instant::now();
        kill(helper);
        run.wait_until_gone();
        wait_until("the port to be free", || is_free(address));
        worst = worst.max(killed.elapsed());
        assert!(request.reply().is_err());
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            assert_eq!(exec.cmd.signals(signal), 0);
        }
        exec.finish(7).exits(7);
        assert_a_run_works(&sandbox, &broker);
    }
    eprintln!("the broker killed: its az was gone after {worst:?} at worst");
    assert!(worst < MARGIN);
}
