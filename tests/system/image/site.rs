//! A mock cloud, and what each container needs to be given to find it.

use std::collections::BTreeMap;
use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use super::podman::*;
use kit::rig::*;
use kit::*;

pub const BROKER_URL: &str = "http://127.0.0.1:16925";
pub const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/bin";
pub const SYSTEM_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";

#[derive(Default)]
pub struct Given {
    pub env: BTreeMap<String, String>,
    /// Files of this machine, by their path in the container. All are read-only.
    pub mounts: BTreeMap<String, String>,
}

impl Given {
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn mount(mut self, source: &str, target: &str) -> Self {
        self.mounts.insert(target.into(), source.into());
        self
    }

    pub fn volumes(&self) -> Words {
        let volume = |(target, source)| format!("{source}:{target}:ro");
        self.mounts.iter().map(volume).collect()
    }

    /// Creates a container with no privileges, a read-only root and no temporary folders.
    #[track_caller]
    pub fn create(&self, name: &str, flags_image_and_command: &[&str]) {
        let mut args = words(["create", "--name", name, "--cap-drop=all"]);
        args.extend(words(["--read-only", "--read-only-tmpfs=false"]));
        args.push("--security-opt=no-new-privileges".into());
        args.extend(
            self.env
                .iter()
                .map(|(name, value)| format!("--env={name}={value}")),
        );
        args.extend(
            self.volumes()
                .iter()
                .map(|volume| format!("--volume={volume}")),
        );
        args.extend(words(flags_image_and_command.iter().copied()));
        podman(args).success();
    }
}

pub struct Site {
    // This field is dropped first, so that the containers end before their mocks and files do.
    _containers: Cleanup,
    pub cloud: Cloud,
    pub machine: Machine,
    pub project: Project,
}

impl Site {
    pub fn start() -> Self {
        let cloud = Cloud::start();
        let project = Project::reading_a_group("");
        set_permissions(project.path(), Permissions::from_mode(0o777)).unwrap();
        Self {
            _containers: Cleanup,
            machine: Machine::bare(&cloud, Identity::app()),
            cloud,
            project,
        }
    }

    pub fn with_variables(&self, names: &[&str]) -> Given {
        let pass = |given: Given, name: &&str| given.set(name, &self.machine.sandbox.var(name));
        let authority = self.machine.sandbox.var("SSL_CERT_FILE");
        let given = names.iter().fold(Given::default(), pass);
        given.mount(&authority, SYSTEM_ROOTS)
    }

    /// The mocks' addresses, and no credential.
    pub fn for_broker(&self) -> Given {
        self.with_variables(&[
            "AZBROKER_ARM_URL",
            "AZBROKER_AUTHORITY",
            "AZBROKER_GRAPH_URL",
            "AZBROKER_IMDS_URL",
            "AZBROKER_PLATFORM",
        ])
    }

    /// The mocks' addresses, with Entra's by name, and a service principal.
    pub fn for_broker_with_secret(&self) -> Given {
        self.for_broker()
            .set("AZBROKER_AUTHORITY", &self.cloud.entra.url_named(MOCK_HOST))
            .set("ARM_TENANT_ID", TENANT)
            .set("ARM_CLIENT_ID", &self.machine.identity.client_id)
            .set("ARM_CLIENT_SECRET", CLIENT_SECRET)
    }

    /// The client programs and the mock ARM's address, with no sign-in settings.
    pub fn for_job(&self) -> Given {
        let conda = tools::installed("conda");
        let settings = self.machine.sandbox.var("TF_CLI_CONFIG_FILE");
        self.with_variables(&["ARM_METADATA_HOSTNAME", "CHECKPOINT_DISABLE", "TF_CLI_ARGS"])
            .set("PATH", &format!("{conda}/bin:{USUAL_PATH}"))
            .set("TF_CLI_CONFIG_FILE", "/terraformrc")
            .mount(&settings, "/terraformrc")
            .mount(&conda, &conda)
            .mount("/usr/bin", "/usr/bin")
            .mount("/usr/lib", "/usr/lib")
            .mount("/usr/lib64", "/usr/lib64")
    }

    /// Starts the image as `broker`, in the mocks' network.
    #[track_caller]
    pub fn start_broker(&self, given: &Given) {
        let entra = format!("--add-host={MOCK_HOST}:127.0.0.1");
        given.create("broker", &["--network=host", &entra, BROKER_IMAGE]);
        podman(["start", "broker"]).success();
    }

    /// Creates `job`, which runs `script` in the project as a user that is not the broker's.
    #[track_caller]
    pub fn create_job(&self, given: &Given, flags: &[&str], script: &str) {
        let project = format!("--volume={}:/project", self.project.path().display());
        let own = [
            "--user=1000:1000",
            "--tmpfs=/tmp",
            "--workdir=/project",
            &project,
        ];
        let command = [JOB_IMAGE, "sh", "-ec", script];
        given.create("job", &[&own, flags, &command].concat());
    }

    /// Checks that Terraform has read the project's resource group as `identity`.
    #[track_caller]
    pub fn assert_planned(&self, stdout: &str, identity: &Identity) {
        let group = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{EXISTING_GROUP}");
        assert_mentions(stdout, &["Changes to Outputs", &group]);
        self.cloud.assert_arm_called_only_by(identity);
    }
}

#[track_caller]
pub fn assert_healthy(container: &str) {
    let check = podman(["healthcheck", "run", container]);
    assert_eq!(check.code, Some(0), "{check:?}\n{}", log(container));
}

#[track_caller]
pub fn run_job() -> Output {
    podman(["start", "--attach", "job"])
}
