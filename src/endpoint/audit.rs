//! `audit_log`: one JSON line for each token served or refused.

use std::fs::File;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;

use super::connections::Connection;
use crate::broker::Grant;
use crate::config::Callers;
use crate::model::{Ask, Failure, Id, Principal};
use crate::os::blocking;
use crate::os::files::append_private;
use crate::os::spool::Spool;

pub(crate) struct Audit {
    spool: Arc<Spool>,
    file: Arc<LogFile>,
}

struct LogFile {
    path: PathBuf,
    lost: AtomicU64,
    /// This is true from the first lost line to the next good write, so an outage is reported once.
    failing: AtomicBool,
    /// A pipe stays open, since closing it would end its reader.
    stream: Mutex<Option<File>>,
}

/// A request, as far as it was understood.
pub(crate) struct Attempt<'a> {
    pub connection: &'a Connection,
    pub admitted_by: Option<Callers>,
    pub ask: Option<Ask>,
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    caller: SocketAddr,
    admitted_by: Option<&'static str>,
    principal: Option<&'a Principal>,
    resource: Option<&'a str>,
    asked_tenant: Option<&'a Id>,
    asked_identity: Option<&'a str>,
    outcome: &'static str,
}

impl Audit {
    pub(crate) fn new(path: &Path) -> Self {
        let file = Arc::new(LogFile {
            path: path.to_owned(),
            lost: 0.into(),
            failing: false.into(),
            stream: Mutex::default(),
        });
        let (sink, first) = (Arc::clone(&file), Arc::clone(&file));
        if let Err(stalled) = blocking::wait(path, move |_| first.append(b"")) {
            file.lose(0, &stalled.to_string());
        }
        Self {
            spool: Spool::new(move |lines| sink.append(lines)),
            file,
        }
    }

    pub(crate) fn record(&self, event: &Attempt<'_>, outcome: Result<&Grant, &Failure>) {
        let ask = event.ask.as_ref();
        let line = Line {
            time: format!("{:.3}", jiff::Timestamp::now()),
            caller: event.connection.peer,
            admitted_by: event.admitted_by.map(Into::into),
            principal: outcome.ok().map(Grant::principal),
            resource: ask.map(|ask| ask.resource.as_str()),
            asked_tenant: ask.and_then(|ask| ask.tenant.as_ref()),
            asked_identity: ask.and_then(|ask| Some(ask.selector.as_ref()?.value())),
            outcome: outcome.map_or_else(|failure| failure.code.into(), |_| "served"),
        };
        let mut line = serde_json::to_vec(&line).expect("an audit line has only text keys");
        line.push(b'\n');
        if !self.spool.push(&line) {
            self.file.lose(1, "it is too slow");
        }
    }

    pub(crate) fn lost(&self) -> u64 {
        self.file.lost.load(Relaxed)
    }

    pub(crate) fn finish(&self) {
        if !self.spool.drain() {
            self.file.lose(0, "it does not take the last lines");
        }
    }
}

impl LogFile {
    fn append(&self, lines: &[u8]) {
        match self.write(lines) {
            Ok(()) => self.failing.store(false, Relaxed),
            Err(error) => self.lose(
                memchr::memchr_iter(b'\n', lines).count(),
                &error.to_string(),
            ),
        }
    }

    /// A file is opened each time, so that it can be rotated by renaming it.
    fn write(&self, lines: &[u8]) -> io::Result<()> {
        let mut stream = self.stream.lock();
        let mut log = stream
            .take()
            .map_or_else(|| append_private(&self.path), Ok)?;
        let before = log.metadata()?;
        if !before.is_file() {
            log.write_all(lines)?;
            *stream = Some(log);
            return Ok(());
        }
        // Half a line, left by a full disk, would spoil the next one too.
        log.write_all(lines)
            .inspect_err(|_| drop(log.set_len(before.len())))
    }

    fn lose(&self, lines: usize, why: &str) {
        self.lost.fetch_add(lines as u64, Relaxed);
        if !self.failing.swap(true, Relaxed) {
            tracing::error!(path = %self.path.display(), "cannot write the audit log {:?}: {why}. Tokens are still served",
                self.path
            );
        }
    }
}
