//! The working folder and those above it, as links to all that Python cannot import.
//!
//! A version manager's shim picks a program by files such as `.tool-versions` there. But `az` is
//! started as `python -m`, which would load a cloned repository's modules from the folder itself.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files;

const MOST_ENTRIES: usize = 1000;
const MODULE_EXTENSIONS: [&str; 5] = ["py", "pyc", "pyw", "pyd", "so"];

/// The copy is deleted when this value is dropped.
pub(crate) struct InertCopy {
    /// The counterpart of the working folder.
    pub folder: PathBuf,
    _top: tempfile::TempDir,
}

impl InertCopy {
    /// `az` also takes settings, which can name extensions, from any folder called `settings_name`
    /// in or above its own. So those are left out, and no other user may write above `parent`.
    pub(crate) fn of_working_folder(parent: &Path, settings_name: &OsStr) -> io::Result<Self> {
        files::create_private_dir(parent)?;
        let (working, top) = (
            std::env::current_dir()?,
            files::private_temp_dir(parent, "shim-")?,
        );
        let mut folder = top.path().to_owned();
        for original in Vec::from_iter(working.ancestors()).into_iter().rev() {
            // No link takes this name, since it looks like a module.
            folder.push("below.py");
            fs::create_dir(&folder)?;
            for entry in fs::read_dir(original)
                .into_iter()
                .flatten()
                .flatten()
                .take(MOST_ENTRIES)
            {
                let (name, is_file) = (
                    entry.file_name(),
                    entry.file_type().is_ok_and(|kind| kind.is_file()),
                );
                if is_inert(&name, is_file) && !name.eq_ignore_ascii_case(settings_name) {
                    drop(files::link(&entry.path(), &folder.join(name)));
                }
            }
        }
        Ok(Self { folder, _top: top })
    }
}

/// No module's name begins with a dot. Any other folder, or link to one, could be a package.
fn is_inert(name: &OsStr, is_file: bool) -> bool {
    let extension = Path::new(name).extension().unwrap_or_default();
    let is_module = MODULE_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known));
    name.as_encoded_bytes().starts_with(b".") || (is_file && !is_module)
}
