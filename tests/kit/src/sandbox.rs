//! A scratch home and a cleared environment, in which every upstream is on loopback.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::puppet_program::as_installed;
use super::{
    CLIENT_SECRET, ClosedPort, Endpoint, FakeAz, FakeAzd, Identity, Output, Process, Puppet, Stage,
    ca_pem, wait_for,
};

/// The binary under test.
pub fn azbroker() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let name = format!("azbroker{}", std::env::consts::EXE_SUFFIX);
        let beside_the_test = || super::build_folder().join(name).display().to_string();
        std::env::var("CARGO_BIN_EXE_azbroker").unwrap_or_else(|_| beside_the_test())
    });
    &PATH
}

/// A mock that a sandbox can be pointed at.
pub trait Attach {
    fn attach_to(&self, sandbox: &mut Sandbox);
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    env: BTreeMap<String, OsString>,
    closed: ClosedPort,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// `PATH` holds only [`Self::bin`], and the broker takes a free port.
    pub fn new() -> Self {
        let mut sandbox = Self {
            folder: tempfile::tempdir().unwrap(),
            env: BTreeMap::new(),
            closed: ClosedPort::reserve(),
        };
        for (folder, names) in [
            ("home", &["HOME", "USERPROFILE"][..]),
            ("home/.config", &["XDG_CONFIG_HOME", "APPDATA"]),
            ("tmp", &["TMPDIR", "TMP", "TEMP"]),
            ("bin", &["PATH"]),
        ] {
            let path = sandbox.path(folder);
            std::fs::create_dir(&path).unwrap();
            for name in names {
                sandbox.set(name, &path);
            }
        }
        // Windows needs the first three to start a process, and a coverage run needs the last.
        for name in ["SystemRoot", "ComSpec", "PATHEXT", "LLVM_PROFILE_FILE"] {
            std::env::var_os(name).map(|value| sandbox.set(name, value));
        }
        let (http, https) = (sandbox.closed.url("http"), sandbox.closed.url("https"));
        sandbox
            .set("AZBROKER_LISTEN", "127.0.0.1:0")
            .set("AZBROKER_PLATFORM", "other")
            .set("AZBROKER_IMDS_URL", http)
            .set("AZBROKER_AUTHORITY", &https)
            .set(
                "AZBROKER_GRAPH_URL",
                https.replace("127.0.0.1", "localhost"),
            )
            .set("AZBROKER_ARM_URL", https);
        sandbox
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.env.remove(name);
        self
    }

    pub fn var(&self, name: &str) -> String {
        self.env[name].to_string_lossy().into()
    }

    pub fn attach(&mut self, mock: &impl Attach) -> &mut Self {
        mock.attach_to(self);
        self
    }

    /// Points `SSL_CERT_FILE` at the mocks' authority. Attaching a TLS mock does this.
    pub fn trust_mocks(&mut self) -> &mut Self {
        let path = self.write("ca.pem", ca_pem());
        self.set("SSL_CERT_FILE", path)
    }

    /// Sets `ARM_TENANT_ID` and `ARM_CLIENT_ID`.
    pub fn name_client(&mut self, identity: &Identity) -> &mut Self {
        self.set("ARM_TENANT_ID", &identity.tenant_id)
            .set("ARM_CLIENT_ID", &identity.client_id)
    }

    /// Sets `ARM_TENANT_ID`, `ARM_CLIENT_ID` and `ARM_CLIENT_SECRET`.
    pub fn use_secret(&mut self, identity: &Identity) -> &mut Self {
        self.name_client(identity)
            .set("ARM_CLIENT_SECRET", CLIENT_SECRET)
    }

    /// Changes the variables as `eval "$(azbroker env FLAGS)"` does in a shell.
    #[track_caller]
    pub fn eval_env(&mut self, flags: &[&str]) -> &mut Self {
        let args = [&["env", "--format", "json"], flags].concat();
        let changes = self.run(args).json();
        for name in changes["unset"].as_array().unwrap() {
            self.unset(name.as_str().unwrap());
        }
        for (name, value) in changes["set"].as_object().unwrap() {
            self.set(name, value.as_str().unwrap());
        }
        self
    }

    /// Starts a puppet outside any run. It ends when the result is dropped.
    pub fn puppet(&self) -> (Puppet, Process) {
        let stage = Stage::open();
        let [program, args @ ..] = stage.command();
        let process = Process::spawn(self.program(program).args(args));
        (stage.wait(), process)
    }

    /// Installs a fake `az` that nobody has signed in to.
    pub fn az(&mut self) -> FakeAz {
        FakeAz::install(self)
    }

    /// Installs a fake `az`, signed in as `Identity::person`.
    pub fn signed_in_az(&mut self) -> FakeAz {
        let az = self.az();
        az.log_in(Identity::person());
        az
    }

    /// Installs a fake `azd` that nobody has signed in to.
    pub fn azd(&mut self) -> FakeAzd {
        FakeAzd::install(self)
    }

    /// The resource that the broker takes for ARM, and fetches at its start.
    pub fn arm_resource(&self) -> String {
        self.var("AZBROKER_ARM_URL")
    }

    pub fn graph_resource(&self) -> String {
        self.var("AZBROKER_GRAPH_URL")
    }

    /// The sandbox's own folder, which is also where commands start.
    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        let mut path = self.root().to_owned();
        path.extend(relative.split('/'));
        path
    }

    pub fn home(&self) -> PathBuf {
        self.path("home")
    }

    pub fn bin(&self) -> PathBuf {
        self.path("bin")
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes a script. Another process does it, since a child that we fork meanwhile would keep the file busy.
    #[cfg(unix)]
    pub fn write_program(&self, relative: &str, script: &str) -> PathBuf {
        let (text, path) = (
            self.write(&format!("{relative}.text"), script),
            self.path(relative),
        );
        let mut install = Command::new("/usr/bin/install");
        assert!(install.arg(text).arg(&path).status().unwrap().success());
        path
    }

    /// Any program, in the sandbox's environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(as_installed(program.as_ref().as_ref()));
        command.env_clear().envs(&self.env).current_dir(self.root());
        command
    }

    /// `azbroker ARGS`, not yet started.
    pub fn command(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = self.program(azbroker());
        command.args(args);
        command
    }

    /// Runs `azbroker ARGS` to its end.
    #[track_caller]
    pub fn run(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Output {
        Process::spawn(&mut self.command(args)).wait()
    }

    /// Starts `azbroker serve` and waits until it listens.
    #[track_caller]
    pub fn serve(&self) -> Serve {
        Serve::start(&mut self.command(["serve"]))
    }

    /// `azbroker exec FLAGS -- PUPPET`, not yet started.
    pub fn exec_command<const N: usize>(&self, flags: [&str; N], stage: &Stage) -> Command {
        let mut command = self.command(["exec"]);
        command.args(flags).arg("--").args(stage.command());
        command
    }

    /// Starts `azbroker exec FLAGS` around a puppet, and waits until that runs.
    #[track_caller]
    pub fn exec<const N: usize>(&self, flags: [&str; N]) -> Exec {
        let stage = Stage::open();
        let process = Process::spawn(&mut self.exec_command(flags, &stage));
        Exec::meet(process, stage)
    }
}

pub struct Serve {
    pub endpoint: Endpoint,
    pub process: Process,
}

super::built_on!(Serve, endpoint: Endpoint);

impl Serve {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let process = Process::spawn(command);
        let line = process.wait_for_line("listening on http://");
        let url = &line[line.find("http://").unwrap()..];
        let url = url.split([' ', '"', ',']).next().unwrap().into();
        Self {
            endpoint: Endpoint { url },
            process,
        }
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }
}

pub struct Exec {
    pub endpoint: Endpoint,
    pub cmd: Puppet,
    pub process: Process,
    pub stage: Stage,
}

super::built_on!(Exec, endpoint: Endpoint);

impl Exec {
    /// Waits for the CMD of an `exec` that has been started.
    #[track_caller]
    pub fn meet(mut process: Process, stage: Stage) -> Self {
        let cmd = wait_for("CMD to start", || {
            assert!(process.is_running(), "exec ended before CMD started");
            stage.arrival()
        });
        let url = cmd.var("AZBROKER_URL").expect("AZBROKER_URL").into();
        Self {
            endpoint: Endpoint { url },
            cmd,
            process,
            stage,
        }
    }

    /// Starts `azbroker exec FLAGS` in CMD's environment, with `variables` added.
    #[track_caller]
    pub fn nest<const N: usize>(
        &self,
        sandbox: &Sandbox,
        flags: [&str; N],
        variables: &[(&str, &str)],
    ) -> Self {
        let stage = Stage::open();
        let mut command = sandbox.exec_command(flags, &stage);
        command
            .env_clear()
            .envs(&self.cmd.env)
            .envs(variables.iter().copied());
        Self::meet(Process::spawn(&mut command), stage)
    }

    /// The process id of the run's broker, which is no child of ours.
    #[cfg(target_os = "linux")]
    #[track_caller]
    pub fn broker_pid(&self) -> i32 {
        let mark = format!("--helper-of\0{}\0", self.process.pid());
        let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
        let is_ours = |process: &std::fs::DirEntry| {
            std::fs::read_to_string(process.path().join("cmdline"))
                .is_ok_and(|words| words.contains(&mark))
        };
        processes
            .find(is_ours)
            .expect("a live broker")
            .file_name()
            .to_str()
            .unwrap()
            .parse()
            .unwrap()
    }

    /// Has CMD exit with `code`, and waits for `exec`.
    #[track_caller]
    pub fn finish(self, code: i32) -> Output {
        self.cmd.exit(code);
        self.process.wait()
    }
}
