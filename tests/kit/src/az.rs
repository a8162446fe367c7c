//! A fake Azure CLI. Like the real one, it goes by the profile that it finds on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use super::tool::Behaviour;
use super::{
    Answer, Call, Identity, Invocation, Kind, OTHER_TENANT, SUBSCRIPTION, Sandbox, Script, TENANT,
    Tool, UNKNOWN_RESOURCE, VAULT, Value, json,
};

const BOM: &str = "\u{feff}";
const LOGGED_OUT: &str = "Please run 'az login' to setup account.";
const PROFILE: &str = "azureProfile.json";

/// One subscription in the profile, and who is signed in to it.
#[derive(Clone, Debug)]
pub struct Account {
    pub subscription_id: String,
    pub identity: Identity,
}

impl Account {
    pub fn new(subscription_id: &str, identity: Identity) -> Self {
        Self {
            subscription_id: subscription_id.into(),
            identity,
        }
    }

    fn entry(&self, is_default: bool) -> Value {
        let identity = &self.identity;
        let managed = |name: &str, info: String| json!({"name": name, "type": "servicePrincipal", "assignedIdentityInfo": info});
        let user = match &identity.kind {
            Kind::Person { name } => json!({"name": name, "type": "user"}),
            Kind::Application => json!({"name": identity.client_id, "type": "servicePrincipal"}),
            _ if identity.is_user_assigned() => {
                let info = format!("MSIClient-{}", identity.client_id);
                managed("userAssignedIdentity", info)
            }
            _ => managed("systemAssignedIdentity", "MSI".into()),
        };
        json!({
            "id": self.subscription_id,
            "name": format!("Mock {}", &self.subscription_id[..4]),
            "state": "Enabled",
            "user": user,
            "isDefault": is_default,
            "tenantId": identity.tenant_id,
            "homeTenantId": identity.tenant_id,
            "environmentName": "AzureCloud",
            "managedByTenants": [],
        })
    }
}

pub struct FakeAz {
    tool: Tool,
    state: Arc<State>,
    /// `.azure` in the sandbox's home.
    pub config_folder: PathBuf,
}

#[derive(Default)]
struct State {
    accounts: Mutex<Vec<Account>>,
    in_other_folders: Mutex<Vec<Account>>,
    is_old: AtomicBool,
}

super::built_on!(FakeAz, tool: Tool);

impl FakeAz {
    pub(super) fn install(sandbox: &mut Sandbox) -> Self {
        let state = Arc::new(State::default());
        Self {
            tool: Tool::install(sandbox, state.clone()),
            state,
            config_folder: sandbox.home().join(".azure"),
        }
    }

    /// Signs in to [`SUBSCRIPTION`] alone.
    pub fn log_in(&self, identity: Identity) {
        self.log_in_to([Account::new(SUBSCRIPTION, identity)]);
    }

    /// The first account is the default.
    pub fn log_in_to(&self, accounts: impl Into<Vec<Account>>) {
        let accounts = accounts.into();
        let default = accounts.first().map(|first| first.subscription_id.clone());
        *self.state.accounts.lock() = accounts;
        self.set_account(&default.unwrap_or_default());
    }

    pub fn log_out(&self) {
        self.log_in_to([]);
    }

    /// `az account set`
    pub fn set_account(&self, subscription_id: &str) {
        let accounts = self.state.accounts.lock();
        let entry = |account: &Account| account.entry(account.subscription_id == subscription_id);
        write_profile(&self.config_folder, accounts.iter().map(entry).collect());
        super::wait_for_cli_to_exit();
    }

    /// Signs in under another `AZURE_CONFIG_DIR`.
    pub fn log_in_at(&self, folder: &Path, account: Account) {
        write_profile(folder, vec![account.entry(true)]);
        self.state.in_other_folders.lock().push(account);
    }

    /// The folder whose sign-in a run uses. The real `az` expands a `~` for its token cache.
    pub fn folder_of(call: &Invocation) -> PathBuf {
        let named = call.config_folder("AZURE_CONFIG_DIR", ".azure");
        match named.strip_prefix("~") {
            Ok(below) => Path::new(call.var("HOME").unwrap()).join(below),
            Err(_) => named,
        }
    }

    pub fn profile(&self) -> PathBuf {
        self.config_folder.join(PROFILE)
    }

    /// The file that exists while `az` rewrites its token cache.
    pub fn cache_lock_file(&self) -> PathBuf {
        self.config_folder.join("msal_token_cache.json.lockfile")
    }

    /// Behaves as 2.45: no `expires_on`, and no `--tenant` for a managed identity.
    pub fn be_old(&self) {
        self.state.is_old.store(true, SeqCst);
    }
}

fn write_profile(folder: &Path, entries: Vec<Value>) {
    let profile = json!({"installationId": "mock", "subscriptions": entries});
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join(PROFILE), format!("{BOM}{profile}")).unwrap();
}

fn tenant_called(name: &str) -> &str {
    match name {
        "mock.example" => TENANT,
        "other.example" => OTHER_TENANT,
        id => id,
    }
}

fn check_arguments(call: &Invocation) -> Result<(), Answer> {
    const FLAGS: &str = "--output -o --resource --scope --subscription -s --tenant -t";
    let mut args = call.args[2..].iter();
    while let Some(arg) = args.next() {
        let (flag, value) = match arg.split_once('=') {
            _ if arg == "--only-show-errors" => continue,
            Some((flag, value)) => (flag, Some(value)),
            None => (arg.as_str(), args.next().map(String::as_str)),
        };
        if !FLAGS.split(' ').any(|known| known == flag) {
            return Err(Answer::error(2, &format!("unrecognized arguments: {arg}")));
        }
        let Some(value) = value.filter(|value| !value.starts_with('-')) else {
            let text = format!("argument {flag}: expected one argument");
            return Err(Answer::error(2, &text));
        };
        if value.starts_with('@') || value.contains("=@") {
            // The planted word fails any test in which this text is printed.
            let text = "the real az would have read a file here: PLANTED-file-content";
            return Err(Answer::error(1, text));
        }
    }
    Ok(())
}

impl State {
    fn entry(call: &Invocation, subscription: Option<&str>) -> Result<Value, String> {
        let folder = FakeAz::folder_of(call);
        // A test may have saved the profile in another encoding, so keep only its ASCII.
        let mut profile = std::fs::read(folder.join(PROFILE)).unwrap_or_default();
        profile.retain(|byte| (1..128).contains(byte));
        let profile: Value = serde_json::from_slice(&profile).unwrap_or_default();
        let entries = profile["subscriptions"].as_array();

        let entries = entries.filter(|all| !all.is_empty()).ok_or(LOGGED_OUT)?;
        let entry = entries.iter().find(|entry| match subscription {
            Some(wanted) => entry["id"] == wanted.to_lowercase() || entry["name"] == wanted,
            None => entry["isDefault"] == true,
        });
        entry.cloned().ok_or_else(|| {
            let wanted = subscription.unwrap_or_default();
            format!(
                "Subscription '{wanted}' not found. Check the spelling and casing and try again."
            )
        })
    }

    fn account(&self, entry: &Value) -> Result<Account, String> {
        let (own, others) = (self.accounts.lock(), self.in_other_folders.lock());
        let mut accounts = own.iter().chain(others.iter());
        let account = accounts.find(|it| {
            entry["id"] == it.subscription_id && entry["user"] == it.entry(true)["user"]
        });
        Ok(account.ok_or(LOGGED_OUT)?.clone())
    }

    fn issue(&self, call: &Invocation, script: &Script, overlaps: bool) -> Result<Value, String> {
        let subscription = call.flag("--subscription").or(call.flag("-s"));
        let tenant = call.flag("--tenant").or(call.flag("-t"));
        if subscription.is_some() && tenant.is_some() {
            return Err("Please specify only one of subscription and tenant, not both".into());
        }
        let entry = Self::entry(call, subscription)?;
        // After `az login --identity`, az asks whatever endpoint its environment names.
        if let Some(endpoint) = call
            .var("IDENTITY_ENDPOINT")
            .filter(|_| entry["user"]["name"] == "systemAssignedIdentity")
        {
            let request = Call::get(endpoint)
                .query("resource", call.flag("--resource").unwrap_or(VAULT))
                .header("X-IDENTITY-HEADER", call.var("IDENTITY_HEADER").unwrap());
            let reply = request.send();
            if reply.status != 200 {
                return Err(reply.text());
            }
            let issued = reply.value();
            return Ok(
                json!({"accessToken": issued["access_token"], "expires_on": issued["expires_on"]}),
            );
        }
        let account = self.account(&entry)?;
        let (mut identity, is_old) = (account.identity, self.is_old.load(SeqCst));
        if overlaps {
            let name = identity.name();
            return Err(format!(
                "User '{name}' does not exist in MSAL token cache. Run `az login`."
            ));
        }
        if let Some(tenant) = tenant.map(tenant_called) {
            if !identity.resource_id().is_empty() && (is_old || tenant != identity.tenant_id) {
                return Err("Tenant shouldn't be specified for managed identity account".into());
            }
            if ![TENANT, OTHER_TENANT].contains(&tenant) {
                return Err(format!(
                    "Unable to get authority configuration for {tenant}."
                ));
            }
            identity = identity.in_tenant(tenant);
        }
        let scope = call.flag("--scope");
        let resource = call
            .flag("--resource")
            .or(scope.map(|scope| scope.trim_end_matches("/.default")))
            .unwrap_or("https://management.core.windows.net/");
        if resource == UNKNOWN_RESOURCE || resource.ends_with("/.default") {
            return Err(format!(
                "AADSTS500011: {}\nRun the command below to authenticate interactively; \
                 additional arguments may be added as needed:\naz logout\naz login",
                super::entra::unknown_resource(resource)
            ));
        }
        let issued = script.issue(&identity, resource);
        let zone = call
            .var("TZ")
            .and_then(|tz| jiff::tz::TimeZone::posix(tz).ok());
        let expiry = jiff::Timestamp::from_second(issued.expires_on).unwrap();
        let expiry = expiry.to_zoned_datetime(zone.unwrap_or_else(jiff::tz::TimeZone::system));
        let mut body = json!({
            "accessToken": issued.token,
            "expiresOn": expiry.strftime("%Y-%m-%d %H:%M:%S.000000").to_string(),
            "tenant": identity.tenant_id,
            "tokenType": "Bearer",
        });
        if !is_old {
            body["expires_on"] = json!(issued.expires_on);
        }
        if tenant.is_none() {
            body["subscription"] = json!(account.subscription_id);
        }
        Ok(body)
    }
}

impl Behaviour for State {
    const NAME: &str = "az";
    const TOKEN_COMMAND: &[&str] = &["account", "get-access-token"];

    /// The real one makes this file in its folder at each start.
    fn preliminary(&self, call: &Invocation) -> Option<Answer> {
        if call.args != ["version", "--output", "json"] {
            return None;
        }
        let folder = FakeAz::folder_of(call);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("az.sess"), "{}").unwrap();
        let version = if self.is_old.load(SeqCst) {
            "2.45.0"
        } else {
            "2.91.0"
        };
        Some(Answer::success(json!({"azure-cli": version})))
    }

    fn token(&self, call: &Invocation, script: &Script, overlaps: bool) -> Answer {
        if let Err(usage) = check_arguments(call) {
            return usage;
        }
        match self.issue(call, script, overlaps) {
            Ok(body) if call.flag("--output").or(call.flag("-o")) == Some("json") => {
                Answer::success(format!("{body:#}"))
            }
            // With no `--output json`, az prints in the format that the user has configured.
            Ok(body) => Answer::success(format!("{}\t{}", body["accessToken"], body["tenant"])),
            Err(text) => Answer::error(1, &text),
        }
    }
}
