//! The kinds of machine that a user runs a tool on, each with its own source of tokens.

use std::process::Command;
use std::time::{Duration, Instant};

use super::{Cloud, RealAz, tools};
use crate::*;

/// The bound on one run of a real client. azurerm alone polls for 20 s after each change.
pub const CLIENT_PATIENCE: Duration = seconds(240);

/// A command line.
pub type Words = Vec<String>;

pub fn words<'a>(parts: impl IntoIterator<Item = &'a str>) -> Words {
    parts.into_iter().map(String::from).collect()
}

/// Wraps a client built on Go's azidentity, which has no setting for the metadata address.
/// The client does not start unless `IDENTITY_ENDPOINT` is set to take that address's place.
pub fn never_asking_imds(client: Words) -> Words {
    let script = r#": "${IDENTITY_ENDPOINT:?}" && exec "$@""#;
    [words(["/bin/sh", "-c", script, "sh"]), client].concat()
}

pub struct Machine {
    pub sandbox: Sandbox,
    /// Whom this machine's tokens are for.
    pub identity: Identity,
    /// The metadata service. It never answers unless the machine has a managed identity.
    pub identity_host: ManagedIdentity,
}

impl Machine {
    /// No credential and no `az`. Tokens will be for `identity` once a source is added.
    pub fn bare(cloud: &Cloud, identity: Identity) -> Self {
        let silent = ManagedIdentity::imds([]);
        silent.fail(Fault::Silent);
        Self::hosted(cloud, identity, silent)
    }

    /// A person who is signed in to the real `az`.
    pub fn laptop(cloud: &Cloud) -> Self {
        Self::with_az(cloud, Identity::person())
    }

    fn with_az(cloud: &Cloud, identity: Identity) -> Self {
        let mut machine = Self::bare(cloud, identity);
        machine.sandbox.unset("ARM_SUBSCRIPTION_ID");
        RealAz::install(&machine.sandbox, cloud).log_in(&machine.sandbox, &machine.identity);
        cloud.arm.take_requests();
        machine
    }

    /// A virtual machine with a user-assigned identity, and no `az`.
    pub fn runner(cloud: &Cloud) -> Self {
        let identity = Identity::assigned(1);
        Self::hosted(cloud, identity.clone(), ManagedIdentity::imds([identity]))
    }

    /// A job with a service principal's secret in its environment, and no `az`.
    pub fn pipeline(cloud: &Cloud) -> Self {
        let mut machine = Self::bare(cloud, Identity::app());
        machine.sandbox.use_secret(&machine.identity);
        machine
    }

    /// The same job, with the variables that the SDKs read in place of Terraform's.
    pub fn sdk_pipeline(cloud: &Cloud) -> Self {
        let mut machine = Self::bare(cloud, Identity::app());
        machine
            .sandbox
            .set("AZURE_TENANT_ID", TENANT)
            .set("AZURE_CLIENT_ID", &machine.identity.client_id)
            .set("AZURE_CLIENT_SECRET", CLIENT_SECRET);
        machine
    }

    /// A job that has signed the real `az` in as a service principal.
    pub fn az_pipeline(cloud: &Cloud) -> Self {
        Self::with_az(cloud, Identity::app())
    }

    pub fn container_app(cloud: &Cloud) -> Self {
        let host = ManagedIdentity::app_service([Identity::system()]);
        Self::hosted(cloud, Identity::system(), host)
    }

    pub fn hosted(cloud: &Cloud, identity: Identity, identity_host: ManagedIdentity) -> Self {
        let mut sandbox = Sandbox::new();
        let providers = tools::installed("conda/providers");
        // With these, Terraform needs no registry and no `init` to find the providers.
        let overrides = format!(
            "provider_installation {{\n  dev_overrides {{\n    \
             \"hashicorp/azurerm\" = {providers:?}\n    \
             \"hashicorp/azuread\" = {providers:?}\n  }}\n}}\n"
        );
        let overrides = sandbox.write("terraformrc", overrides);
        let path = [sandbox.var("PATH"), tools::installed("conda/bin")].join(":");
        sandbox
            .attach(cloud)
            .attach(&identity_host)
            .set("ARM_SUBSCRIPTION_ID", SUBSCRIPTION)
            .set("PATH", path)
            .set("NO_PROXY", "localhost,127.0.0.1")
            .set("NODE_PATH", tools::installed("node/node_modules"))
            .set("TF_CLI_CONFIG_FILE", overrides)
            .set("TF_CLI_ARGS", "-no-color")
            .set("TF_INPUT", "0")
            .set("AZURE_CORE_COLLECT_TELEMETRY", "no")
            .set("CHECKPOINT_DISABLE", "1");
        super::pulumi::set_up(&mut sandbox, &identity_host);
        Self {
            sandbox,
            identity,
            identity_host,
        }
    }

    /// Lets its brokers use the default port. The test needs [`super::own_network`] for that.
    pub fn on_the_standard_port(mut self) -> Self {
        self.sandbox.unset("AZBROKER_LISTEN");
        self
    }

    /// `azbroker exec FLAGS -- COMMAND`, not yet started.
    pub fn exec_command(&self, flags: &[&str], command: Words) -> Command {
        let mut exec = self.sandbox.command(["exec"]);
        exec.args(flags).arg("--").args(command);
        exec
    }

    #[track_caller]
    pub fn exec(&self, flags: &[&str], command: Words) -> Output {
        Process::spawn(&mut self.exec_command(flags, command)).wait_within(CLIENT_PATIENCE)
    }

    /// Runs of `az` take turns here. Otherwise one can read the token cache while another rewrites it, and fail.
    #[track_caller]
    pub fn run_without_broker(&self, command: Words) -> Output {
        let mut command = self.command(command);
        let az = self.sandbox.bin().join("az");
        if az.exists() {
            let script = format!("#!/bin/sh\nexec /usr/bin/flock -o \"$0\" {az:?} \"$@\"\n");
            let wrapper = self.sandbox.write_program("in-turn/az", &script);
            let folder = wrapper.parent().unwrap().display();
            command.env("PATH", format!("{folder}:{}", self.sandbox.var("PATH")));
        }
        Process::spawn(&mut command).wait_within(CLIENT_PATIENCE)
    }

    /// Runs the command with no broker and then under `exec FLAGS`. Both runs must succeed and pass `check`.
    ///
    /// `pins` are `NAME=value` pairs for the first run alone. They fix how the client signs in, where it would
    /// otherwise try an address that is no mock's.
    #[track_caller]
    pub fn alone_and_under_exec(
        &self,
        pins: &[&str],
        flags: &[&str],
        command: Words,
        check: impl Fn(Output),
    ) {
        let pinned = [
            words(["/usr/bin/env"]),
            words(pins.iter().copied()),
            command.clone(),
        ];
        println!("with no broker: {command:?}");
        check(self.run_without_broker(pinned.concat()).success());
        println!("under exec {flags:?}");
        check(self.exec(flags, never_asking_imds(command)).success());
    }

    /// A command with no broker around it, not yet started.
    pub fn command(&self, words: Words) -> Command {
        let mut command = self.sandbox.program(&words[0]);
        command.args(&words[1..]);
        command
    }
}

/// Polls until `holds` is true, for as long as a real client may take. The client must not end first.
#[track_caller]
pub fn wait_for_client(client: &mut Process, what: &str, holds: impl Fn(&Process) -> bool) {
    let start = Instant::now();
    while !holds(client) {
        let hopeful = client.is_running() && start.elapsed() < CLIENT_PATIENCE;
        assert!(hopeful, "gave up waiting for {what}:\n{}", client.stdout());
        std::thread::sleep(millis(25));
    }
}
