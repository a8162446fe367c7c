//! The inputs that Pulumi's Python SDKs give a provider that has no arguments.

use crate::clients::sources;
use kit::rig::*;
use kit::*;

#[test]
fn bare_providers_record_the_same_inputs_under_every_source() {
    let cloud = Cloud::start();
    let python = tools::installed("python/bin/python");
    let script = tools::program("provider_inputs.py");
    let mut recorded = Vec::new();
    for source in sources::ALL {
        source(&cloud, &mut |mut machine| {
            // The only test on the default port, which is what makes the URL the same everywhere.
            machine.sandbox.unset("AZBROKER_LISTEN");
            machine
                .sandbox
                .write("Pulumi.yaml", "name: app\nruntime: python\n");
            machine
                .sandbox
                .write("requirements.txt", "pulumi-azuread\n");
            recorded.push(machine.exec(&[], words([&*python, &script])).json());
        });
    }

    let endpoint = format!("http://127.0.0.1:16925{TOKEN_PATH}");
    let azuread = json!({"environment": "public", "msiEndpoint": endpoint, "useMsi": "false"});
    for inputs in &recorded {
        assert_eq!(inputs["azuread"], azuread);
        assert_eq!(inputs["azure-native"], json!({"environment": "public"}));
        assert_eq!(inputs["azure"]["subscriptionId"]["value"], SUBSCRIPTION);
        // Each run has a key of its own, so equal inputs hold none.
        assert_eq!(*inputs, recorded[0]);
        assert_no_secrets(&inputs.to_string());
    }
}
