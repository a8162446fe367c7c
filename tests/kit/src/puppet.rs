//! The test's end of a puppet: a real child process that does as it is told.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Instant;

use super::puppet_program::{FLAG, read_message, text, write_message};
use super::server::{Acceptor, TICK, is_open, is_timeout};
use super::{Output, PATIENCE, Process, Reply, VAULT, wait_until};

/// The puppet is compiled on first use, because `cargo test --test NAME` would not build an example.
/// Where there is no `rustc`, `BUILT_PUPPET` names the example.
pub(super) static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(built) = std::env::var_os("BUILT_PUPPET") {
        return built.into();
    }
    let source = include_str!("puppet_program.rs");
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    let folder = super::build_folder().join("puppets");
    let suffix = std::env::consts::EXE_SUFFIX;
    let program = folder.join(format!("puppet-{:x}{suffix}", hasher.finish()));
    if !program.exists() {
        std::fs::create_dir_all(&folder).unwrap();
        let scratch = tempfile::tempdir_in(&folder).unwrap();
        std::fs::write(scratch.path().join("puppet.rs"), source).unwrap();
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args(["--edition=2024", "puppet.rs"]);
        Process::spawn(rustc.current_dir(&scratch)).wait().success();
        let moved = std::fs::rename(scratch.path().join(format!("puppet{suffix}")), &program);
        assert!(program.exists(), "{moved:?}");
    }
    program
});

/// How a puppet was started.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub pid: u32,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl Invocation {
    pub fn var(&self, name: &str) -> Option<&str> {
        let is_it = |own: &str| own == name || (cfg!(windows) && own.eq_ignore_ascii_case(name));
        self.env
            .iter()
            .find(|(own, _)| is_it(own))
            .map(|(_, value)| value.as_str())
    }

    /// The value of `--flag VALUE` or `--flag=VALUE`.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.args
            .iter()
            .enumerate()
            .find_map(|(index, arg)| match arg.strip_prefix(name)? {
                "" => self.args.get(index + 1).map(String::as_str),
                rest => rest.strip_prefix('='),
            })
    }

    pub fn starts_with(&self, words: &[&str]) -> bool {
        self.args.len() >= words.len() && self.args[..words.len()] == *words
    }

    /// The folder that `variable` names, or else `default` in the home folder.
    pub(super) fn config_folder(&self, variable: &str, default: &str) -> PathBuf {
        let home = || Path::new(self.var("HOME").unwrap_or_default()).join(default);
        self.var(variable).map_or_else(home, PathBuf::from)
    }
}

/// The process ends when the last clone is dropped.
#[derive(Clone)]
pub struct Puppet {
    pub invocation: Invocation,
    stream: Arc<TcpStream>,
}

super::built_on!(Puppet, invocation: Invocation);

/// Retries a read that times out. The socket's timeout is short for the sake of [`Puppet::is_alive`].
struct RetryingReader<'a>(&'a TcpStream);

impl Read for RetryingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = Instant::now();
        loop {
            match self.0.read(buffer) {
                Err(error) if is_timeout(&error) && start.elapsed() < PATIENCE => {}
                result => return result,
            }
        }
    }
}

fn read_texts(stream: &TcpStream) -> io::Result<Vec<String>> {
    Ok(read_message(RetryingReader(stream))?
        .iter()
        .map(text)
        .collect())
}

impl Puppet {
    pub(super) fn greet(stream: TcpStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(TICK))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let pid = read_texts(&stream)?[0].parse().map_err(io::Error::other)?;
        let args = read_texts(&stream)?;
        let env = read_texts(&stream)?;
        let env = env.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone()));
        let env = env.collect();
        Ok(Self {
            invocation: Invocation { pid, args, env },
            stream: Arc::new(stream),
        })
    }

    fn order(&self, parts: &[&[u8]]) -> io::Result<Vec<String>> {
        write_message(&*self.stream, parts)?;
        let mut answer = read_texts(&self.stream)?;
        match answer.remove(0) {
            error if error.is_empty() => Ok(answer),
            error => Err(io::Error::other(error)),
        }
    }

    pub fn print(&self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.order(&[b"stdout", bytes.as_ref()]).map(drop)
    }

    pub fn eprint(&self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.order(&[b"stderr", bytes.as_ref()]).map(drop)
    }

    pub fn exit(&self, code: i32) {
        let _ = write_message(&*self.stream, &[b"exit", code.to_string().as_bytes()]);
    }

    /// One line of its stdin. Empty at the end of input.
    pub fn read_line(&self) -> String {
        self.order(&[b"read-line"]).unwrap().remove(0)
    }

    pub fn on_terminal(&self) -> bool {
        self.order(&[b"on-terminal"]).unwrap() == ["true"]
    }

    /// From now on the system shows none of its variables.
    #[cfg(target_os = "linux")]
    pub fn set_title(&self) {
        self.order(&[b"set-title"]).unwrap();
    }

    /// From now on it survives and counts SIGHUP, SIGINT, SIGQUIT and SIGTERM.
    pub fn count_signals(&self) {
        self.order(&[b"count-signals"]).unwrap();
    }

    pub fn signals(&self, number: i32) -> usize {
        let answer = self.order(&[b"signals", number.to_string().as_bytes()]);
        answer.expect("a live puppet")[0].parse().unwrap()
    }

    /// Asks `url` for a token from this process and with no key, as azurerm does.
    pub fn try_ask(&self, url: &str) -> io::Result<Reply> {
        self.try_ask_with(url, VAULT, "")
    }

    /// Each of `headers` ends in CRLF.
    pub fn try_ask_with(&self, url: &str, resource: &str, headers: &str) -> io::Result<Reply> {
        let url = url.strip_prefix("http://").expect("an http URL");
        let (address, path) = url.split_at(url.find('/').expect("a path"));
        let request = format!(
            "GET {path}?resource={resource} HTTP/1.1\r\n{headers}Host: {address}\r\nMetadata: true\r\nConnection: close\r\n\r\n"
        );
        let reply = self
            .order(&[b"send", address.as_bytes(), request.as_bytes()])?
            .remove(0);
        let (head, body) = reply
            .split_once("\r\n\r\n")
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Reply::new(
            head["HTTP/1.1 ".len()..][..3].parse().unwrap(),
            body,
        ))
    }

    /// Asks where `ARM_MSI_ENDPOINT` says.
    #[track_caller]
    pub fn ask_as_provider(&self) -> Reply {
        self.try_ask(self.var("ARM_MSI_ENDPOINT").unwrap())
            .expect("a reply")
    }

    /// Starts another puppet, with the argument `left-child`, that shares its stdout and stderr.
    pub fn leave_child(&self) {
        self.order(&[b"leave-child"]).unwrap();
    }

    /// From now on it keeps rewriting `file` with the word `whole`, under a lock file as `az` does.
    pub fn keep_rewriting(&self, file: &Path) {
        self.order(&[b"rewrite", file.to_str().unwrap().as_bytes()])
            .unwrap();
    }

    /// Runs a program to its end, in the puppet's environment and from its `PATH`.
    #[track_caller]
    pub fn run(&self, command: impl IntoIterator<Item: AsRef<str>>) -> Output {
        let words: Vec<_> = command.into_iter().collect();
        let mut order: Vec<&[u8]> = vec![b"run"];
        order.extend(words.iter().map(|word| word.as_ref().as_bytes()));
        let start = Instant::now();
        let answer = self.order(&order).expect("a program that runs");
        let [code, stdout, stderr] = answer.try_into().unwrap();
        super::assert_no_secrets(&stderr);
        Output {
            code: code.parse().ok(),
            signal: None,
            stdout,
            stderr,
            elapsed: start.elapsed(),
        }
    }

    pub fn is_alive(&self) -> bool {
        is_open(&self.stream)
    }

    #[track_caller]
    pub fn wait_until_gone(&self) {
        wait_until("the puppet to end", || !self.is_alive());
    }

    pub(super) fn dismiss(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// The socket to which puppets connect, so that a test can steer them.
pub struct Stage {
    acceptor: Acceptor,
    arrivals: mpsc::Receiver<Puppet>,
}

impl Stage {
    pub fn open() -> Self {
        let (sender, arrivals) = mpsc::channel();
        let acceptor = Acceptor::start(0, move |stream| {
            let _ = Puppet::greet(stream).map(|puppet| sender.send(puppet).ok());
        });
        Self { acceptor, arrivals }
    }

    /// The command line that starts a puppet. More arguments may follow.
    pub fn command(&self) -> [String; 3] {
        let address = self.acceptor.address.to_string();
        [PROGRAM.display().to_string(), FLAG.into(), address]
    }

    /// A puppet that has started, if one has.
    pub fn arrival(&self) -> Option<Puppet> {
        self.arrivals.recv_timeout(TICK).ok()
    }

    #[track_caller]
    pub fn wait(&self) -> Puppet {
        self.arrivals.recv_timeout(PATIENCE).expect("a puppet")
    }
}
