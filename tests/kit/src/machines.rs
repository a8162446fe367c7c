//! The machines that tests run on. Each is a sandbox and the mocks that it is signed in to.

use crate::*;

/// `az` is signed in as a person.
pub fn laptop() -> (Sandbox, FakeAz) {
    let mut sandbox = Sandbox::new();
    let az = sandbox.signed_in_az();
    (sandbox, az)
}

/// An Azure machine with a system-assigned identity and two user-assigned ones.
pub fn virtual_machine() -> (Sandbox, ManagedIdentity) {
    let mut sandbox = Sandbox::new();
    let identities = [
        Identity::system(),
        Identity::assigned(1),
        Identity::assigned(2),
    ];
    let imds = ManagedIdentity::imds(identities);
    sandbox.attach(&imds).set("AZBROKER_PLATFORM", "azure");
    (sandbox, imds)
}

/// A CI runner that holds a client secret.
pub fn runner() -> (Sandbox, Entra) {
    let mut sandbox = Sandbox::new();
    let entra = Entra::start();
    sandbox.attach(&entra).use_secret(&Identity::app());
    (sandbox, entra)
}

pub fn emulated() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("AZBROKER_SOURCE", "emulator");
    sandbox
}

/// A machine that knows the application's ids and holds no credential yet.
/// Entra has the certificate `client.crt`.
pub fn application() -> (Sandbox, Entra) {
    let (mut sandbox, entra) = (Sandbox::new(), Entra::start());
    entra.change_app(|app| app.certificates = vec![certificate_der(&fixture("client.crt"))]);
    sandbox.attach(&entra).name_client(&Identity::app());
    (sandbox, entra)
}

/// A CI runner with a client secret, and the ARM that lists its subscriptions.
pub fn runner_with_arm() -> (Sandbox, Entra, Arm) {
    let ((mut sandbox, entra), arm) = (application(), Arm::start());
    sandbox.attach(&arm).use_secret(&Identity::app());
    (sandbox, entra, arm)
}

/// A virtual machine with a managed identity and no `az`.
pub fn virtual_machine_with_arm() -> (Sandbox, ManagedIdentity, Arm) {
    let (imds, arm) = (ManagedIdentity::imds([Identity::system()]), Arm::start());
    let mut sandbox = Sandbox::new();
    sandbox.attach(&imds).attach(&arm);
    sandbox.set("AZBROKER_PLATFORM", "azure");
    (sandbox, imds, arm)
}

/// One person is signed in to `az`, with two subscriptions at home and one in the other tenant.
pub fn laptop_in_two_tenants() -> (Sandbox, FakeAz) {
    let mut sandbox = Sandbox::new();
    let (az, person) = (sandbox.az(), Identity::person());
    az.log_in_to([
        Account::new(SUBSCRIPTION, person.clone()),
        Account::new(SECOND_SUBSCRIPTION, person.clone()),
        Account::new(OTHER_TENANT_SUBSCRIPTION, person.in_tenant(OTHER_TENANT)),
    ]);
    (sandbox, az)
}

pub const SETTINGS_FILE: &str = "home/.config/azbroker/config.toml";

pub fn profile_folder(sandbox: &Sandbox, name: &str) -> std::path::PathBuf {
    sandbox.path(&format!(
        "home/.local/share/azbroker/profiles/{name}/.azure"
    ))
}

/// The user's own az is `Identity::person`. The profile `admin` is another person, and `deploy` an application.
pub fn with_profiles() -> (Sandbox, FakeAz, Entra) {
    let ((mut sandbox, az), entra) = (laptop(), Entra::start());
    sandbox
        .attach(&entra)
        .set("XDG_DATA_HOME", "")
        .write("home/.config/azbroker/secret", CLIENT_SECRET);
    az.log_in_at(
        &profile_folder(&sandbox, "admin"),
        Account::new(SECOND_SUBSCRIPTION, Identity::other_person()),
    );
    let (admin, client) = (Identity::other_person(), Identity::app().client_id);
    sandbox.write(SETTINGS_FILE, format!("[profiles.admin]\naccount = {:?}\n\n[profiles.deploy]\ntenant_id = {TENANT:?}\nclient_id = {client:?}\nclient_secret_file = 'secret'\n", admin.name()));
    (sandbox, az, entra)
}
