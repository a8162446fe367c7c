//! A developer's machine with container engines, and a way from another network to its mocks.

use std::fs::File;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::Once;

pub use kit::rig::engines::{BASE_IMAGE, machines_folders, mounting, scratch, static_binary};
use kit::rig::*;
use kit::*;

pub const ENGINES: [&str; 2] = ["docker", "podman"];
pub const AZ_TOKEN: &str =
    "az account get-access-token --resource https://vault.azure.net --query accessToken -o tsv";
pub const CURL_TOKEN: &str =
    r#"curl -sS -H Metadata:true "$ARM_MSI_ENDPOINT?resource=https://vault.azure.net""#;
/// A container that sleeps so ends at once when it is stopped.
pub const SLEEP: &str = "trap exit TERM; sleep 600 & wait";

pub struct Desk(pub Sandbox);

/// The person is signed in to az, the profile `admin` is another person, and `deploy` an application.
pub fn desk() -> (Desk, impl Sized) {
    let (sandbox, az, entra) = with_profiles();
    (Desk::new(sandbox), (az, entra))
}

pub fn unique(name: &str) -> String {
    format!("{name}-{}", unique_id().to_lowercase())
}

#[track_caller]
pub fn complete(command: &mut Command) -> Output {
    Process::spawn(command).wait_within(CLIENT_PATIENCE)
}

#[track_caller]
pub fn token_in(reply: &str) -> Claims {
    let reply: Value = serde_json::from_str(reply).expect(reply);
    Claims::of(reply["access_token"].as_str().expect("a token"))
}

impl Desk {
    pub fn new(mut sandbox: Sandbox) -> Self {
        static PODMANS_IMAGE: Once = Once::new();
        engines::install(&mut sandbox);
        let (desk, archive) = (Self(sandbox), scratch("base.tar").display().to_string());
        PODMANS_IMAGE.call_once(|| drop(desk.ok(["podman", "import", &archive, BASE_IMAGE])));
        desk
    }

    pub fn command(&self, words: impl IntoIterator<Item: AsRef<str>>) -> Command {
        let mut words = words.into_iter().map(|word| word.as_ref().to_owned());
        let mut command = self.0.program(words.next().unwrap());
        command.args(words);
        command
    }

    #[track_caller]
    pub fn run(&self, words: impl IntoIterator<Item: AsRef<str>>) -> Output {
        complete(&mut self.command(words))
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, words: impl IntoIterator<Item: AsRef<str>>) -> String {
        self.run(words).success().stdout.trim().into()
    }

    /// `azbroker exec FLAGS -- COMMAND`, not yet started.
    pub fn exec(&self, flags: &[&str], command: impl IntoIterator<Item: AsRef<str>>) -> Command {
        let mut exec = self.command([&["azbroker", "exec"], flags, &["--"]].concat());
        exec.args(command.into_iter().map(|word| word.as_ref().to_owned()));
        exec
    }

    /// Starts a container that only sleeps, with no run, and returns its name.
    #[track_caller]
    pub fn sleeper(&self, engine: &str, options: &[&str]) -> String {
        let name = unique("sleeper");
        self.ok(container(
            engine,
            &[&["-d", "--name", &name], options].concat(),
            SLEEP,
        ));
        name
    }

    /// Runs a script in a running container.
    #[track_caller]
    pub fn inside(&self, engine: &str, name: &str, script: &str) -> Output {
        self.run([engine, "exec", name, "sh", "-c", script])
    }

    #[track_caller]
    pub fn attach(&self, args: &[&str]) -> Process {
        let mut attach =
            Process::spawn(&mut self.command([&["azbroker", "attach"], args].concat()));
        wait_for_client(&mut attach, "attach", |it| {
            it.stderr().contains("until Ctrl-C")
        });
        attach
    }

    /// Waits until no relay runs in the container, and then checks that it gets no token.
    #[track_caller]
    pub fn assert_is_left_alone(&self, engine: &str, name: &str) {
        wait_until("the relay to end", || {
            let processes = self.inside(engine, name, "cat /proc/[0-9]*/cmdline").stdout;
            !processes.contains("__lend")
        });
        self.inside(engine, name, "curl -sS http://127.0.0.1:16925")
            .exits(7);
    }

    /// Starts a container whose loopback leads to the cloud's mocks. Returns its name.
    pub fn gateway(&self, engine: &str, cloud: &Cloud) -> String {
        let name = self.sleeper(engine, &[]);
        lead_to(
            cloud,
            &self.ok([engine, "inspect", "--format={{.State.Pid}}", &name]),
        );
        name
    }

    /// `NAME=value` for what Terraform needs in order to find its providers and the mocks.
    pub fn terraforms_variables(&self) -> Words {
        let names = [
            "ARM_METADATA_HOSTNAME",
            "CHECKPOINT_DISABLE",
            "SSL_CERT_FILE",
            "TF_CLI_ARGS",
            "TF_CLI_CONFIG_FILE",
        ];
        names
            .map(|name| format!("{name}={}", self.0.var(name)))
            .into()
    }
}

/// `ENGINE run` for a shell script. The container has no network unless the options give it one.
pub fn container(engine: &str, options: &[&str], script: &str) -> Words {
    let has_network = options.iter().any(|option| option.starts_with("--net"));
    let network = (!has_network).then_some("--network=none");
    let start = words(
        [engine, "run"]
            .into_iter()
            .chain(network)
            .chain(options.iter().copied()),
    );
    let end = words([BASE_IMAGE, "sh", "-ec", script]);
    [start, mounting(machines_folders()), end].concat()
}

/// Makes the mocks' ports answer in the network of that process too.
pub fn lead_to(cloud: &Cloud, pid: &str) {
    let network = File::open(format!("/proc/{pid}/ns/net")).unwrap();
    let ports = [cloud.arm.port(), cloud.graph.port(), cloud.entra.port()];
    let listening = std::thread::spawn(move || {
        // SAFETY: the call takes no pointers, and moves only this thread, which then ends.
        let status = unsafe { libc::setns(network.as_raw_fd(), libc::CLONE_NEWNET) };
        assert_eq!(status, 0);
        ports.map(|port| (port, TcpListener::bind(("127.0.0.1", port)).unwrap()))
    });
    for (port, listener) in listening.join().unwrap() {
        std::thread::spawn(move || {
            for far in listener.incoming().flatten() {
                let near = TcpStream::connect(("127.0.0.1", port)).unwrap();
                copy(far.try_clone().unwrap(), near.try_clone().unwrap());
                copy(near, far);
            }
        });
    }
}

fn copy(mut from: TcpStream, mut to: TcpStream) {
    std::thread::spawn(move || {
        drop(std::io::copy(&mut from, &mut to));
        drop(to.shutdown(Shutdown::Write));
    });
}
