//! The emulator source with Azurite in OAuth mode: storage code runs with no Azure account.

use kit::rig::*;

#[test]
fn a_blob_is_written_and_read_back() {
    let cloud = Cloud::start();
    let machine = Machine::bare(&cloud, kit::Identity::app());
    let azurite = Azurite::start(&machine);

    let client = azurite.round_trip("greetings", "written through azbroker");
    let output = machine.exec(&["--source", "emulator"], client).success();

    assert_eq!(output.stdout, "written through azbroker\n");
    assert_eq!(cloud.entra.count() + machine.identity_host.count(), 0);
}
