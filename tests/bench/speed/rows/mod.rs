//! The rows, and what they share: alternating runs, a stopwatch and tokens of a real size.

mod clients;
mod job;
mod load;
mod nginx;
mod profiles;
mod relay;
mod routing;
mod serving;
mod state;
mod table;
mod waits;

use std::process::{Command, Stdio};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use kit::rig::CLIENT_PATIENCE;
use kit::*;
use table::Line;

type Row = fn(Effort) -> Vec<Line>;

const ROWS: [(&str, Row); 20] = [
    ("kept-alive", serving::kept_alive),
    ("new-connections", serving::new_connections),
    ("memory", serving::memory),
    ("hang", serving::beside_a_hang),
    ("connections", serving::more_connections),
    ("resources", serving::more_resources),
    ("exec", waits::exec),
    ("routed", routing::routed),
    ("profiles", profiles::more_profiles),
    ("relay", relay::in_a_container),
    ("no-source", waits::no_source),
    ("probe", waits::probe),
    ("deadline", waits::deadline),
    ("refresh", clients::refresh),
    ("module", clients::large_module),
    ("shell", clients::plain_shell),
    ("plan", clients::plan),
    ("stand-in", clients::stand_in),
    ("job", job::start),
    ("state", state::check_and_scrub),
];

/// The default of `probe_timeout`, in seconds.
const PROBE_TIMEOUT: f64 = 0.5;

#[derive(Clone, Copy, PartialEq)]
enum Effort {
    /// Only shows that a row works.
    Quick,
    Full,
}

impl Effort {
    /// How many rounds, or seconds, to spend.
    fn of(self, full: usize) -> usize {
        if self == Self::Quick { 1 } else { full }
    }
}

/// Returns the exit code.
pub fn run(mut args: Vec<String>) -> i32 {
    let quick = args.extract_if(.., |arg| arg == "--quick").count() > 0;
    let names = ROWS.map(|(name, _)| name);
    if let Some(wrong) = args.iter().find(|arg| !names.contains(&arg.as_str())) {
        eprintln!("there is no row {wrong:?}; choose from {}", names.join(" "));
        return 2;
    }
    let effort = if quick { Effort::Quick } else { Effort::Full };
    let mut results = Vec::new();
    for (name, row) in ROWS {
        if args.is_empty() || args.iter().any(|arg| arg == name) {
            let start = Instant::now();
            results.push((name, std::panic::catch_unwind(|| row(effort)).ok()));
            eprintln!("{name} took {:.0?}", start.elapsed());
        }
    }
    table::print(&results);
    if quick {
        println!("\nWith --quick the figures mean nothing.");
    }
    let passes = |lines: &Vec<Line>| quick || lines.iter().all(|line| line.met() != Some(false));
    let passed = results.iter().all(|row| row.1.as_ref().is_some_and(passes));
    i32::from(!passed)
}

/// Returns each contender's results. The contenders take turns, in reverse order every other round.
fn alternate<T, const N: usize>(rounds: usize, contenders: [&dyn Fn() -> T; N]) -> [Vec<T>; N] {
    let mut results = [(); N].map(|()| Vec::new());
    for round in 0..rounds {
        for turn in 0..N {
            let index = if round % 2 == 0 { turn } else { N - 1 - turn };
            results[index].push(contenders[index]());
        }
    }
    results
}

/// Seconds until the command has ended, and its output. `Process::wait` alone polls too coarsely.
fn timed(command: &mut Command) -> (f64, Output) {
    command.stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let start = Instant::now();
    let process = Process::spawn_as_is(command);
    let pid = Pid::from_raw(process.pid() as i32).unwrap();
    let watch = pidfd_open(pid, PidfdFlags::empty()).unwrap();
    let bound = Timespec::try_from(CLIENT_PATIENCE).unwrap();
    let ended = poll(&mut [PollFd::new(&watch, PollFlags::IN)], Some(&bound)).unwrap();
    let elapsed = start.elapsed().as_secs_f64();
    assert_eq!(ended, 1, "{:?} never ended", command.get_args());
    (elapsed, process.wait())
}

/// Lengthens a claim until the identity's tokens have about 2 KB, as real ones do.
fn with_full_size_tokens(mut identity: Identity) -> Identity {
    while identity.token(VAULT, now(), now()).len() < 2000 {
        match &mut identity.kind {
            Kind::Person { name } => name.insert(0, 'x'),
            Kind::Managed { resource_id } => resource_id.push('x'),
            Kind::Application => panic!("an application has no claim to lengthen"),
        }
    }
    identity
}

/// A machine whose IMDS has an identity and answers at once.
fn measured_machine() -> (Sandbox, ManagedIdentity) {
    let imds = ManagedIdentity::imds([with_full_size_tokens(Identity::system())]);
    let mut sandbox = Sandbox::new();
    sandbox.attach(&imds);
    (sandbox, imds)
}
