//! A credential that a variable holds, or that a variable or a setting names.

use std::io;
use std::path::{Path, PathBuf};

use super::Machine;
use crate::config::setting;
use crate::env::{Env, Ledger};
use crate::model::{Code, Failure, Reason, Secret};
use crate::os::{blocking, text};
use crate::vars::{self, CredentialKind, Role};

const FILE_LIMIT: u64 = 256 * 1024;

/// A file is read again for each exchange, so a rotation needs no restart.
#[derive(Clone, Debug)]
pub(crate) struct Credential {
    pub variable: &'static str,
    held: Held,
}

#[derive(Clone, Debug)]
enum Held {
    Value(Secret),
    File(PathBuf),
}

impl Credential {
    /// A setting outranks the variables.
    pub(crate) fn find(machine: &Machine, kind: CredentialKind) -> Option<Self> {
        let Machine { env, settings, .. } = machine;
        let (declared, file) = match kind {
            CredentialKind::Certificate => (
                setting::client_certificate_file,
                &settings.client_certificate_file,
            ),
            CredentialKind::ClientSecret => {
                (setting::client_secret_file, &settings.client_secret_file)
            }
            _ => (setting::oidc_token_file, &settings.oidc_token_file),
        };
        if let Some(path) = file {
            return Some(Self {
                variable: declared.name,
                held: Held::File(path.clone()),
            });
        }
        let variable = env.first(vars::holding(kind))?;
        let held = if vars::has_role(variable, Role::File) {
            Held::File(env.path(variable)?)
        } else {
            Held::Value(env.secret(variable)?)
        };
        Some(Self { variable, held })
    }

    pub(crate) async fn text(&self) -> Result<Secret, Failure> {
        match &self.held {
            Held::Value(secret) => Ok(secret.clone()),
            Held::File(path) => self.read(path, read_secret).await,
        }
    }

    pub(crate) async fn bytes(&self) -> Result<Vec<u8>, Failure> {
        match &self.held {
            Held::Value(secret) => Ok(secret.expose().into()),
            Held::File(path) => {
                self.read(path, |path| text::read_bytes(path, FILE_LIMIT))
                    .await
            }
        }
    }

    async fn read<T: Send + 'static>(
        &self,
        path: &Path,
        read: fn(&Path) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let outcome = blocking::run(path, read).await;
        let outcome = outcome.map_err(|stalled| Failure::from(stalled).within(self.variable))?;
        // This error leaves out the path, because people paste the credential itself into such variables.
        outcome.map_err(|error| {
            Failure::upstream(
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

/// A source whose variables `exec` or `env` took out of this environment is broken, not absent.
pub(crate) fn refuse_if_removed<'a>(
    env: &Env,
    variables: impl IntoIterator<Item = &'a str>,
) -> Result<(), Failure> {
    let (ledger, mut removed) = (Ledger::of(env), Vec::from_iter(variables));
    removed.retain(|name| ledger.removed.contains(*name));
    if removed.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "`azbroker env` or `azbroker exec` removed {} from this environment",
        removed.join(" and ")
    );
    let fix =
        "start the broker before `azbroker env` or in a fresh shell, or set the variables again";
    Err(Failure::new(Code::NoCredential, cause, fix).because(Reason::VariablesRemoved))
}
