//! No key of the broker's reaches a proxy or a state.

use kit::rig::*;
use kit::*;

const SCOPE: &str = "https://vault.azure.net/.default";

#[test]
fn no_sdk_sends_the_key_to_a_proxy_whatever_no_proxy_holds() {
    let cloud = Cloud::start();
    let (node, python) = ("conda/bin/node", "python/bin/python");
    let [node, python] = [node, python].map(tools::installed);
    let [of_node, of_python] = ["get_token.cjs", "get_token.py"].map(tools::program);
    for (name, list) in [
        ("NO_PROXY", "*"),
        ("no_proxy", "*"),
        ("NO_PROXY", "127.0.0.0/8 .local"),
    ] {
        let (mut machine, proxy) = (Machine::pipeline(&cloud), Proxy::start());
        machine.sandbox.set("AZBROKER_SOURCE", "emulator");
        machine
            .sandbox
            .attach(&proxy)
            .unset("NO_PROXY")
            .set(name, list);
        for client in [
            words([&node, &of_node, "managed-identity", SCOPE]),
            words([&python, &of_python, "managed-identity", "sync", SCOPE]),
        ] {
            let stdout = machine.exec(&[], client).success().stdout;
            assert_eq!(Claims::of(stdout.lines().last().unwrap())["aud"], VAULT);
            assert_eq!(proxy.targets(), [""; 0], "{name}={list}");
        }
        // The JavaScript SDK does call the proxy where it is given only a star.
        let bare = [
            "/usr/bin/env",
            "NO_PROXY=*",
            &node,
            &of_node,
            "managed-identity",
            SCOPE,
        ];
        let _client = Process::spawn(&mut machine.exec_command(&[], words(bare)));
        wait_until("a request at the proxy", || !proxy.targets().is_empty());
    }
}

#[test]
fn a_daemons_key_is_in_no_state_on_either_route() {
    let cloud = Cloud::start();
    for (via, succeeds) in [("--via=auto", true), ("--via=endpoint", false)] {
        let mut machine = Machine::runner(&cloud);
        let stack = Stack::with_an_entra_group(&machine, "");
        set_key(&mut machine.sandbox, KEY);
        fix_port(machine.sandbox.set("AZBROKER_CALLERS", "key"));
        let _daemon = ready(&machine.sandbox);
        machine.sandbox.eval_env(&[via]);

        let mut up = machine.command(stack.pulumi(["up", "-yf"]));
        let output = Process::spawn(&mut up).wait_within(CLIENT_PATIENCE);
        assert_eq!(output.code == Some(0), succeeds, "{}", output.stdout);
        let endpoint = stack.stored_inputs("azuread")["msiEndpoint"].clone();
        assert_eq!(endpoint, machine.sandbox.var("ARM_MSI_ENDPOINT"));
        let state = std::fs::read_to_string(stack.checkpoint()).unwrap();
        assert!(!state.contains(KEY), "{via}");
    }
}
