//! What `job start` leaves running, and how `job stop` puts it away.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::handoff::ci::without_commands;
use crate::log::tell;
use crate::model::Failure;
use crate::os::process::table::ProcessId;
use crate::os::process::{ExitWatch, kill};
use crate::os::{blocking, files, text};
use crate::run::block_on;

/// How long a broker gets to finish the requests in flight, before it is killed.
const GRACE: Duration = Duration::from_secs(20);
const LOG_PREFIX: &str = "azbroker-job-";
const LARGEST_LOG: u64 = 64 * 1024 * 1024;

/// `AZBROKER_JOB` holds a list of these.
#[derive(Serialize, Deserialize)]
pub(super) struct SignIn {
    pub keeper: ProcessId,
    pub broker: ProcessId,
    pub log: Log,
}

/// The stderr of a keeper and its broker, which cannot have that of the step that started them.
#[derive(Serialize, Deserialize)]
pub(super) struct Log {
    path: PathBuf,
    /// How many of its bytes have been shown.
    shown: usize,
}

impl SignIn {
    pub(super) fn end(self) -> Result<(), Failure> {
        let cannot_end = |error: io::Error| {
            Failure::system(
                format!("cannot end the job's run: {error}"),
                "run `azbroker job stop` as the user who ran `job start`",
            )
        };
        kill(self.keeper).map_err(cannot_end)?;
        if self.broker.is_alive() {
            let broker = ExitWatch::new(self.broker.pid).map_err(cannot_end)?;
            if !block_on(async { Ok(timeout(GRACE, broker.exited()).await.is_ok()) })? {
                kill(self.broker).map_err(cannot_end)?;
            }
        }
        self.log.close();
        Ok(())
    }
}

impl Log {
    pub(super) fn create() -> Result<(Self, File), Failure> {
        let create = |folder: &Path| -> io::Result<_> {
            let mut builder = tempfile::Builder::new();
            let file = builder
                .prefix(LOG_PREFIX)
                .append(true)
                .tempfile_in(folder)?;
            Ok(file.keep()?)
        };
        let (file, path) = blocking::wait(&files::temp_dir(), create)?.map_err(cannot_log)?;
        Ok((Self { path, shown: 0 }, file))
    }

    /// Returns false if the log cannot be read. A step may have deleted it, which needs no notice.
    pub(super) fn show_news(&mut self) -> bool {
        let read = |path: &Path| text::read_bytes(path, LARGEST_LOG);
        match blocking::wait(&self.path, read).unwrap_or_else(|stalled| Err(stalled.into())) {
            Ok(all) => {
                let news = String::from_utf8_lossy(all.get(self.shown..).unwrap_or_default());
                drop(io::stderr().write_all(without_commands(&news).as_bytes()));
                self.shown = all.len();
                true
            }
            Err(error) if files::is_missing(&error) => false,
            Err(error) => {
                tell(format_args!("cannot show {}: {error}", self.path.display()));
                false
            }
        }
    }

    /// Shows the rest of the log and deletes it. One that cannot be shown stays, since it may hold audit lines.
    pub(super) fn close(mut self) {
        // The path comes from a variable, which must not make us show or delete any other file.
        let name = self.path.file_name().unwrap_or_default();
        if name.to_string_lossy().starts_with(LOG_PREFIX) && self.show_news() {
            drop(blocking::wait(&self.path, files::remove_if_there));
        }
    }
}

pub(super) fn cannot_log(error: impl Display) -> Failure {
    Failure::system(
        format!("cannot keep a log for the job's run: {error}"),
        format!(
            "set {} to a folder that you can write",
            files::TEMP_VARIABLE
        ),
    )
}
