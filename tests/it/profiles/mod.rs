//! Named identities.

mod choice;
mod login;

use kit::*;

const FILE: &str = "home/.config/azbroker/config.toml";

fn folder_of(sandbox: &Sandbox, name: &str) -> std::path::PathBuf {
    sandbox.path(&format!(
        "home/.local/share/azbroker/profiles/{name}/.azure"
    ))
}

/// The user's own az is `Identity::person`. The profile `admin` is another person, and `deploy` an application.
fn with_profiles() -> (Sandbox, FakeAz, Entra) {
    let ((mut sandbox, az), entra) = (laptop(), Entra::start());
    sandbox
        .attach(&entra)
        .set("XDG_DATA_HOME", "")
        .write("home/.config/azbroker/secret", CLIENT_SECRET);
    az.log_in_at(
        &folder_of(&sandbox, "admin"),
        Account::new(SECOND_SUBSCRIPTION, Identity::other_person()),
    );
    let (admin, client) = (Identity::other_person(), Identity::app().client_id);
    sandbox.write(FILE, format!("[profiles.admin]\naccount = {:?}\n\n[profiles.deploy]\ntenant_id = {TENANT:?}\nclient_id = {client:?}\nclient_secret_file = 'secret'\n", admin.name()));
    (sandbox, az, entra)
}
