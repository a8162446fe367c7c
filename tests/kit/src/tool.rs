//! What the fake `az` and `azd` share: a puppet on `PATH` whose every run is recorded and scripted.

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::puppet::PROGRAM;
use super::server::Acceptor;
use super::{Fault, Invocation, Puppet, Reply, Sandbox, Script, wait_for};

/// What a run prints, and how it ends.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Answer {
    pub fn success(stdout: impl ToString) -> Self {
        Self {
            stdout: stdout.to_string() + "\n",
            ..Self::default()
        }
    }

    pub fn error(code: i32, text: &str) -> Self {
        Self {
            code,
            stdout: String::new(),
            stderr: format!("ERROR: {text}\n"),
        }
    }
}

/// The part that differs between tools.
pub(super) trait Behaviour: Send + Sync + 'static {
    const NAME: &str;
    const TOKEN_COMMAND: &[&str];

    fn token(&self, call: &Invocation, script: &Script, overlaps: bool) -> Answer;

    /// Answers a question that the broker asks before it uses the tool. No list of calls has it.
    fn preliminary(&self, _call: &Invocation) -> Option<Answer> {
        None
    }
}

type Hook<T> = Mutex<Option<Arc<dyn Fn(&Puppet) -> T + Send + Sync>>>;

pub struct Tool {
    script: Arc<Script>,
    shared: Arc<Shared>,
    acceptor: Acceptor,
    name: &'static str,
}

#[derive(Default)]
struct Shared {
    script: Arc<Script>,
    token_calls: Mutex<Vec<Invocation>>,
    other_calls: Mutex<Vec<Invocation>>,
    /// Token runs that have not been told to exit.
    running: Mutex<Vec<Puppet>>,
    left_children: Mutex<Vec<Puppet>>,
    overlaps: Mutex<usize>,
    before_token: Hook<()>,
    other: Hook<Answer>,
}

super::built_on!(Tool, script: Script);

fn resource(call: &Invocation) -> Option<&str> {
    let scope = || call.flag("--scope")?.strip_suffix("/.default");
    call.flag("--resource").or_else(scope)
}

impl Tool {
    /// Where each run of the fake program reports to the test.
    pub fn address(&self) -> std::net::SocketAddr {
        self.acceptor.address
    }

    pub(super) fn install<B: Behaviour>(sandbox: &mut Sandbox, behaviour: Arc<B>) -> Self {
        let shared = Arc::new(Shared::default());
        let tool = shared.clone();
        let acceptor = Acceptor::start(0, move |stream| {
            // An error here only means that the process was ended.
            let _ = Puppet::greet(stream).and_then(|puppet| tool.serve(puppet, &*behaviour));
        });
        let variable = format!("PUPPET_{}", B::NAME.to_uppercase());
        sandbox.set(&variable, acceptor.address.to_string());
        let tool = Self {
            script: shared.script.clone(),
            shared,
            acceptor,
            name: B::NAME,
        };
        tool.put_in(&sandbox.bin());
        tool
    }

    /// Makes the tool runnable from one more folder.
    pub fn put_in(&self, folder: &Path) {
        std::fs::create_dir_all(folder).unwrap();
        let path = folder.join(self.name);
        #[cfg(unix)]
        std::os::unix::fs::symlink(&*PROGRAM, path).unwrap();
        #[cfg(windows)]
        if self.name == "az" {
            let (program, address) = (PROGRAM.display(), self.address());
            let script = format!("@\"{program}\" --puppet {address} %*\r\n");
            std::fs::write(path.with_extension("cmd"), script).unwrap();
        } else {
            std::fs::copy(&*PROGRAM, path.with_extension("exe")).unwrap();
        }
    }

    /// The runs that asked for a token.
    pub fn calls(&self) -> Vec<Invocation> {
        self.shared.token_calls.lock().clone()
    }

    pub fn other_calls(&self) -> Vec<Invocation> {
        self.shared.other_calls.lock().clone()
    }

    pub fn count(&self) -> usize {
        self.shared.token_calls.lock().len()
    }

    pub fn count_for(&self, wanted: &str) -> usize {
        let calls = self.shared.token_calls.lock();
        let resources = calls.iter().filter_map(resource);
        resources.filter(|asked| *asked == wanted).count()
    }

    /// How many token runs began while another was under way.
    pub fn overlaps(&self) -> usize {
        *self.shared.overlaps.lock()
    }

    /// Waits for a token run that a fault keeps from answering.
    #[track_caller]
    pub fn wait_for_run(&self) -> Puppet {
        wait_for("a run", || self.shared.running.lock().last().cloned())
    }

    /// Waits for the process that [`Puppet::leave_child`] started.
    #[track_caller]
    pub fn wait_for_left_child(&self) -> Puppet {
        let children = &self.shared.left_children;
        wait_for("a left child", || children.lock().last().cloned())
    }

    /// Acts at the start of each token run: to read stdin, flood stderr or leave a child, say.
    pub fn before_token(&self, act: impl Fn(&Puppet) + Send + Sync + 'static) {
        *self.shared.before_token.lock() = Some(Arc::new(act));
    }

    /// Answers every other command. By default these print `{"args": [...]}` and succeed.
    pub fn on_other_call(&self, answer: impl Fn(&Puppet) -> Answer + Send + Sync + 'static) {
        *self.shared.other.lock() = Some(Arc::new(answer));
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        self.script.stop();
        for puppets in [&self.shared.running, &self.shared.left_children] {
            puppets.lock().iter().for_each(Puppet::dismiss);
        }
    }
}

impl Shared {
    fn serve<B: Behaviour>(&self, puppet: Puppet, behaviour: &B) -> io::Result<()> {
        if puppet.starts_with(&["left-child"]) {
            self.left_children.lock().push(puppet);
            return Ok(());
        }
        let code = if puppet.starts_with(B::TOKEN_COMMAND) {
            let code = self.serve_token(&puppet, behaviour);
            self.running.lock().retain(|run| run.pid != puppet.pid);
            code?
        } else {
            let answer = behaviour.preliminary(&puppet).unwrap_or_else(|| {
                self.other_calls.lock().push(puppet.invocation.clone());
                let echo = || Answer::success(super::json!({"args": puppet.args}));
                let hook = self.other.lock().clone();
                hook.map_or_else(echo, |answer| answer(&puppet))
            });
            puppet.print(answer.stdout)?;
            puppet.eprint(answer.stderr)?;
            answer.code
        };
        puppet.exit(code);
        Ok(())
    }

    fn serve_token(&self, puppet: &Puppet, behaviour: &impl Behaviour) -> io::Result<i32> {
        let turn = self.script.turn(resource(puppet));
        let overlaps = {
            let mut running = self.running.lock();
            running.retain(Puppet::is_alive);
            running.push(puppet.clone());
            running.len() > 1
        };
        *self.overlaps.lock() += usize::from(overlaps);
        self.token_calls.lock().push(puppet.invocation.clone());
        let hook = self.before_token.lock().clone();
        hook.inspect(|act| act(puppet));
        if !turn.delay(|| puppet.is_alive()) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let mut code = 1;
        let reply = turn.distort(|| {
            let answer = match turn.fault {
                Some(Fault::Refused) => Answer::error(1, "[Errno 111] Connection refused"),
                _ => behaviour.token(puppet, &self.script, overlaps),
            };
            code = answer.code;
            match code {
                0 => Reply::new(200, answer.stdout),
                _ => Reply::new(500, answer.stderr),
            }
        });
        if reply.status == 200 {
            return turn
                .send(&reply.body, |piece| puppet.print(piece))
                .and(Ok(0));
        }
        if !reply.body.starts_with(b"ERROR") {
            puppet.eprint(format!("ERROR: HTTP Error: {}\n", reply.status))?;
        }
        puppet.eprint(reply.body).and(Ok(code))
    }
}
