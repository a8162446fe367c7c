//! The files that the settings name, and the key that this shell hands to tools.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::report::{Check, Level};
use crate::cli::context::Context;
use crate::client::Client;
use crate::config::{Callers, Settings, read_key};
use crate::handoff::environment::{URL, exported_key};
use crate::token::{Code, Failure};

pub fn key_file(settings: &Settings) -> Option<Check> {
    let failure = read_key(settings.key_file.as_deref()?).err()?;
    Some(Check::new(
        "key",
        Level::Problem,
        failure.cause(),
        failure.fix(),
    ))
}

/// Our own commands prefer `key_file`, but tools send `IDENTITY_HEADER` as it stands.
pub async fn exported_header(context: &Context) -> Option<Check> {
    let (env, settings) = (&context.env, &context.settings);
    let url = env.text(URL).filter(|_| settings.key_file.is_some())?;
    let same_user = context.callers() == Callers::SameUser;
    let key = exported_key(env, &url)?;
    let client = Client::new(&url, Some(key), same_user, settings.request_timeout).ok()?;
    let failure = Failure::from(client.account().await.err()?);
    (failure.code == Code::NotAdmitted).then(|| {
        let message = format!(
            "the broker refuses the IDENTITY_HEADER that tools send: {}",
            failure.cause()
        );
        Check::new("key", Level::Problem, message, failure.fix())
    })
}

pub fn audit_log(settings: &Settings) -> Option<Check> {
    let path = settings.audit_log.as_deref()?;
    let error = can_append(path).err()?;
    Some(Check::new(
        "audit-log",
        Level::Problem,
        format!(
            "the audit log {} cannot be written, so its lines would be lost: {error}",
            path.display()
        ),
        "make its folder and give this user the right to write there, or change audit_log",
    ))
}

/// Creates no log, which could get the wrong owner.
fn can_append(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Ok(found) if found.is_file() || found.is_dir() => {
            OpenOptions::new().append(true).open(path).map(drop)
        }
        // Opening and closing a pipe would end its reader.
        Ok(_) => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let folder = path
                .parent()
                .filter(|folder| !folder.as_os_str().is_empty());
            let trial = tempfile::tempfile_in(folder.unwrap_or(Path::new(".")));
            trial.map(drop).map_err(|error| error.kind().into())
        }
        Err(error) => Err(error),
    }
}
