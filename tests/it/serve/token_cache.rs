//! An `az` that is ended while it rewrites its token cache would sign the user out.

use std::time::{Duration, Instant};

use kit::*;

const ROUNDS: usize = 16;
/// The broker waits this long for the lock file to go. On a busy machine `az` can take longer.
const BOUND: Duration = millis(400);

#[test]
fn ending_az_does_not_tear_its_token_cache() {
    let (mut moments, mut whole) = (fastrand::Rng::with_seed(1), [0; 2]);
    for round in 0..ROUNDS {
        let (sandbox, az) = laptop();
        let name = ["msal_token_cache.json", "msal_token_cache.bin"][round % 2];
        let (cache, stage) = (az.config_folder.join(name), Stage::open());
        az.fail(Fault::Silent);
        let mut broker = Process::spawn(&mut match round / 2 % 4 {
            0 => sandbox.exec_command([], &stage),
            1 => sandbox.command(["token"]),
            _ => sandbox.command(["serve"]),
        });
        let run = az.wait_for_run();
        run.keep_rewriting(&cache);
        wait_until("the cache", || cache.exists());
        std::thread::sleep(millis(moments.u64(..60)));

        let ended = Instant::now();
        match round / 2 % 4 {
            #[cfg(unix)]
            2 => broker.signal(libc::SIGTERM),
            _ => broker.kill(),
        }
        run.wait_until_gone();
        let is_whole = std::fs::read(&cache).unwrap() == b"whole";
        assert!(
            is_whole || ended.elapsed() >= BOUND,
            "torn in round {round}"
        );
        whole[round % 2] += usize::from(is_whole);
    }
    // An az that is killed at once leaves a third of its caches whole.
    assert!(
        whole.iter().all(|count| *count >= ROUNDS / 2 - 2),
        "whole caches of each name: {whole:?}"
    );
}
