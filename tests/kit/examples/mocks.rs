//! The mocks of docs/tutorial.md: `cargo run --example mocks -- FOLDER`.
//!
//! It writes `FOLDER/env`, which points a shell's Terraform and azbroker at the mocks, and serves until it is ended.
//! The metadata service answers as on a CI runner. While `FOLDER/laptop` exists, it never answers.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "tests have no event loop to block, and set up their own files and variables"
)]

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("the mocks need Linux, where Terraform reads SSL_CERT_FILE");
}

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use kit::*;

    let folder = std::env::args().nth(1).ok_or("usage: mocks FOLDER")?;
    let folder = std::path::absolute(folder)?;
    let cloud = rig::Cloud::on_any_network();
    let imds = ManagedIdentity::imds([Identity::system()]);

    let variables = [
        (
            "ARM_METADATA_HOSTNAME",
            format!("127.0.0.1:{}", cloud.arm.port()),
        ),
        ("ARM_MSI_ENDPOINT", imds.url() + TOKEN_PATH),
        ("ARM_TENANT_ID", TENANT.into()),
        ("ARM_SUBSCRIPTION_ID", SUBSCRIPTION.into()),
        ("AZBROKER_IMDS_URL", imds.url()),
        ("AZBROKER_AUTHORITY", cloud.entra.url()),
        ("AZBROKER_ARM_URL", cloud.arm.url()),
        ("AZBROKER_GRAPH_URL", cloud.graph.url()),
        // The reader's own sign-ins would outrank the mock's managed identity.
        ("AZURE_CONFIG_DIR", "$PWD/.azure".into()),
        ("AZD_CONFIG_DIR", "$PWD/.azd".into()),
        ("SSL_CERT_FILE", "$PWD/ca.pem".into()),
    ];
    let lines = variables.map(|(name, value)| format!("export {name}=\"{value}\"\n"));
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join("ca.pem"), ca_pem())?;
    std::fs::write(folder.join("env"), lines.concat())?;
    println!("The mocks are up. Ctrl-C ends them.");

    let mut was_laptop = false;
    loop {
        let is_laptop = folder.join("laptop").exists();
        if is_laptop && !was_laptop {
            imds.fail(Fault::Silent);
        } else if was_laptop && !is_laptop {
            imds.heal();
        }
        was_laptop = is_laptop;
        std::thread::sleep(millis(10));
    }
}
