//! Named identities.

mod cache;
mod change;
mod choice;
mod daemon;
mod learning;
mod login;
mod logout;
mod shells;
mod status;

use kit::*;

/// One profile's entry in `profiles --json`, or null.
fn profile(sandbox: &Sandbox, name: &str) -> Value {
    let all = sandbox.run(["profiles", "--json"]).json();
    let mut all = all.as_array().unwrap().iter();
    all.find(|it| it["name"] == name)
        .cloned()
        .unwrap_or_default()
}

/// Runs the command in backticks that a message offers, and that begins with `start`.
#[track_caller]
fn follow(sandbox: &Sandbox, said: &str, start: &str) -> Output {
    let mut quoted = said.split('`').skip(1).step_by(2);
    let command = quoted.find(|it| it.starts_with(start)).expect(said);
    sandbox.run(
        command
            .split(' ')
            .skip(1)
            .map(|word| word.trim_matches('\'')),
    )
}

/// An entry of az's profile.
fn entry(user: &str, subscription: &str, tenant: &str, is_default: bool) -> Value {
    let (name, user) = (
        format!("Mock {}", &subscription[..4]),
        json!({"name": user, "type": "user"}),
    );
    json!({"id": subscription, "name": name, "tenantId": tenant, "isDefault": is_default, "user": user})
}

fn write_entries(folder: &std::path::Path, entries: &[Value]) {
    std::fs::create_dir_all(folder).unwrap();
    let profile = json!({"subscriptions": entries}).to_string();
    std::fs::write(folder.join("azureProfile.json"), profile).unwrap();
}
