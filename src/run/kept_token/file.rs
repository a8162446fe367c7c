//! The file of `token --keep`. It is ours alone while we keep it, and is never one that holds anything else.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::env::{Env, stable_hash};
use crate::model::{Failure, Reason, TOKEN_LIMIT};
use crate::os::{blocking, files, text};

pub(super) struct KeptFile {
    /// Where the user's path leads, so that a link stays a link.
    pub path: PathBuf,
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

    /// It replaces the file by a rename, and makes it again if it has been deleted or changed.
    pub(super) async fn write(&self, content: &str) -> Result<(), Failure> {
        let content = content.to_owned();
        let write = move |path: &Path| files::write_if_changed(path, content.as_bytes(), 0o600);
        self.change("write", write).await
    }

    pub(super) async fn remove(&self) -> Result<(), Failure> {
        self.change("remove", files::remove_if_there).await
    }

    async fn change(
        &self,
        verb: &str,
        work: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Failure> {
        blocking::run(&self.path, work).await?.map_err(|error| {
            Failure::system(
                format!("cannot {verb} {}: {error}", self.path.display()),
                "check that you can write its folder, and that the disk is not full",
            )
        })
    }
}

/// `claims` is the folder for our locks, which cannot be on a file that is replaced.
fn claim(path: &Path, claims: Option<PathBuf>) -> io::Result<KeptFile> {
    let path = text::follow_links(path)?;
    let (folder, name) =
        (path.parent().zip(path.file_name())).ok_or(io::ErrorKind::IsADirectory)?;
    let path = dunce::canonicalize(folder)?.join(name);
    let lock = claims.and_then(|all| {
        let own = all.join(format!(
            "{:08x}",
            stable_hash(path.as_os_str().as_encoded_bytes())
        ));
        files::create_private_dir(&own).ok()?;
        files::try_lock_folder(&own).ok()
    });
    if let Some(None) = lock {
        return Err(io::Error::other(
            "another `azbroker token --keep` is keeping it",
        ));
    }
    // A keeper that was killed leaves one line with a token.
    let is_leftover = |text: &str| text.lines().count() == 1 && text.contains("eyJ");
    match text::read(&path, 2 * TOKEN_LIMIT as u64) {
        Ok(text) if text.is_empty() || is_leftover(&text) => files::remove_if_there(&path)?,
        Ok(_) => {
            return Err(io::Error::other(
                "it holds something else, which would be lost",
            ));
        }
        Err(error) if files::is_missing(&error) => {}
        Err(error) => return Err(error),
    }
    let _claim = lock.flatten();
    Ok(KeptFile { path, _claim })
}
