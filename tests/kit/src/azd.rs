//! A fake Azure Developer CLI.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::tool::Behaviour;
use super::{
    Answer, Identity, Invocation, OTHER_TENANT, Sandbox, Script, TENANT, Tool, UNKNOWN_RESOURCE,
    json,
};

pub struct FakeAzd {
    tool: Tool,
    state: Arc<State>,
    auth_file: PathBuf,
}

#[derive(Default)]
struct State {
    identity: Mutex<Option<Identity>>,
}

super::built_on!(FakeAzd, tool: Tool);

impl FakeAzd {
    pub(super) fn install(sandbox: &mut Sandbox) -> Self {
        let state = Arc::new(State::default());
        Self {
            tool: Tool::install(sandbox, state.clone()),
            state,
            auth_file: sandbox.home().join(".azd").join("auth.json"),
        }
    }

    pub fn log_in(&self, identity: Identity) {
        let account = format!("{}.{}", identity.object_id, identity.tenant_id);
        *self.state.identity.lock() = Some(identity);
        self.save(&json!({"auth": {"account": {"currentUser": {"homeAccountId": account}}}}));
    }

    /// The file stays, without its user.
    pub fn log_out(&self) {
        *self.state.identity.lock() = None;
        self.save(&json!({"auth": {"account": {}}}));
    }

    fn save(&self, auth: &super::Value) {
        std::fs::create_dir_all(self.auth_file.parent().unwrap()).unwrap();
        std::fs::write(&self.auth_file, auth.to_string()).unwrap();
        super::wait_for_cli_to_exit();
    }
}

impl Behaviour for State {
    const NAME: &str = "azd";
    const TOKEN_COMMAND: &[&str] = &["auth", "token"];

    fn token(&self, call: &Invocation, script: &Script, _overlaps: bool) -> Answer {
        let Some(identity) = self.identity.lock().clone() else {
            return Answer::error(1, "not logged in, run `azd auth login` to login");
        };
        let tenant = call.flag("--tenant-id").unwrap_or(&identity.tenant_id);
        let scope = call.flag("--scope").unwrap_or_default();
        match scope.strip_suffix("/.default") {
            _ if call.flag("--output") != Some("json") => Answer::error(1, "unsupported format"),
            _ if ![TENANT, OTHER_TENANT].contains(&tenant) => {
                Answer::error(1, &format!("AADSTS90002: Tenant '{tenant}' not found."))
            }
            None => Answer::error(1, "AADSTS70011: The provided scope is not valid."),
            Some(UNKNOWN_RESOURCE) => {
                let text = super::entra::unknown_resource(UNKNOWN_RESOURCE);
                Answer::error(1, &format!("AADSTS500011: {text}"))
            }
            Some(resource) => {
                let issued = script.issue(&identity.in_tenant(tenant), resource);
                let expiry = jiff::Timestamp::from_second(issued.expires_on).unwrap();
                Answer::success(json!({"token": issued.token, "expiresOn": expiry.to_string()}))
            }
        }
    }
}
