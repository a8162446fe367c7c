//! The programs that this binary stands in for, and the folders that put them first on `PATH`.

mod copies;
mod folders;
mod list;
mod run_folder;

pub(crate) use copies::install_copies;
pub(crate) use folders::{backstop_folder, lasting_folder};
pub(crate) use list::{called, without_batch_file, wrapped_programs};
pub(crate) use run_folder::RunFolder;
