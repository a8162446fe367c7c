//! Strict loopback mocks of what azbroker talks to, and a sandbox for the real binary.
//!
//! A *sandbox* is a scratch home with a cleared environment. A *puppet* is a real child process that
//! does as the test says, and a *stage* is the socket to which puppets connect. [`rig`] sets up real clients.
//!
//! Everything is synchronous, runs on background threads and stops when dropped.
//!
//! ```ignore
//! use kit::*;
//!
//! let mut sandbox = Sandbox::new();        // empty environment; every upstream is a closed port
//! let az = sandbox.signed_in_az();         // a fake `az` on PATH
//! let imds = ManagedIdentity::imds([Identity::system()]);
//! sandbox.attach(&imds).set("ARM_USE_MSI", "true");
//!
//! sandbox.run(["whoami"]).success();       // one bounded run
//!
//! let serve = sandbox.serve();             // the daemon
//! assert!(serve.ask(VAULT).claims().is(&Identity::system()));
//! imds.fail_next([Fault::status(429)]);    // every mock, `az` too, has `Script`'s methods
//! imds.fail(Fault::Silent);
//! serve.ask(STORAGE).refusal("timeout");   // checks the whole 403 contract
//!
//! let exec = sandbox.exec(["--lazy"]);     // CMD is a `Puppet` that does as the test says
//! assert_eq!(exec.cmd.var("ARM_USE_MSI"), Some("true"));
//! exec.cmd.run(["az", "account", "show"]).success();
//! exec.finish(0).success();
//!
//! let own = Server::https(|request| Reply::json(200, &json!({"path": request.path})));
//! ```
//!
//! Every mock token and secret holds [`PLANTED`], and a run that prints it on stderr fails.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "tests have no event loop to block, and set up their own files and variables"
)]

mod arm;
mod az;
mod az_settings;
mod azd;
mod ci_job;
mod daemon_steps;
mod devops;
mod entra;
mod http;
mod identity;
mod machines;
mod managed_identity;
mod manual;
#[cfg(target_os = "linux")]
pub mod measure;
mod named;
mod oidc;
mod process;
mod proxy;
mod puppet;
pub mod puppet_program;
mod registry;
#[cfg(target_os = "linux")]
pub mod rig;
mod sandbox;
mod script;
mod server;
mod source_steps;
mod steps;
mod tls;
mod tool;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use arm::Arm;
pub use az::{Account, FakeAz};
pub use az_settings::point_real_az;
pub use azd::FakeAzd;
pub use daemon_steps::*;
pub use devops::DevOps;
pub use entra::{Application, Entra};
pub use http::{Call, Connection, Endpoint, Reply, Request, TOKEN_PATH, encode};
pub use identity::*;
pub use machines::*;
pub use managed_identity::ManagedIdentity;
pub use manual::{fenced_blocks, subcommands};
pub use oidc::{Issuer, assertion};
pub use process::{Output, Process, assert_mentions, assert_no_secrets};
pub use proxy::Proxy;
pub use puppet::{Invocation, Puppet, Stage};
pub use registry::Registry;
pub use sandbox::{Attach, Exec, Sandbox, Serve, azbroker};
pub use script::{Fault, Issued, Script};
pub use serde_json::{Value, json};
pub use server::{ClosedPort, Listen, Server, is_timeout};
pub use source_steps::*;
pub use steps::*;
pub use tls::{MOCK_HOST, ca_pem};
pub use tool::{Answer, Tool};

/// The bound on any one wait. Only a failing test reaches it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The real `az` and `azd` take longer than this to exit after they have written their files.
fn wait_for_cli_to_exit() {
    std::thread::sleep(millis(60));
}

/// A file or folder of this repository.
pub fn in_repository(relative: &str) -> PathBuf {
    let kit = Path::new(env!("CARGO_MANIFEST_DIR"));
    kit.ancestors().nth(2).unwrap().join(relative)
}

/// The folder that Cargo builds into, such as `target/debug`. Test programs are in its `deps`.
fn build_folder() -> PathBuf {
    let test_program = std::env::current_exe().unwrap();
    test_program.ancestors().nth(2).unwrap().into()
}

/// Polls until `found` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 4).clamp(millis(2), millis(50)));
    }
}

/// Polls until `holds` is true.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The wall clock, in seconds since 1970.
pub fn now() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    elapsed.as_secs() as i64
}

/// Gives a mock the methods of the server or tool that it is built on.
macro_rules! built_on {
    ($mock:ty, $field:ident: $base:ty) => {
        impl std::ops::Deref for $mock {
            type Target = $base;

            fn deref(&self) -> &$base {
                &self.$field
            }
        }
    };
}
pub(crate) use built_on;
