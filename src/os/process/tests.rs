use std::io::BufRead;

use std::time::Duration;

use rustix::process::{Pid, Resource, Signal, getrlimit, getsid, kill_process};
use tokio::time::timeout;

use super::*;

const PATIENCE: Duration = Duration::from_secs(30);

#[test]
fn a_detached_program_is_not_our_child_nor_in_our_session() {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "echo $$; exec sleep 60"]);
    let mut line = String::new();
    let mut output = io::BufReader::new(spawn_detached(command).unwrap());
    output.read_line(&mut line).unwrap();
    let pid = Pid::from_raw(line.trim().parse().unwrap());

    let session = getsid(pid).unwrap();
    let waited = rustix::process::waitpid(pid, rustix::process::WaitOptions::NOHANG);
    kill_process(pid.unwrap(), Signal::KILL).unwrap();
    assert_ne!(Some(session), pid, "a session leader can gain a terminal");
    assert_eq!(waited.unwrap_err(), rustix::io::Errno::CHILD);
    // SAFETY: the call takes no pointer. Ours may be 0 in a container, which `Pid` cannot hold.
    assert_ne!(session.as_raw_pid(), unsafe { libc::getsid(0) });
}

#[test]
fn a_detached_program_that_is_missing_is_reported() {
    let error = spawn_detached(Command::new("/no/such/program")).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::NotFound);
}

async fn fires_at_the_exit_and_not_before(watch: fn(u32) -> ExitWatch) {
    let mut child = Command::new("sleep").arg("60").spawn().unwrap();
    let mut exited = std::pin::pin!(watch(child.id()).exited());
    let early = timeout(Duration::from_millis(100), &mut exited).await;
    child.kill().unwrap();
    assert!(early.is_err());
    timeout(PATIENCE, exited).await.expect("a new zombie");
    let late = watch(child.id()).exited();
    timeout(PATIENCE, late).await.expect("an old zombie");
    child.wait().unwrap();
    let late = watch(child.id()).exited();
    timeout(PATIENCE, late).await.expect("a collected process");
}

#[tokio::test]
async fn an_exit_is_noticed() {
    fires_at_the_exit_and_not_before(|pid| ExitWatch::new(pid).unwrap()).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_exit_is_noticed_without_pidfd() {
    fires_at_the_exit_and_not_before(|pid| ExitWatch::new(pid).unwrap().by_polling()).await;
}

#[test]
fn a_child_shows_its_ancestors_and_only_the_variables_asked_for() {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "echo; read line"]).env_clear();
    command.envs([("NAME_LONGER", "no"), ("NAME", "a=b"), ("BLANK", "")]);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();

    let pids: Vec<u32> = table::ancestry(child.id()).map(|found| found.pid).collect();
    assert_eq!(pids[..2], [child.id(), std::process::id()]);
    assert!(table::all_pids().contains(&child.id()));
    let values = table::variables(child.id(), ["NAME", "BLANK", "NAM"]);
    assert_eq!(values, Some([Some("a=b".into()), None, None]));
    let younger = Vec::from_iter(table::started_since(
        table::ProcessId::of(child.id()).unwrap(),
    ));
    assert!(younger.contains(&child.id()) && !younger.contains(&1));
    child.wait().unwrap();
    assert_eq!(table::ProcessId::of(child.id()), None);
}

#[test]
fn the_descriptor_limit_is_never_lowered() {
    let before = getrlimit(Resource::Nofile);
    let limit = raise_descriptor_limit();
    assert_eq!(Some(limit), getrlimit(Resource::Nofile).current);
    assert!(Some(limit) >= before.current);
    assert!(limit >= before.maximum.unwrap_or(u64::MAX).min(4096));
}
