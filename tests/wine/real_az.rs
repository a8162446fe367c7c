//! The real Azure CLI on Windows' Python, laid out as its installer does. `WINDOWS_AZ` names its folder.
#![allow(
    clippy::disallowed_methods,
    reason = "tests have no event loop to block"
)]

use std::path::Path;

use kit::*;

struct Machine {
    sandbox: Sandbox,
    _entra: Entra,
    arm: Arm,
}

impl Machine {
    fn new() -> Self {
        let (mut sandbox, entra) = (Sandbox::new(), Entra::start());
        let arm = Arm::start_with(Listen::tls(), |_| Reply::json(200, &json!({"value": []})));
        let installed = std::env::var("WINDOWS_AZ").expect("tests/wine/run sets WINDOWS_AZ");
        let path = ["wbin", "Library/bin"].map(|folder| Path::new(&installed).join(folder));
        let authorities = sandbox.attach(&entra).attach(&arm).var("SSL_CERT_FILE");
        sandbox
            .set("PATH", std::env::join_paths(path).unwrap())
            .set("REQUESTS_CA_BUNDLE", authorities)
            .set("AZBROKER_REQUEST_TIMEOUT", "3m")
            // Wine has no sign-in broker.
            .set("AZURE_CORE_ENABLE_BROKER_ON_WINDOWS", "false");
        point_real_az(
            &sandbox,
            "2.91.0",
            &entra.url(),
            &arm.url(),
            &sandbox.graph_resource(),
        );
        Self {
            sandbox,
            _entra: entra,
            arm,
        }
    }

    #[track_caller]
    fn run(&self, words: &[&str]) -> Output {
        Process::spawn(&mut self.sandbox.command(words)).wait_within(PATIENCE * 5)
    }

    /// Has `az rest` send `body` to ARM, and checks whose token went with it.
    #[track_caller]
    fn assert_az_posts(&self, az: &[&str], body: &str, identity: &Identity) {
        let (resource, url) = (self.arm.url(), self.arm.url() + "/things");
        let call = [
            "rest",
            "--method=post",
            "--url",
            &url,
            "--resource",
            &resource,
            "--body",
            body,
        ];
        self.run(&[az, &call].concat()).success();
        let request = self.arm.take_requests().pop().unwrap();
        request.claims().unwrap().assert_is(identity);
        assert_eq!(request.body, body.as_bytes());
    }
}

#[test]
fn it_signs_a_person_in_and_is_the_source() {
    let machine = Machine::new();
    machine.run(&["login", "--", "--use-device-code"]).success();
    assert!(
        machine
            .sandbox
            .path("home/.azure/msal_token_cache.bin")
            .exists()
    );

    let claims = machine.run(&["token", "--resource", VAULT]).claims();
    assert_eq!(claims.assert_is(&Identity::person())["aud"], VAULT);

    // No line end could pass through cmd.
    machine.assert_az_posts(
        &["exec", "--", "az"],
        "two\n\"lines\" & 100%",
        &Identity::person(),
    );
}

#[test]
fn behind_the_stand_in_it_acts_as_the_broker() {
    let mut machine = Machine::new();
    machine
        .sandbox
        .use_secret(&Identity::app())
        .set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION);
    machine.assert_az_posts(&["exec", "--", "az"], "two words", &Identity::app());
}
