//! Finding a program by its name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The program called `name` in `folder`. Callers walk `PATH` themselves, to bound the wait for each folder.
pub(crate) fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    find_program(&Path::new(".").join(folder).join(name), None)
}

/// Finds a program as a shell does: by its path, or else in the folders of `search_path`.
pub(super) fn find_program(program: &Path, search_path: Option<&OsStr>) -> Option<PathBuf> {
    // cmd sets this default too. Some tools start the stand-in `az` with hardly any variables.
    if cfg!(windows) && std::env::var_os("PATHEXT").is_none() {
        // SAFETY: Windows locks the environment, so any thread may change it.
        unsafe { std::env::set_var("PATHEXT", ".COM;.EXE;.BAT;.CMD") };
    }
    which::which_in(program, search_path, ".").ok()
}
