//! The mocks as a program, for scripts: `cargo run --example mocks -- FOLDER [IMDS ENTRA ARM]`.
//!
//! The three ports are free ones unless given. It writes `FOLDER/ca.pem` and then `FOLDER/env`,
//! whose `NAME=value` lines point a broker at the mocks, and serves until it is ended.
//!
//! `$MOCK_CONTROL_URL/{imds,entra,arm}/ORDER` steers a mock. The orders are `heal`,
//! `lifetime/SECONDS`, `count` (requests so far), `peak` (most at once) and `fail/FAULT`, where FAULT is
//! `silent`, `refused`, `malformed`, `oversized`, `slow/MILLISECONDS` or a status. `?resource=R`
//! limits a fault to one resource.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "tests have no event loop to block, and set up their own files and variables"
)]

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use kit::*;

struct Mocks {
    imds: ManagedIdentity,
    entra: Entra,
    arm: Arm,
    counts: [AtomicUsize; 3],
}

impl Mocks {
    fn servers(&self) -> [&Server; 3] {
        [&self.imds, &self.entra, &self.arm]
    }

    /// Counts and drops the recorded requests, which would fill memory in a long run.
    fn tally(&self) {
        for (server, count) in self.servers().iter().zip(&self.counts) {
            count.fetch_add(server.take_requests().len(), SeqCst);
        }
    }

    fn steer(&self, request: &Request) -> Option<String> {
        let words: Vec<_> = request.path.split('/').skip(1).collect();
        let (name, order) = words.split_first()?;
        let index = ["imds", "entra", "arm"].iter().position(|it| it == name)?;
        let server = self.servers()[index];
        self.tally();
        match (order, request.resource()) {
            (["count"], _) => return Some(self.counts[index].load(SeqCst).to_string()),
            (["peak"], _) => return Some(server.peak_concurrency().to_string()),
            (["heal"], _) => server.heal(),
            (["lifetime", count], _) => server.set_lifetime(seconds(count.parse().ok()?)),
            (["fail", words @ ..], None) => server.fail(fault(words)?),
            (["fail", words @ ..], Some(resource)) => server.fail_for(resource, fault(words)?),
            _ => return None,
        }
        Some("done".into())
    }
}

fn fault(words: &[&str]) -> Option<Fault> {
    Some(match words {
        ["silent"] => Fault::Silent,
        ["refused"] => Fault::Refused,
        ["malformed"] => Fault::Malformed,
        ["oversized"] => Fault::Oversized,
        ["slow", count] => Fault::Slow(millis(count.parse().ok()?)),
        [status] => Fault::status(status.parse().ok()?),
        _ => return None,
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let folder = args.next().ok_or("usage: mocks FOLDER [IMDS ENTRA ARM]")?;
    let folder: PathBuf = std::path::absolute(folder)?;
    let mut next_port = || args.next().map_or(Ok(0), |port| port.parse());
    let tls = |port| Listen {
        port,
        ..Listen::tls()
    };
    let mocks = Arc::new(Mocks {
        imds: ManagedIdentity::imds_on(next_port()?, [Identity::system(), Identity::assigned(1)]),
        entra: Entra::start_on(tls(next_port()?)),
        arm: Arm::start_with(tls(next_port()?), |_| Arm::error(404, "NotFound")),
        counts: Default::default(),
    });
    let steered = mocks.clone();
    let control = Server::http(move |request| match steered.steer(request) {
        Some(answer) => Reply::new(200, answer + "\n"),
        None => Reply::new(400, "unknown order\n"),
    });

    std::fs::create_dir_all(&folder)?;
    let ca_file = folder.join("ca.pem");
    std::fs::write(&ca_file, ca_pem())?;
    let variables = [
        ("AZBROKER_IMDS_URL", mocks.imds.url()),
        ("AZBROKER_AUTHORITY", mocks.entra.url()),
        ("AZBROKER_ARM_URL", mocks.arm.url()),
        ("SSL_CERT_FILE", ca_file.display().to_string()),
        ("MOCK_CONTROL_URL", control.url()),
        ("MOCK_TENANT_ID", TENANT.into()),
        ("MOCK_SUBSCRIPTION_ID", SUBSCRIPTION.into()),
        ("MOCK_CLIENT_ID", Identity::app().client_id),
        ("MOCK_CLIENT_SECRET", CLIENT_SECRET.into()),
    ];
    let lines = variables.map(|(name, value)| format!("{name}={value}\n"));
    // A script that waits for the file must never see half of it.
    std::fs::write(folder.join("env.partial"), lines.concat())?;
    std::fs::rename(folder.join("env.partial"), folder.join("env"))?;
    print!("{}", lines.concat());
    loop {
        std::thread::sleep(seconds(1));
        mocks.tally();
        control.take_requests();
    }
}
