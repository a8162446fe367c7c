//! A folder for azd that shares all of the user's own but the sign-in. There azd is a managed
//! identity, so it asks `IDENTITY_ENDPOINT` for its tokens. The folder holds no secret.
#![allow(
    clippy::disallowed_methods,
    reason = "each call is inside `blocking::run`"
)]

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::json;

use crate::azcli::{AZD_SIGN_IN_FILE, azd_folder};
use crate::env::Env;
use crate::model::{Account, Failure};
use crate::os::{blocking, files};

/// The views lie inside the user's folder, because Windows links files only within one drive.
const VIEWS: &str = env!("CARGO_PKG_NAME");
const SETTINGS_FILE: &str = "config.json";
/// azd makes these when it first needs them. Made in a view, they would be missing without the broker.
const LASTING_FOLDERS: [&str; 3] = ["bin", "extensions", "vaults"];
/// The starts of the names that belong to one identity.
const NOT_SHARED: [&str; 3] = ["auth", "subscriptions", VIEWS];

pub(super) async fn of(account: &Account, env: &Env) -> Result<PathBuf, Failure> {
    let unusable =
        |cause: String| Failure::system(cause, "set AZD_CONFIG_DIR to a folder that you can write");
    let users = azd_folder(env).ok_or_else(|| unusable("azd has no folder".into()))?;
    let principal = &account.principal;
    let (Some(tenant), Some(client)) = (&principal.tenant_id, &principal.client_id) else {
        return Err(Failure::upstream(
            format!("azd needs the tenant and the client id of {account}, and its token lacks one"),
            "give --tenant-id and --client-id",
        ));
    };
    let name = Path::new(VIEWS).join(format!("{tenant}_{client}"));
    // A hook of azd's runs azd again.
    if users.ends_with(&name) {
        return Ok(users);
    }
    let user = json!({ "managedIdentity": true, "clientId": client });
    let sign_in = json!({ "auth": { "account": { "currentUser": user } } }).to_string();
    let (view, folder) = (users.join(&name), users.join(name));
    blocking::run(&users, move |users| fill(users, &folder, &sign_in))
        .await?
        .map_err(|error| unusable(format!("cannot write {}: {error}", view.display())))?;
    Ok(view)
}

fn fill(users: &Path, view: &Path, sign_in: &str) -> io::Result<()> {
    files::create_private_dir(view)?;
    for name in LASTING_FOLDERS {
        files::create_private_dir(&users.join(name))?;
    }
    if !files::exists(&users.join(SETTINGS_FILE)) {
        files::write_if_changed(&users.join(SETTINGS_FILE), b"{}", 0o600)?;
    }
    for entry in fs::read_dir(users)? {
        let name = entry?.file_name();
        let name = name.to_string_lossy();
        if !NOT_SHARED.iter().any(|start| name.starts_with(start)) {
            let linked = files::relink(&users.join(&*name), view, &name);
            // Without the rest azd only downloads or works out something again.
            if name == SETTINGS_FILE && !files::exists(&view.join(SETTINGS_FILE)) {
                linked?;
            }
        }
    }
    files::write_if_changed(&view.join(AZD_SIGN_IN_FILE), sign_in.as_bytes(), 0o600)
}
