//! The file of `token --keep`. We replace or remove it only while it holds what a keeper wrote.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::env::{Env, stable_hash};
use crate::model::{Failure, Reason, TOKEN_LIMIT};
use crate::os::{blocking, files, text};

/// The hashes of what the file held before our last write, and after it.
type Marks = [u32; 2];

pub(super) struct KeptFile {
    /// Where the user's path leads, so that a link stays a link.
    pub path: PathBuf,
    marks: Cell<Marks>,
    /// It has the marks too, by which the next keeper knows the file of one that was killed.
    record: Option<PathBuf>,
    /// Two processes of two identities would take turns in the file.
    _claim: Option<File>,
}

impl KeptFile {
    pub(super) async fn claim(path: &Path, env: &Env) -> Result<Self, Failure> {
        let claims = env.data_folder().map(|ours| ours.join("kept"));
        let claimed = blocking::run(path, move |path| claim(path, claims)).await?;
        claimed.map_err(|error| {
            Failure::usage(
                format!("cannot keep a token in {}: {error}", path.display()),
                "name a new file, in a folder that you can write",
            )
            .because(Reason::WrongSetting)
        })
    }

    /// It replaces the file by a rename, and makes it again if it has been deleted.
    pub(super) async fn write(&self, content: &str) -> Result<(), Failure> {
        let (content, record, known) = (content.to_owned(), self.record.clone(), self.marks.get());
        let old = self
            .change("write", move |path| mark_if_ours(path, known))
            .await?;
        let marks = [old, stable_hash(content.as_bytes())];
        self.marks.set(marks);
        self.change("write", move |path| {
            if let Some(record) = record {
                drop(files::write_if_changed(
                    &record,
                    &serde_json::to_vec(&marks)?,
                    0o600,
                ));
            }
            files::write_if_changed(path, content.as_bytes(), 0o600)
        })
        .await
    }

    pub(super) async fn remove(&self) -> Result<(), Failure> {
        let marks = self.marks.get();
        let remove = move |path: &Path| {
            mark_if_ours(path, marks).map_or(Ok(()), |_| files::remove_if_there(path))
        };
        self.change("remove", remove).await
    }

    async fn change<T: Send + 'static>(
        &self,
        verb: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        blocking::run(&self.path, work).await?.map_err(|error| {
            Failure::system(
                format!("cannot {verb} {}: {error}", self.path.display()),
                "check that you can write its folder, and that the disk is not full",
            )
        })
    }
}

/// The hash of the file's content. Fails unless it is missing, is empty, or has one of the `marks`.
fn mark_if_ours(path: &Path, marks: Marks) -> io::Result<u32> {
    let content = match text::read(path, 2 * TOKEN_LIMIT as u64) {
        Err(error) if files::is_missing(&error) => String::new(),
        read => read?,
    };
    let mark = stable_hash(content.as_bytes());
    if content.is_empty() || marks.contains(&mark) {
        return Ok(mark);
    }
    Err(io::Error::other(
        "it holds something else, which would be lost",
    ))
}

/// `claims` is the folder for our locks, which cannot be on a file that is replaced.
fn claim(path: &Path, claims: Option<PathBuf>) -> io::Result<KeptFile> {
    let path = text::follow_links(path)?;
    let (folder, name) =
        (path.parent().zip(path.file_name())).ok_or(io::ErrorKind::IsADirectory)?;
    let path = dunce::canonicalize(folder)?.join(name);
    let name = format!("{:08x}", stable_hash(path.as_os_str().as_encoded_bytes()));
    let own =
        (claims.map(|all| all.join(name))).filter(|own| files::create_private_dir(own).is_ok());
    let lock = own
        .as_ref()
        .and_then(|own| files::try_lock_folder(own).ok());
    if let Some(None) = lock {
        return Err(io::Error::other(
            "another `azbroker token --keep` is keeping it",
        ));
    }
    let record = own.map(|own| own.join("marks"));
    let recorded = record
        .as_ref()
        .and_then(|it| serde_json::from_str(&text::read(it, 64).ok()?).ok());
    mark_if_ours(&path, recorded.unwrap_or_default())?;
    // What a killed keeper has left may be another identity's.
    files::remove_if_there(&path)?;
    Ok(KeptFile {
        path,
        marks: Cell::default(),
        record,
        _claim: lock.flatten(),
    })
}
