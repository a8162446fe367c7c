//! Two daemons, one behind the fake `az` and one behind IMDS, go through cycles of faults. After each cycle
//! they rest, and their use of resources is measured.

mod callers;
mod daemon;
mod neighbours;
mod trend;

use std::collections::BTreeSet;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use daemon::Daemon;
use kit::*;

const TOKEN_LIFE: Duration = seconds(8);
const REQUEST_TIMEOUT: Duration = seconds(2);
/// The margin that is added to each of the daemon's time limits, for a busy machine.
const SLACK: Duration = seconds(3);
/// The cycle in which sources hang for good, so that the daemon must end `az` itself.
const SILENT_CYCLE: usize = 3;

fn fault(cycle: usize) -> Fault {
    let faults = [
        Fault::Held,
        Fault::status(500),
        Fault::Malformed,
        Fault::Refused,
        Fault::Oversized,
        Fault::status(429),
        Fault::SlowBody(seconds(3)),
        Fault::status(400),
        Fault::Slow(seconds(1)),
    ];
    match cycle {
        SILENT_CYCLE => Fault::Silent,
        _ => faults[cycle % faults.len()].clone(),
    }
}

pub fn run(duration: Duration) {
    let mut expected = processes();
    let (mut laptop, mut machine) = (Sandbox::new(), Sandbox::new());
    let (az, imds) = (
        laptop.signed_in_az(),
        ManagedIdentity::imds([Identity::system()]),
    );
    machine.attach(&imds).set("AZBROKER_PLATFORM", "azure");
    for sandbox in [&mut laptop, &mut machine] {
        rig::engines::install(sandbox);
        neighbours::write_profiles(sandbox, 0);
    }
    let daemons = [
        Daemon::start("az", &laptop, &az, Identity::person()),
        Daemon::start("IMDS", &machine, &imds, Identity::system()),
    ];
    let mut rests = daemons.each_ref().map(|_| Vec::new());
    expected.extend(daemons.iter().map(Daemon::pid));
    wait_until("az to end", || processes() == expected);

    let (start, mut cycle, mut imds_calls) = (Instant::now(), 0, 0);
    while start.elapsed() < duration || cycle < trend::FEWEST_CYCLES {
        scope(|scope| {
            for daemon in &daemons {
                scope.spawn(move || endure(daemon, cycle));
            }
        });
        wait_until("children to end", || processes() == expected);
        for (daemon, rests) in daemons.iter().zip(&mut rests) {
            let rest = daemon.weigh();
            eprintln!("{:>4.0?} {:<4} {rest}", start.elapsed(), daemon.name);
            rests.push(rest);
        }
        imds_calls += imds.take_requests().len();
        cycle += 1;
    }

    println!("{cycle} cycles in {:.0?}", start.elapsed());
    println!("{} runs of az, {imds_calls} calls to IMDS", az.count());
    let mut faults = Vec::new();
    for (daemon, rests) in daemons.into_iter().zip(rests) {
        println!("\nBehind {}:", daemon.name);
        faults.extend(trend::growth(&rests));
        faults.extend(daemon.finish());
    }
    if az.overlaps() > 0 {
        faults.push(format!("{} runs of az overlapped", az.overlaps()));
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
    println!("\nPassed: no wrong reply, nothing grew, and no child was left.");
}

/// The source flaps and then fails, silent connections crowd the daemon, and its descriptors run out. Then it must serve again.
fn endure(daemon: &Daemon, cycle: usize) {
    let mut random = fastrand::Rng::with_seed(cycle as u64);
    neighbours::write_profiles(daemon.home, cycle);
    callers::during(daemon, random.u64(..), || {
        sleep(seconds(2));
        for _ in 0..4 {
            daemon
                .source
                .fail(fault(random.usize(SILENT_CYCLE + 1..99)));
            sleep(millis(random.u64(100..700)));
            daemon.source.heal();
            sleep(millis(random.u64(100..400)));
        }
        // In every other cycle the fault lasts longer than the tokens do.
        daemon.source.fail(fault(cycle));
        sleep(if cycle.is_multiple_of(2) {
            TOKEN_LIFE
        } else {
            TOKEN_LIFE / 2
        });
        daemon.source.heal();
        sleep(seconds(2));
        daemon.crowd();
        sleep(seconds(1));
        daemon.starve();
        sleep(seconds(1));
    });
    daemon.wait_for_recovery(cycle);
}

/// All processes, zombies included. The soak has process ids of its own, so an orphan cannot hide.
fn processes() -> BTreeSet<u32> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}
