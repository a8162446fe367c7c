//! Profiles for the real `az` that show one account, with the run's subscription as the default.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::workspace::Workspace;
use crate::azcli::{AzFolder, BICEP_FOLDER, PROFILE_FILE, Profile, ProfileEntry, link_entries};
use crate::config::Cloud;
use crate::model::{Account, Failure, Id, Subscription};
use crate::os::files;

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
    let own = Vec::from_iter(own.map(ProfileEntry::with_its_user));
    let content = profile_file(&own, &Value::Null, &profile.cloud, &default.id);
    // az looks for a project's settings in folders that have the same name as its own.
    let view = workspace
        .profile("view", &default.id)
        .join(users.path.file_name().unwrap_or_default());
    let (original, folder) = (users.path.clone(), view.clone());
    let make = move |_: &Path| {
        files::create_private_dir(&folder)?;
        link_entries(&original, &folder, |name| name != PROFILE_FILE);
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
    let only = Subscription::unlisted(subscription.unwrap_or(tenant), tenant);
    let (id, user) = (only.id.clone(), super::user_of(account));
    let content = profile_file(&[only], &user, cloud.az_name(), &id);
    files::create_private_dir(folder)?;
    files::write_if_changed(&folder.join(PROFILE_FILE), content.as_bytes(), 0o600)
}

/// The text of a profile. Each account is `user`'s, unless it names its own.
pub(crate) fn profile_file(
    accounts: &[Subscription],
    user: &Value,
    cloud: &str,
    default: &Id,
) -> String {
    let stored = |account: &Subscription| {
        let mut entry = account.to_az_json(user.clone(), account.id == *default);
        entry["environmentName"] = cloud.into();
        // az hides an account whose state is not known.
        if account.is_enabled() {
            entry["state"] = "Enabled".into();
        }
        entry
    };
    // With no id, az would rewrite the file to add one, while another az may be reading it.
    let profile = json!({
        "installationId": uuid::Uuid::nil().to_string(),
        "subscriptions": Vec::from_iter(accounts.iter().map(stored)),
    });
    // az writes a byte order mark, and some readers insist on it.
    format!("\u{feff}{profile}")
}
