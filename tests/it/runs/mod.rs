//! Several runs on one machine: the router, the choice of route, and subscriptions by name.

#[cfg(target_os = "linux")]
mod churn;
mod fail_closed;
mod holders;
mod routing;
mod shells;
mod subscriptions;
mod via;

use kit::*;

/// A machine on which every broker wants the same port. Each run is the emulator, with a client id of its own.
struct SharedPort {
    sandbox: Sandbox,
    url: String,
}

impl SharedPort {
    fn new() -> Self {
        let mut sandbox = emulated();
        let url = fix_port(&mut sandbox).1.url + TOKEN_PATH;
        Self { sandbox, url }
    }

    #[track_caller]
    fn run(&self, name: &str) -> Exec {
        let exec = self.sandbox.exec(["--client-id", name]);
        assert_eq!(
            exec.cmd.var("ARM_MSI_ENDPOINT"),
            Some(&*self.url),
            "{}",
            exec.process.stderr()
        );
        exec
    }

    #[track_caller]
    fn daemon(&self) -> Serve {
        Serve::start(&mut self.sandbox.command(["serve", "--client-id", "daemon"]))
    }

    /// The client id in the token that `caller` gets at the standard URL with no key, or the refusal.
    #[track_caller]
    fn who(&self, caller: &Puppet) -> Result<String, String> {
        let reply = caller
            .try_ask(&self.url)
            .map_err(|error| error.to_string())?;
        match reply.status {
            200 => Ok(reply.claims().text("appid").into()),
            _ => Err(reply.text()),
        }
    }
}

/// Ends the run, and returns a child of its command that is still there.
fn orphan_of(run: &mut Exec) -> Puppet {
    run.cmd.leave_child();
    let orphan = run.stage.wait();
    run.cmd.exit(0);
    wait_until("the run to end", || !run.process.is_running());
    orphan
}
