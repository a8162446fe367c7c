//! The real Azurite, which accepts only OAuth tokens here.

use super::{Machine, Words, tools, wait_for_client, words};
use crate::*;

pub struct Azurite {
    /// `127.0.0.1:PORT`
    pub address: String,
    _process: Process,
}

impl Azurite {
    pub const ACCOUNT: &str = "devstoreaccount1";

    /// Starts it, and adds its certificate to those that the machine trusts.
    pub fn start(machine: &Machine) -> Self {
        let sandbox = &machine.sandbox;
        let tls = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        sandbox.write("azurite.pem", tls.cert.pem());
        sandbox.write("azurite.key", tls.signing_key.serialize_pem());
        std::fs::write(sandbox.var("SSL_CERT_FILE"), ca_pem() + &tls.cert.pem()).unwrap();
        let mut command = sandbox.program(tools::installed("conda/bin/node"));
        command
            .arg(tools::installed("node/node_modules/.bin/azurite-blob"))
            .args(["--oauth", "basic", "--blobPort", "0"])
            .args(["--cert", "azurite.pem", "--key", "azurite.key"])
            .args(["--inMemoryPersistence", "--disableTelemetry"])
            .arg("--skipApiVersionCheck");
        let mut process = Process::spawn(&mut command);
        let address = |process: &Process| {
            let stdout = process.stdout();
            let (_, rest) = stdout.split_once("listens on https://")?;
            Some(rest.split_once('\n')?.0.to_owned())
        };
        wait_for_client(&mut process, "Azurite's port", |it| address(it).is_some());
        Self {
            address: address(&process).unwrap(),
            _process: process,
        }
    }

    /// A JavaScript client that creates the container, writes `text` to a blob in it, and prints it.
    pub fn round_trip(&self, container: &str, text: &str) -> Words {
        let node = tools::installed("conda/bin/node");
        let script = tools::program("blob_round_trip.cjs");
        let account = format!("https://{}/{}", self.address, Self::ACCOUNT);
        words([&node, &script, &account, container, text])
    }
}
