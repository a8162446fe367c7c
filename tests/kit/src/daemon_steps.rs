//! Steps for tests of a running daemon.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use aws_lc_rs::hmac;
use socket2::{Domain, Socket, Type};

use crate::*;

pub const KEY: &str = "PLANTED-key-0123456789abcdef0123456789abcdef";
pub const NEXT_KEY: &str = "PLANTED-key-fedcba9876543210fedcba9876543210";

/// Text that would forge a line, a field or a label, or drive a terminal, if it were not escaped.
pub const AWKWARD_TEXTS: [&str; 5] = [
    "x\nforged 1",
    "x\r\n{\"outcome\":\"forged\"}",
    "x\",\"outcome\":\"forged",
    "x\"} 1\nforged{a=\"",
    "x\u{1b}[2J\u{202e}\\",
];

/// Saves a key file that only its owner can write, and names it in `key_file`.
pub fn set_key(sandbox: &mut Sandbox, content: impl AsRef<[u8]>) -> PathBuf {
    let path = sandbox.write("broker.key", content);
    #[cfg(unix)]
    set_mode(&path, 0o600);
    sandbox.set("AZBROKER_KEY_FILE", &path);
    path
}

#[cfg(unix)]
pub fn set_mode(path: &Path, mode: u32) {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
    std::fs::set_permissions(path, permissions).unwrap();
}

pub fn with_key(broker: &Endpoint, key: &str) -> Call {
    broker.call(VAULT).header("X-IDENTITY-HEADER", key)
}

/// A profile at a daemon of the sandbox's user.
pub struct ServedProfile {
    pub endpoint: Endpoint,
    pub key: String,
}

super::built_on!(ServedProfile, endpoint: Endpoint);

impl ServedProfile {
    /// The profile need not exist, but the daemon must have had one.
    pub fn at(daemon: &Endpoint, sandbox: &Sandbox, name: &str) -> Self {
        let file = sandbox.path("home/.local/share/azbroker/profile-secret");
        let secret = std::fs::read_to_string(file).unwrap();
        let byte = |at| u8::from_str_radix(&secret[at..at + 2], 16).unwrap();
        let secret = Vec::from_iter((0..secret.len()).step_by(2).map(byte));
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret), name.as_bytes());
        let digits = String::from_iter(tag.as_ref().iter().map(|byte| format!("{byte:02x}")));
        let url = format!("{}/profiles/{name}", daemon.url);
        Self {
            endpoint: Endpoint { url },
            key: format!("profile-{digits}"),
        }
    }

    pub fn call(&self, resource: &str) -> Call {
        self.endpoint
            .call(resource)
            .header("X-IDENTITY-HEADER", &self.key)
    }

    #[track_caller]
    pub fn ask(&self, resource: &str) -> Reply {
        self.call(resource).send()
    }
}

/// Starts a puppet as `eval "$(azbroker env FLAGS)"; PREFIX... PUPPET` would, and leaves the sandbox as it is.
#[track_caller]
pub fn in_shell(sandbox: &Sandbox, flags: &[&str], prefix: &[&str]) -> (Puppet, Process) {
    let changes = sandbox
        .run([&["env", "--format", "json"], flags].concat())
        .json();
    let stage = Stage::open();
    let puppet = stage.command();
    let mut words = prefix
        .iter()
        .copied()
        .chain(puppet.iter().map(String::as_str));
    let mut command = sandbox.program(words.next().unwrap());
    for name in changes["unset"].as_array().unwrap() {
        command.env_remove(name.as_str().unwrap());
    }
    for (name, value) in changes["set"].as_object().unwrap() {
        command.env(name, value.as_str().unwrap());
    }
    let process = Process::spawn(command.args(words));
    (stage.wait(), process)
}

/// What follows these words runs with no variables, below a shell that has none either.
#[cfg(unix)]
pub const CLEARED: [&str; 6] = ["/usr/bin/env", "-i", "/bin/sh", "-c", r#""$@"; exit"#, "sh"];

/// `azbroker ARGS`, aimed at a running broker.
pub fn aimed(sandbox: &Sandbox, broker: &Endpoint, args: &[&str]) -> Command {
    let mut command = sandbox.command(args);
    command.env("AZBROKER_URL", &broker.url);
    command
}

#[track_caller]
pub fn tell(sandbox: &Sandbox, broker: &Endpoint, args: &[&str]) -> Output {
    finish(&mut aimed(sandbox, broker, args))
}

#[track_caller]
pub fn finish(command: &mut Command) -> Output {
    Process::spawn(command).wait()
}

/// Stops a daemon and waits for it, so that its logs are complete.
#[track_caller]
pub fn stop(sandbox: &Sandbox, serve: Serve) -> Output {
    tell(sandbox, &serve, &["stop"]).success();
    serve.process.wait().success()
}

/// Sets `listen` to a free port below those that the system hands out, so no other test gets it.
pub fn fix_port(sandbox: &mut Sandbox) -> (SocketAddr, Endpoint) {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(20_000..30_000).into());
    let address = wait_for("a free port", || {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, NEXT.fetch_add(1, Relaxed)));
        is_free(address).then_some(address)
    });
    sandbox.set("AZBROKER_LISTEN", address.to_string());
    let url = format!("http://{address}");
    (address, Endpoint { url })
}

/// Binds without listening, so that a copy of the socket in a forked child does not block the port.
pub fn is_free(address: SocketAddr) -> bool {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(cfg!(unix)).unwrap();
    socket.bind(&address.into()).is_ok()
}

/// Starts a request and waits until it has reached `az`, which answers once the test calls `heal`.
pub fn held_request(broker: &Endpoint, az: &FakeAz) -> Connection {
    az.fail_for(STORAGE, Fault::Held);
    let connection = broker.call(STORAGE).start();
    wait_until("az to be run", || az.count_for(STORAGE) > 0);
    connection
}

/// The value of one sample of `/metrics`, named without `azbroker_`.
#[track_caller]
pub fn metric(broker: &Endpoint, name: &str) -> f64 {
    let (page, start) = (broker.get("/metrics").text(), format!("azbroker_{name} "));
    let value = page.lines().find_map(|line| line.strip_prefix(&start));
    let value = value.unwrap_or_else(|| panic!("no {name} in:\n{page}"));
    value.parse().unwrap()
}

/// Sends each of [`AWKWARD_TEXTS`] wherever a caller can put text. Returns the number of requests.
pub fn send_awkward_texts(broker: &Endpoint) -> usize {
    let azd = |body: Value| {
        let url = format!("{}/token", broker.url);
        Call::post(&url, "application/json", &body.to_string()).header("Authorization", "Bearer x")
    };
    let calls = AWKWARD_TEXTS.map(|text| {
        let in_header = text.replace(char::is_control, "");
        [
            broker.call(text),
            broker.call(VAULT).query("client_id", text),
            broker.call(VAULT).query("msi_res_id", text),
            broker.call(VAULT).query(&encode(text), text),
            broker.call(VAULT).header("Host", &in_header),
            broker.call(VAULT).header("User-Agent", &in_header),
            azd(json!({"scopes": [text]})),
            azd(json!({"scopes": [format!("{VAULT}/.default")], "tenantId": text})),
        ]
    });
    calls.iter().flatten().map(Call::send).count()
}

#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    text.lines().map(parse).collect()
}

/// A program that a system test needs. One that is missing fails the test.
#[track_caller]
pub fn on_path(name: &str) -> PathBuf {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join(name));
    let found = candidates.find(|path| Path::is_file(path));
    found.unwrap_or_else(|| panic!("{name} is not on PATH: tests/system/run host installs it"))
}

/// Starts `serve` as systemd does, with `socket` as descriptor 3.
#[cfg(target_os = "linux")]
pub fn activate(
    sandbox: &Sandbox,
    socket: impl Into<std::os::fd::OwnedFd>,
    count: &str,
) -> Process {
    let script = r#"export LISTEN_PID=$$; exec "$0" serve 3<&0 </dev/null"#;
    let mut shell = sandbox.program("/bin/sh");
    shell
        .args(["-c", script, azbroker()])
        .env("LISTEN_FDS", count);
    Process::spawn_as_is(
        shell
            .stdin(socket.into())
            .stderr(std::process::Stdio::piped()),
    )
}
