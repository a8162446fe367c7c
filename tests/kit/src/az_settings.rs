//! The settings that keep the real Azure CLI on loopback.

use crate::*;

/// Writes what `az cloud register`, `az cloud set` and `az config set` would.
pub fn point_real_az(sandbox: &Sandbox, version: &str, authority: &str, arm: &str, graph: &str) {
    let clouds = format!(
        "[Mock]\n\
         endpoint_active_directory = {authority}\n\
         endpoint_active_directory_resource_id = {arm}\n\
         endpoint_resource_manager = {arm}\n\
         endpoint_microsoft_graph_resource_id = {graph}\n\
         suffix_acr_login_server_endpoint = .azurecr.io\n"
    );
    sandbox.write("home/.azure/clouds.config", clouds);
    let config = "[cloud]\nname = Mock\n\n\
                  [core]\ncollect_telemetry = no\ninstance_discovery = no\nfirst_run = yes\n";
    sandbox.write("home/.azure/config", config);
    // Without this, the first run looks for updates.
    let checked = json!({"versions": {"core": {"local": version}}});
    sandbox.write("home/.azure/versionCheck.json", checked.to_string());
}
