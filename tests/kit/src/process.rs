//! Child processes whose output is collected, whose waits are bounded, and that end when dropped.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Claims, PATIENCE, PLANTED, Value, millis, seconds, wait_for};

/// Fails if `text` holds a mock's secret, or either end of one of its tokens.
#[track_caller]
pub fn assert_no_secrets(text: &str) {
    let leaked = text.contains(PLANTED) || text.contains("eyJ0eXAi");
    assert!(!leaked, "a secret leaked: {text}");
}

/// Fails unless `text` holds every one of `words`, in any case.
#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        let found = text.to_lowercase().contains(&word.to_lowercase());
        assert!(found, "no {word:?} in: {text}");
    }
}

#[derive(Clone, Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let Self { stdout, stderr, .. } = &self;
        assert_eq!(
            self.code,
            Some(code),
            "\nstdout: {stdout}\nstderr: {stderr}"
        );
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Checks stderr for key words.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        assert_mentions(&self.stderr, words);
        self
    }

    /// The stdout of a run that must have succeeded, as JSON.
    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.success().stdout;
        serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("{error}: {stdout}"))
    }

    /// The claims of the token that a successful run printed.
    #[track_caller]
    pub fn claims(self) -> Claims {
        Claims::of(&self.success().stdout)
    }
}

/// All that a pipe has delivered so far.
#[derive(Default)]
struct Collected(Arc<Mutex<Vec<u8>>>);

impl Collected {
    fn from(pipe: Option<impl Read + Send + 'static>) -> Self {
        let collected = Self::default();
        if let Some(mut pipe) = pipe {
            let bytes = collected.0.clone();
            std::thread::spawn(move || {
                let mut buffer = [0; 8192];
                while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                    bytes.lock().extend(&buffer[..count]);
                }
            });
        }
        collected
    }

    fn is_open(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock()).into()
    }
}

pub struct Process {
    child: Child,
    started: Instant,
    stdout: Collected,
    stderr: Collected,
}

impl Process {
    /// Starts the command with no input, and collects its stdout and stderr.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_input(command, "")
    }

    #[track_caller]
    pub fn spawn_with_input(command: &mut Command, input: impl Into<Vec<u8>>) -> Self {
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Self::spawn_as_is(command);
        let (mut stdin, input) = (process.child.stdin.take().unwrap(), input.into());
        std::thread::spawn(move || stdin.write_all(&input));
        process
    }

    /// Keeps the command's own streams, and collects those that are pipes.
    #[track_caller]
    pub fn spawn_as_is(command: &mut Command) -> Self {
        // A suite that was started in the background ignores SIGINT, and its children would inherit that.
        #[cfg(unix)]
        // SAFETY: the call takes no pointer.
        unsafe {
            libc::signal(libc::SIGINT, libc::SIG_DFL)
        };
        let started = Instant::now();
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {:?}: {error}", command.get_program()),
        };
        Self {
            stdout: Collected::from(child.stdout.take()),
            stderr: Collected::from(child.stderr.take()),
            child,
            started,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits for a whole line of stderr that holds `words`, and returns it.
    #[track_caller]
    pub fn wait_for_line(&self, words: &str) -> String {
        let start = Instant::now();
        wait_for(words, || {
            let hopeful = self.stderr.is_open() && start.elapsed() < PATIENCE / 2;
            let log = self.stderr();
            let mut lines = log.split_inclusive('\n');
            let line = lines.find(|line| line.ends_with('\n') && line.contains(words));
            assert!(line.is_some() || hopeful, "no {words:?} in: {log}");
            line.map(|line| line.trim_end().to_owned())
        })
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: i32) {
        // SAFETY: takes no pointers. The child is not reaped yet, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.pid() as i32, signal) }, 0);
    }

    /// Signals the process group that the child leads.
    #[cfg(unix)]
    pub fn signal_group(&self, signal: i32) {
        // SAFETY: as in `signal`.
        assert_eq!(unsafe { libc::killpg(self.pid() as i32, signal) }, 0);
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
    }

    #[track_caller]
    pub fn wait(self) -> Output {
        self.wait_within(PATIENCE)
    }

    /// Waits for the end, and checks stderr for secrets.
    #[track_caller]
    pub fn wait_within(mut self, bound: Duration) -> Output {
        let start = Instant::now();
        while self.is_running() {
            let (stdout, stderr) = (&self.stdout, &self.stderr);
            let in_time = start.elapsed() < bound;
            assert!(
                in_time,
                "still running:\n{}{}",
                stdout.text(),
                stderr.text()
            );
            std::thread::sleep((start.elapsed() / 8).clamp(millis(1), millis(25)));
        }
        let (status, ended) = (self.child.wait().unwrap(), Instant::now());
        // A process that the child left behind may hold the pipes for ever.
        while (self.stdout.is_open() || self.stderr.is_open()) && ended.elapsed() < seconds(10) {
            std::thread::sleep(millis(2));
        }
        assert_no_secrets(&self.stderr());
        Output {
            code: status.code(),
            #[cfg(unix)]
            signal: std::os::unix::process::ExitStatusExt::signal(&status),
            #[cfg(not(unix))]
            signal: None,
            stdout: self.stdout(),
            stderr: self.stderr(),
            elapsed: ended - self.started,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("stderr of process {}:\n{}", self.pid(), self.stderr());
        } else {
            assert_no_secrets(&self.stderr());
        }
    }
}
