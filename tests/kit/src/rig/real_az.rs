//! The real Azure CLI, with the mock cloud as its cloud.

use std::os::unix::fs::symlink;

use super::{CLIENT_PATIENCE, Cloud, tools};
use crate::*;

pub struct RealAz {
    pub program: String,
    /// Stands in for Entra where `az` cannot be pointed at it directly.
    _front: Option<Server>,
}

impl RealAz {
    /// Puts the current `az` on the sandbox's `PATH`, signed out.
    pub fn install(sandbox: &Sandbox, cloud: &Cloud) -> Self {
        let program = tools::installed("az/path/az");
        configure(sandbox, cloud, &program, "2.91.0", &cloud.entra.url());
        Self {
            program,
            _front: None,
        }
    }

    /// Installs az 2.45, which gives an expiry only in local time. Only an application can sign in to it.
    pub fn install_old(sandbox: &Sandbox, cloud: &Cloud) -> Self {
        // az 2.45 asks Microsoft about any authority but AD FS, so the mock poses as AD FS.
        let entra = format!("{}/{TENANT}", cloud.entra.url());
        let front = Server::https(move |request| match request.path.as_str() {
            "/adfs/.well-known/openid-configuration" => {
                let endpoints = json!({
                    "issuer": format!("{entra}/v2.0"),
                    "authorization_endpoint": format!("{entra}/oauth2/v2.0/authorize"),
                    "token_endpoint": format!("{entra}/oauth2/v2.0/token"),
                });
                Reply::json(200, &endpoints)
            }
            _ => Reply::new(404, ""),
        });
        let program = tools::installed("old_az/path/az");
        let authority = front.url() + "/adfs";
        configure(sandbox, cloud, &program, "2.45.0", &authority);
        Self {
            program,
            _front: Some(front),
        }
    }

    /// Signs in as `Identity::person`, or as an application with its secret.
    pub fn log_in(&self, sandbox: &Sandbox, identity: &Identity) {
        let mut args = vec!["login"];
        if *identity == Identity::person() {
            args.push("--use-device-code");
        } else {
            args.extend(["--service-principal", "--tenant", &identity.tenant_id]);
            args.extend(["-u", &identity.client_id, "-p", CLIENT_SECRET]);
        }
        self.run(sandbox, &args).success();
    }

    /// Runs it with no broker.
    pub fn run(&self, sandbox: &Sandbox, args: &[&str]) -> Output {
        Process::spawn(sandbox.program(&self.program).args(args)).wait_within(CLIENT_PATIENCE)
    }
}

fn configure(sandbox: &Sandbox, cloud: &Cloud, program: &str, version: &str, authority: &str) {
    symlink(program, sandbox.bin().join("az")).unwrap();
    point_real_az(
        sandbox,
        version,
        authority,
        &cloud.arm.url(),
        &cloud.graph.url(),
    );
}
