//! Profiles for the real `az` that show one account, with the run's subscription as the default.

#![allow(
    clippy::disallowed_methods,
    reason = "each call is inside `blocking::run`"
)]

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::workspace::Workspace;
use crate::azcli::{AzFolder, BICEP_FOLDER, PROFILE_FILE, Profile, ProfileEntry};
use crate::config::Cloud;
use crate::model::{Account, Failure, Id, Kind, Subscription};
use crate::os::{blocking, files};

/// A view of the user's own folder, in which every other file is a link to theirs. So `az` shares
/// their sign-in and settings, but has no other account to use and cannot move their default.
pub(crate) async fn of_users(
    users: &AzFolder,
    profile: &Profile,
    default: &ProfileEntry,
    workspace: &Workspace,
) -> Result<PathBuf, Failure> {
    let own = profile
        .accounts
        .iter()
        .filter(|entry| entry.user == default.user);
    let content = profile_file(own.map(|entry| {
        let user = json!({ "name": entry.user.name, "type": entry.user.kind });
        stored(
            &entry.as_listed(),
            user,
            &profile.cloud,
            entry.id == default.id,
        )
    }));
    // az looks for a project's settings in folders that have the same name as its own.
    let view = workspace
        .view(&default.id)
        .join(users.path.file_name().unwrap_or_default());
    let list = |folder: &Path| {
        Vec::from_iter(
            folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name()),
        )
    };
    let (names, original, folder) = (
        blocking::run(&users.path, list).await?,
        users.path.clone(),
        view.clone(),
    );
    let make = move |_: &Path| {
        files::create_private_dir(&folder)?;
        // A link to a lock that has since been released would look held for ever.
        for name in names
            .iter()
            .filter(|name| *name != PROFILE_FILE && !name.to_string_lossy().contains("lock"))
        {
            drop(files::link(&original.join(name), &folder.join(name)));
        }
        drop(files::link_folder(
            &original.join(BICEP_FOLDER),
            &folder.join(BICEP_FOLDER),
        ));
        files::write_if_changed(&folder.join(PROFILE_FILE), content.as_bytes(), 0o600)
    };
    workspace.write(make).await.map(|()| view)
}

/// Some tools, such as Packer, read the default account from this file before they run `az`. There
/// is no token cache beside it, so the real `az` can do nothing with it. This call blocks.
pub(crate) fn write_signed_out_profile(
    folder: &Path,
    account: &Account,
    subscription: Option<&Id>,
    cloud: Cloud,
) -> io::Result<()> {
    let Some(tenant) = &account.principal.tenant_id else {
        return Ok(());
    };
    let kind = if account.kind == Kind::Person {
        "user"
    } else {
        "servicePrincipal"
    };
    let user = json!({ "name": account.user_name(), "type": kind });
    let mut entry = stored(
        &Subscription::unlisted(subscription.unwrap_or(tenant), tenant),
        user,
        cloud.az_name(),
        true,
    );
    // Otherwise the real az would hide the account, and not say that it is signed out.
    entry["state"] = "Enabled".into();
    files::create_private_dir(folder)?;
    files::write_if_changed(
        &folder.join(PROFILE_FILE),
        profile_file([entry].into_iter()).as_bytes(),
        0o600,
    )
}

fn stored(subscription: &Subscription, user: Value, cloud: &str, is_default: bool) -> Value {
    let mut entry = subscription.as_az_has_it(user, is_default);
    entry["environmentName"] = cloud.into();
    entry
}

/// `az` writes a byte order mark, and some readers insist on it.
fn profile_file(entries: impl Iterator<Item = Value>) -> String {
    format!(
        "\u{feff}{}",
        json!({ "subscriptions": Vec::from_iter(entries) })
    )
}
