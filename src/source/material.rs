//! The variables that hold credentials, and the reading of them.

use std::io;
use std::path::{Path, PathBuf};

use crate::config::Env;
use crate::os::text;
use crate::token::{Code, Failure, Secret};

const FILE_LIMIT: u64 = 256 * 1024;

/// Variables in order of rank. One whose name ends in `_PATH` or `_FILE` names a file.
pub const CERTIFICATE: &[&str] = &[
    "ARM_CLIENT_CERTIFICATE",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "AZURE_CLIENT_CERTIFICATE",
    "AZURE_CLIENT_CERTIFICATE_PATH",
];
pub const CERTIFICATE_PASSWORD: &[&str] = &[
    "ARM_CLIENT_CERTIFICATE_PASSWORD",
    "AZURE_CLIENT_CERTIFICATE_PASSWORD",
];
pub const SECRET: &[&str] = &[
    "ARM_CLIENT_SECRET",
    "ARM_CLIENT_SECRET_FILE_PATH",
    "AZURE_CLIENT_SECRET",
];
pub const ASSERTION: &[&str] = &[
    "ARM_OIDC_TOKEN_FILE_PATH",
    "AZURE_FEDERATED_TOKEN_FILE",
    "ARM_OIDC_TOKEN",
    "AZURE_FEDERATED_TOKEN",
];
pub const OIDC_REQUEST: &[&str] = &["ARM_OIDC_REQUEST_URL", "ARM_OIDC_REQUEST_TOKEN"];
pub const OIDC_SWITCH: &[&str] = &["ARM_USE_OIDC", "ARM_USE_AKS_WORKLOAD_IDENTITY"];
pub const IDENTITY_HOST: &[&str] = &[
    "IDENTITY_ENDPOINT",
    "IDENTITY_HEADER",
    "IDENTITY_SERVER_THUMBPRINT",
    "IMDS_ENDPOINT",
    "MSI_ENDPOINT",
    "MSI_SECRET",
];

/// Every variable by which a tool would sign in for itself.
pub const CREDENTIAL_VARIABLES: &[&[&str]] = &[
    CERTIFICATE,
    CERTIFICATE_PASSWORD,
    SECRET,
    ASSERTION,
    OIDC_REQUEST,
    OIDC_SWITCH,
    IDENTITY_HOST,
    &["AZURE_USERNAME", "AZURE_PASSWORD"],
];

/// The secret values in `env`, for masking what a child process says.
pub fn secrets_in(env: &Env) -> Vec<Secret> {
    let is_secret = |name: &&str| {
        [
            "_SECRET",
            "_PASSWORD",
            "_TOKEN",
            "ACCESSTOKEN",
            "_CERTIFICATE",
            "_HEADER",
            "_KEY",
        ]
        .iter()
        .any(|end| name.ends_with(end))
    };
    // Masking a short value would garble the text and hide nothing.
    env.names()
        .filter(is_secret)
        .filter_map(|name| env.secret(name))
        .filter(|secret| secret.expose().len() > 8)
        .collect()
}

/// A credential. A file is read again for each exchange, so a rotation needs no restart.
#[derive(Clone, Debug)]
pub struct Material {
    pub variable: &'static str,
    held: Held,
}

#[derive(Clone, Debug)]
enum Held {
    Value(Secret),
    File(PathBuf),
}

impl Material {
    pub fn find(env: &Env, variables: &[&'static str]) -> Option<Self> {
        let variable = env.first(variables)?;
        let held = if variable.ends_with("_PATH") || variable.ends_with("_FILE") {
            Held::File(env.path(variable)?)
        } else {
            Held::Value(env.secret(variable)?)
        };
        Some(Self { variable, held })
    }

    pub async fn text(&self) -> Result<Secret, Failure> {
        match &self.held {
            Held::Value(secret) => Ok(secret.clone()),
            Held::File(path) => self.read(path, read_secret).await,
        }
    }

    pub async fn bytes(&self) -> Result<Vec<u8>, Failure> {
        match &self.held {
            Held::Value(secret) => Ok(secret.expose().into()),
            Held::File(path) => {
                self.read(path, |path| text::read_bytes(path, FILE_LIMIT))
                    .await
            }
        }
    }

    /// Off the runtime's thread, as a network mount can stall. The path is not repeated in the
    /// error, because people paste the credential itself into such variables.
    async fn read<T: Send + 'static>(
        &self,
        path: &Path,
        read: fn(&Path) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let path = path.to_owned();
        let outcome = tokio::task::spawn_blocking(move || read(&path)).await;
        outcome
            .unwrap_or_else(|error| Err(io::Error::other(error)))
            .map_err(|error| {
                Failure::source(
                    format!("cannot read the file that {} names: {error}", self.variable),
                    "check its path, its mode and its content",
                )
            })
    }
}

fn read_secret(path: &Path) -> io::Result<Secret> {
    match text::read(path, FILE_LIMIT)?.trim() {
        "" => Err(io::Error::other("it is empty")),
        secret => Ok(Secret::new(secret)),
    }
}

/// A source whose material `exec` or `env` took out of this environment is broken, not absent.
pub fn refuse_if_removed(env: &Env, variables: &[&str]) -> Result<(), Failure> {
    let mut removed = env.removed();
    removed.retain(|name| variables.contains(&name.as_str()));
    if removed.is_empty() {
        return Ok(());
    }
    Err(Failure::new(
        Code::NoCredential,
        format!(
            "`azbroker env` or `azbroker exec` removed {} from this environment",
            removed.join(" and ")
        ),
        "start the broker before `azbroker env` or in a fresh shell, or set the variables again",
    ))
}
