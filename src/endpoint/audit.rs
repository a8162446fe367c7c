//! `audit_log`: one JSON line for each token served or refused. A token goes out only after its line has.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

use super::caller::Program;
use super::request::{Attempt, Received};
use crate::broker::Grant;
use crate::config::{Callers, Settings};
use crate::model::{Failure, Id, Principal, ProfileName, Reason, Resource, RunId};
use crate::os::blocking::{self, inspect_system};
use crate::os::files::append_private;
use crate::os::socket_owner::Owners;
use crate::protocol::LENT_TO_HEADER;

/// A request that has used up its time still gets this long for its line.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Audit {
    /// The log of the endpoint itself, which gets every line. A profile's gets that profile's too.
    own: Option<PathBuf>,
    /// The run that the endpoint belongs to.
    run: Option<RunId>,
    files: Mutex<HashMap<PathBuf, Arc<LogFile>>>,
    owners: Owners,
}

#[derive(Default)]
struct LogFile {
    /// This is true from the first lost line to the next good write, so an outage is reported once.
    is_failing: AtomicBool,
    /// A pipe stays open, since closing it would end its reader.
    stream: Mutex<Option<File>>,
}

#[derive(Default, Serialize)]
struct Line<'a> {
    time: String,
    caller: Option<SocketAddr>,
    program: Option<String>,
    pid: Option<u32>,
    run: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lent_to: Option<&'a str>,
    profile: Option<&'a ProfileName>,
    admitted_by: Option<&'static str>,
    principal: Option<&'a Principal>,
    resource: Option<&'a str>,
    asked_tenant: Option<&'a Id>,
    asked_identity: Option<&'a str>,
    outcome: &'static str,
}

impl Audit {
    /// Fails if the endpoint's own log cannot be opened. This call blocks.
    pub(crate) fn open(
        own: Option<PathBuf>,
        run: Option<RunId>,
        owners: Owners,
    ) -> Result<Self, Failure> {
        let audit = Self {
            own,
            run,
            files: Mutex::default(),
            owners,
        };
        if let Some(path) = &audit.own {
            let file = audit.file(path);
            let opened = blocking::wait(path, move |path| file.append(path, b""));
            let opened = opened.map_err(io::Error::from).flatten();
            opened.map_err(|error| cannot_write(path, &error).because(Reason::WrongSetting))?;
        }
        Ok(audit)
    }

    pub(crate) fn is_on_for(&self, attempt: &Attempt<'_>) -> bool {
        self.own.is_some() || attempt.log_of_profile().is_some()
    }

    pub(crate) async fn record(
        &self,
        attempt: &Attempt<'_>,
        outcome: Result<&Grant, &Failure>,
    ) -> Result<(), Failure> {
        let line = self.line(attempt, outcome).await;
        let mut paths = Vec::from_iter(attempt.log_of_profile().into_iter().chain(&self.own));
        paths.dedup();
        for path in paths {
            let patience = (attempt.deadline - Instant::now()).max(LEAST_PATIENCE);
            let (file, line) = (self.file(path), line.clone());
            let writer = Arc::clone(&file);
            let written =
                blocking::run_within(patience, path, move |path| writer.append(path, &line));
            let written = written.await.map_err(io::Error::from).flatten();
            let was_failing = file.is_failing.swap(written.is_err(), Relaxed);
            if let Err(error) = written {
                let failure = cannot_write(path, &error);
                if !was_failing {
                    tracing::error!(path = %path.display(), "{failure}, so tokens are refused");
                }
                return Err(failure);
            }
        }
        Ok(())
    }

    async fn line(&self, attempt: &Attempt<'_>, outcome: Result<&Grant, &Failure>) -> Vec<u8> {
        let (request, ask) = (attempt.request, attempt.ask.as_ref());
        let program = self.program(request).await;
        let placed_in = request
            .connection
            .caller
            .get()
            .and_then(|caller| caller.run());
        let broker = attempt.broker();
        let named = request
            .named_profile()
            .ok()
            .flatten()
            .map(|profile| profile.name);
        // On the standard port, a caller that a run refuses may be anyone's.
        let run = if request.connection.is_routed && outcome.is_err() {
            placed_in
        } else {
            self.run.or(placed_in)
        };
        let line = Line {
            caller: Some(request.ends().0),
            pid: program.as_ref().map(|program| program.pid),
            program: program.and_then(|program| program.name),
            run: run.map(|run| run.to_string()),
            lent_to: lent_to(attempt),
            profile: named.as_ref().or(broker.settings().profile.as_ref()),
            admitted_by: attempt.admitted_by.map(Into::into),
            resource: ask.map(|ask| ask.resource.as_str()),
            asked_tenant: ask.and_then(|ask| ask.tenant.as_ref()),
            asked_identity: ask.and_then(|ask| Some(ask.selector.as_ref()?.value())),
            ..Line::of(outcome)
        };
        line.to_bytes()
    }

    /// It is looked up once for each connection. A router opens one for each request that it relays.
    pub(super) async fn program(&self, request: &Received<'_>) -> Option<Program> {
        let connection = request.connection;
        if connection.program.get().is_none() && connection.is_from_this_machine() {
            let (owners, (peer, local)) = (self.owners.clone(), request.ends());
            let search = move || Program::of(owners.peer_process(local, peer, &[])?);
            drop(connection.program.set(inspect_system(search).await.ok()?));
        }
        connection.program.get()?.clone()
    }

    fn file(&self, path: &Path) -> Arc<LogFile> {
        Arc::clone(self.files.lock().entry(path.into()).or_default())
    }
}

/// Records a token that a command gets for itself, with no endpoint in between.
pub(crate) async fn record_own_token(
    settings: &Settings,
    resource: &Resource,
    outcome: Result<&Grant, &Failure>,
) -> Result<(), Failure> {
    let path = match settings.audit_log.as_deref() {
        None => return Ok(()),
        // The token itself goes there.
        Some(path) if path == Path::new("/dev/stdout") => Path::new("/dev/stderr"),
        Some(path) => path,
    };
    let line = Line {
        program: Some(env!("CARGO_PKG_NAME").into()),
        pid: Some(std::process::id()),
        profile: settings.profile.as_ref(),
        resource: Some(resource.as_str()),
        ..Line::of(outcome)
    };
    let line = line.to_bytes();
    let written = blocking::run(path, move |path| LogFile::default().append(path, &line)).await?;
    written.map_err(|error| cannot_write(path, &error))
}

impl<'a> Line<'a> {
    fn of(outcome: Result<&'a Grant, &Failure>) -> Self {
        Self {
            time: format!("{:.3}", jiff::Timestamp::now()),
            principal: outcome.ok().map(Grant::principal),
            outcome: outcome.map_or_else(|failure| failure.code.into(), |_| "served"),
            ..Self::default()
        }
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("an audit line has only text keys");
        line.push(b'\n');
        line
    }
}

impl LogFile {
    /// A file is opened each time, so that it can be rotated by renaming it.
    fn append(&self, path: &Path, line: &[u8]) -> io::Result<()> {
        let mut stream = self.stream.lock();
        let mut log = stream.take().map_or_else(|| append_private(path), Ok)?;
        let before = log.metadata()?;
        if !before.is_file() {
            log.write_all(line)?;
            *stream = Some(log);
            return Ok(());
        }
        // Half a line, left by a full disk, would spoil the next one too.
        log.write_all(line)
            .inspect_err(|_| drop(log.set_len(before.len())))
    }
}

/// Only a caller that has the key is believed.
fn lent_to<'a>(attempt: &'a Attempt<'_>) -> Option<&'a str> {
    if attempt.admitted_by != Some(Callers::Key) {
        return None;
    }
    attempt
        .request
        .head
        .headers
        .get(LENT_TO_HEADER)?
        .to_str()
        .ok()
}

fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    Failure::system(
        format!("cannot write the audit log {}: {error}", path.display()),
        "make its folder, give it room, or set audit_log to a file that you can write",
    )
}
