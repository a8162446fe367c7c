//! The hand-over of the port, among simulated brokers on a paused clock.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::config::Callers;
use crate::model::RunId;
use crate::os::process::table::ProcessId;

/// Each call between brokers takes this long.
const HOP: Duration = Duration::from_millis(1);
const DAEMON: u32 = 0;

type Broker = Arc<Port<Fake>>;

#[derive(Default)]
struct Machine {
    /// Listeners cannot overlap, as on Windows.
    is_exclusive: bool,
    brokers: BTreeMap<u32, Broker>,
    /// The newest listener gets the connections.
    listeners: Vec<u32>,
    times_closed: usize,
    stopped: BTreeSet<u32>,
    /// These brokers are in another pid namespace than the rest.
    apart: BTreeSet<u32>,
    /// Each pair is a holder, and a run that it lists.
    listed: BTreeSet<(u32, u32)>,
    /// A line is open for as long as its holder's count stays the same.
    dismissals: BTreeMap<u32, usize>,
    reports: Vec<(u32, Option<u32>)>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Machine>>);

struct Fake {
    pid: u32,
    machine: Shared,
}

struct Line {
    holder: u32,
    dismissals: Option<usize>,
}

fn process(pid: u32) -> ProcessId {
    ProcessId { pid, started: 0 }
}

impl Machine {
    fn stop_listening(&mut self, pid: u32) {
        let was_open = !self.listeners.is_empty();
        self.listeners.retain(|listener| *listener != pid);
        self.times_closed += usize::from(was_open && self.listeners.is_empty());
    }

    fn runs_of(&self, holder: u32) -> Vec<Registration> {
        let registration = |pid| Registration {
            id: RunId::new(pid, 1, false),
            command: process(pid),
            key_digest: Vec::new(),
            callers: Callers::SameUser,
            request_timeout_ms: 0,
        };
        let live = self.brokers.keys().copied();
        Vec::from_iter(
            live.filter(|run| self.listed.contains(&(holder, *run)))
                .map(registration),
        )
    }

    fn other_end(&self, line: &Line) -> Option<Broker> {
        let is_open = self.dismissals.get(&line.holder).copied() == line.dismissals;
        self.brokers
            .get(&line.holder)
            .cloned()
            .and_then(|holder| is_open.then_some(holder))
    }
}

impl Shared {
    fn start(&self, pid: u32) -> Broker {
        let machine = self.clone();
        let broker = Port::new(Fake { pid, machine });
        let mut machine = self.0.lock();
        machine.brokers.insert(pid, Arc::clone(&broker));
        machine.listed.retain(|(holder, _)| *holder != pid);
        machine.listed.extend((pid != DAEMON).then_some((pid, pid)));
        broker
    }

    async fn runs<const N: usize>(&self) -> Vec<Broker> {
        let mut runs = Vec::new();
        for pid in 1..=N as u32 {
            let run = self.start(pid);
            run.join().await.unwrap();
            runs.push(run);
        }
        runs
    }

    fn kill(&self, pid: u32) {
        let mut machine = self.0.lock();
        let broker = machine.brokers.remove(&pid).unwrap();
        broker.state.lock().is_leaving = true;
        machine.stop_listening(pid);
        *machine.dismissals.entry(pid).or_default() += 1;
    }

    /// The one listener, and the live runs that it lists.
    fn holder(&self) -> (u32, Vec<u32>) {
        let machine = self.0.lock();
        let [holder] = machine.listeners[..] else {
            panic!("the listeners are {:?}", machine.listeners);
        };
        let runs = machine.runs_of(holder).into_iter();
        (holder, runs.map(|run| run.command.pid).collect())
    }
}

impl Fake {
    async fn reach(&self, line: &Line, patience: Duration) -> Result<Broker, Error> {
        let deadline = Instant::now() + patience;
        while Instant::now() < deadline {
            sleep(HOP).await;
            let machine = self.machine.0.lock();
            match machine.other_end(line) {
                None => return Err(Error::Failed(changing_hands())),
                Some(holder) if !machine.stopped.contains(&line.holder) => return Ok(holder),
                Some(_) => {}
            }
        }
        Err(Error::Failed(Failure::new(Code::Timeout, "silent", "wait")))
    }
}

#[async_trait]
impl Wire for Fake {
    type Listener = ();
    type Line = Line;

    fn listen(&self) -> io::Result<()> {
        if !self.machine.0.lock().listeners.is_empty() {
            return Err(ErrorKind::AddrInUse.into());
        }
        self.listen_as_successor()
    }

    fn listen_as_successor(&self) -> io::Result<()> {
        let mut machine = self.machine.0.lock();
        if machine.is_exclusive && !machine.listeners.is_empty() {
            return Err(ErrorKind::AddrInUse.into());
        }
        machine.listeners.push(self.pid);
        Ok(())
    }

    fn admit_successor(&self, (): &()) -> bool {
        !self.machine.0.lock().is_exclusive
    }

    async fn close(&self, (): ()) {
        self.machine.0.lock().stop_listening(self.pid);
    }

    async fn cannot_listen(&self, error: io::Error) -> Failure {
        Failure::system(error.to_string(), "stop that")
    }

    async fn connect(&self) -> Result<Line, Error> {
        let machine = self.machine.0.lock();
        let holder = *machine
            .listeners
            .last()
            .ok_or(Error::Absent(changing_hands()))?;
        let dismissals = machine.dismissals.get(&holder).copied();
        Ok(Line { holder, dismissals })
    }

    async fn closed(&self, line: &mut Line) {
        while self.machine.0.lock().other_end(line).is_some() {
            sleep(HOP).await;
        }
    }

    async fn register(&self, line: &mut Line, patience: Duration) -> Result<Holder, Error> {
        let holder = self.reach(line, patience).await?;
        holder.require_steady().map_err(Error::Failed)?;
        self.machine.0.lock().listed.insert((line.holder, self.pid));
        let process = process(line.holder);
        Ok(Holder { process })
    }

    async fn can_see(&self, holder: &Holder) -> bool {
        let apart = &self.machine.0.lock().apart;
        apart.contains(&self.pid) == apart.contains(&holder.process.pid)
    }

    async fn claim(&self, line: &mut Line) -> Result<Handover, Error> {
        let holder = self.reach(line, PATIENCE).await?;
        let runs = self.machine.0.lock().runs_of(line.holder);
        let handover = holder
            .offer(line.holder == DAEMON, runs)
            .map_err(Error::Failed)?;
        let taken_over = handover.runs.iter().map(|run| (self.pid, run.command.pid));
        self.machine.0.lock().listed.extend(taken_over);
        Ok(handover)
    }

    async fn release(&self, line: &mut Line) -> Result<(), Error> {
        let holder = self.reach(line, PATIENCE).await?;
        let released = holder.release().await.map_err(Error::Failed);
        sleep(HOP * 3).await;
        released
    }

    async fn other_runs(&self) -> Vec<Registration> {
        let mut runs = self.machine.0.lock().runs_of(self.pid);
        runs.retain(|run| run.command.pid != self.pid);
        runs
    }

    async fn ask_to_take_port(&self, run: &Registration, patience: Duration) {
        let holder = run.command.pid;
        let dismissals = self.machine.0.lock().dismissals.get(&holder).copied();
        if let Ok(run) = self.reach(&Line { holder, dismissals }, patience).await {
            drop(run.take().await);
        }
    }

    fn dismiss_runs(&self) {
        *self
            .machine
            .0
            .lock()
            .dismissals
            .entry(self.pid)
            .or_default() += 1;
    }

    fn report_silence(&self, holder: Option<&Holder>) {
        let report = (self.pid, holder.map(|holder| holder.process.pid));
        self.machine.0.lock().reports.push(report);
    }
}

#[tokio::test(start_paused = true)]
async fn the_port_goes_to_a_daemon_and_back_with_every_run_listed_and_is_never_closed() {
    for is_exclusive in [false, true] {
        let machine = Shared::default();
        machine.0.lock().is_exclusive = is_exclusive;
        let runs = machine.runs::<3>().await;
        assert_eq!(machine.holder(), (1, vec![1, 2, 3]));

        let daemon = machine.start(DAEMON);
        daemon.acquire().await.unwrap();
        assert_eq!(machine.holder(), (DAEMON, vec![1, 2, 3]));
        daemon.leave().await;
        machine.kill(DAEMON);
        assert_eq!(machine.holder(), (3, vec![1, 2, 3]));
        runs[2].leave().await;
        machine.kill(3);
        assert_eq!(machine.holder(), (2, vec![1, 2]));
        let gaps = if is_exclusive { 3 } else { 0 };
        assert_eq!(machine.0.lock().times_closed, gaps);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_later_holder_is_killed_every_run_is_listed_before_the_next_one_has_settled() {
    let machine = Shared::default();
    let _runs = machine.runs::<3>().await;
    machine.start(DAEMON).acquire().await.unwrap();
    machine.kill(DAEMON);
    sleep(DAEMON_SETTLES).await;
    assert_eq!(machine.holder().1, [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_stops_answering_is_reported_and_its_successor_is_joined_however_late() {
    let machine = Shared::default();
    machine.start(DAEMON).acquire().await.unwrap();
    let _runs = machine.runs::<1>().await;
    sleep(SILENCE * 3).await;
    assert_eq!(machine.0.lock().reports, []);
    machine.0.lock().stopped.insert(DAEMON);
    sleep(HEARTBEAT + SILENCE + HOP).await;
    assert_eq!(machine.0.lock().reports, [(1, Some(DAEMON))]);

    sleep(LONG_PATIENCE * 2).await;
    machine.kill(DAEMON);
    machine.0.lock().stopped.clear();
    machine.start(DAEMON).acquire().await.unwrap();
    sleep(DAEMON_SETTLES).await;
    assert_eq!(machine.holder(), (DAEMON, vec![1]));
}

#[tokio::test(start_paused = true)]
async fn a_stopped_run_is_passed_over_when_the_port_is_passed_on() {
    let machine = Shared::default();
    let runs = machine.runs::<3>().await;
    machine.0.lock().stopped.insert(3);
    runs[0].leave().await;
    assert_eq!(machine.holder().0, 2);
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_is_never_finished_lapses() {
    let machine = Shared::default();
    let runs = machine.runs::<1>().await;
    runs[0].offer(false, Vec::new()).unwrap();
    let start = Instant::now();
    machine.start(2).join().await.unwrap();
    assert!(start.elapsed() >= PATIENCE);
    assert_eq!(machine.holder(), (1, vec![1, 2]));
}

#[tokio::test(start_paused = true)]
async fn a_run_beside_a_sidecar_registers_at_each_restart_and_never_takes_the_port() {
    let machine = Shared::default();
    machine.0.lock().apart.insert(DAEMON);
    let sidecar = machine.start(DAEMON);
    sidecar.acquire().await.unwrap();
    machine.start(1).join().await.unwrap_err();
    sidecar.leave().await;
    machine.kill(DAEMON);
    sleep(SILENCE).await;
    assert!(machine.0.lock().listeners.is_empty());
    machine.start(DAEMON).acquire().await.unwrap();
    sleep(DAEMON_SETTLES).await;
    assert_eq!(machine.holder(), (DAEMON, vec![1]));
}
