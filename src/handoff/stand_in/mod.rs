//! The programs that this binary stands in for, and the folders that put them first on `PATH`.

mod folders;
mod list;
mod run_folder;

use std::path::PathBuf;

pub(crate) use folders::{backstop_folder, lasting_folder};
pub(crate) use list::{called, without_batch_file};
pub(crate) use run_folder::RunFolder;

use crate::env::Env;
use crate::model::Failure;

pub(crate) async fn folder_of_run() -> Result<RunFolder, Failure> {
    RunFolder::new(&Env::default()).await
}

pub(crate) fn backstop(env: &Env) -> Option<PathBuf> {
    backstop_folder(env).ok()
}
