//! The emulator source with Azurite in OAuth mode: storage code runs with no Azure account.

use std::time::Instant;

use kit::rig::*;
use kit::*;

#[test]
fn a_blob_is_written_and_read_back() {
    let cloud = Cloud::start();
    let mut machine = Machine::bare(&cloud, Identity::app());
    let sandbox = &mut machine.sandbox;
    let tls = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let certificate = sandbox.write("azurite.pem", tls.cert.pem());
    sandbox.write("azurite.key", tls.signing_key.serialize_pem());
    sandbox.set("NODE_EXTRA_CA_CERTS", certificate);
    let node = tools::installed("conda/bin/node");
    let mut command = sandbox.program(&node);
    command
        .arg(tools::installed("node/node_modules/.bin/azurite-blob"))
        .args(["--oauth", "basic", "--blobPort", "0"])
        .args(["--cert", "azurite.pem", "--key", "azurite.key"])
        .args(["--inMemoryPersistence", "--disableTelemetry"])
        .arg("--skipApiVersionCheck");
    let mut azurite = Process::spawn(&mut command);
    let account = format!("{}/devstoreaccount1", address_of(&mut azurite));

    let script = tools::program("blob_round_trip.cjs");
    let client = words([&node, &script, &account, "written through azbroker"]);
    let output = machine.exec(&["--source", "emulator"], client).success();

    assert_eq!(output.stdout, "written through azbroker\n");
    assert_eq!(cloud.entra.count() + machine.identity_host.count(), 0);
}

/// On a busy machine Azurite can take longer to start than `wait_for` allows.
fn address_of(azurite: &mut Process) -> String {
    let start = Instant::now();
    loop {
        let stdout = azurite.stdout();
        let announced = stdout.split_once("listens on ");
        if let Some((address, _)) = announced.and_then(|(_, rest)| rest.split_once('\n')) {
            return address.into();
        }
        let hopeful = azurite.is_running() && start.elapsed() < CLIENT_PATIENCE;
        assert!(hopeful, "Azurite does not listen: {stdout}");
        std::thread::sleep(millis(100));
    }
}
