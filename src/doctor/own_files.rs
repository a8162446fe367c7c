//! The files that the settings name or that we have written, and the key that this shell hands to tools.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::report::{Check, Level};
use crate::client::Link;
use crate::config::{Settings, SettingsFile, read_key};
use crate::model::{Code, Failure};
use crate::os::blocking;
use crate::run::Context;
use crate::setup::{self, Stale};

pub(crate) fn key_file(settings: &Settings) -> Option<Check> {
    let failure = read_key(settings.key_file.as_deref()?).err()?;
    Some(Check::new(
        "key",
        Level::Problem,
        failure.cause(),
        failure.fix(),
    ))
}

/// Our own commands prefer `key_file`, but tools send `IDENTITY_HEADER` as it stands.
pub(crate) async fn exported_header(context: &Context) -> Option<Check> {
    context.settings.key_file.as_ref()?;
    let exported = Link::from_env(&context.env)?.key?;
    let link = Link {
        key: Some(exported),
        ..context.link().ok()??
    };
    let client = link.client(context.settings.request_timeout).ok()?;
    let failure = Failure::from(client.account().await.err()?);
    (failure.code == Code::NotAdmitted).then(|| {
        let message = format!(
            "the broker refuses the IDENTITY_HEADER that tools send: {}",
            failure.cause()
        );
        Check::new("key", Level::Problem, message, failure.fix())
    })
}

/// The service and the helpers break silently when an upgrade moves this program.
pub(crate) async fn stale_entries(context: &Context) -> Vec<Check> {
    let (flags, own) = (context.flags.clone(), context.own.clone());
    let read = move |_: &Path| SettingsFile::read(&flags, &own);
    let Ok(file) = blocking::run(Path::new("the settings file"), read).await else {
        return Vec::new();
    };
    let mut stale = setup::stale_entries(&file, &context.env).await;
    // The helpers look for their profiles in the usual settings file.
    stale.retain(|entry| entry.missing_profile.is_none() || context.flags.config.is_none());
    let check = |entry: Stale| Check::new("setup", Level::Problem, entry.cause, entry.fix);
    stale.into_iter().map(check).collect()
}

pub(crate) async fn audit_log(settings: &Settings) -> Option<Check> {
    let path = settings.audit_log.as_deref()?;
    let error = blocking::run(path, can_append)
        .await
        .map_err(io::Error::from)
        .flatten()
        .err()?;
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

/// It does not create the log, because that could give it the wrong owner.
#[allow(
    clippy::disallowed_methods,
    reason = "it is called through `blocking::run`"
)]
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
