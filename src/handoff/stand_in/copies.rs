//! Copies of this binary under its own name and each stand-in's, for a container that cannot link to it.

#![allow(
    clippy::disallowed_methods,
    reason = "the command has no event loop, and nobody waits on it for a token"
)]

use std::env::consts::EXE_SUFFIX;
use std::path::Path;
use std::{fs, io};

use super::list::names;
use crate::model::Failure;
use crate::os::files;
use crate::os::process::own_program;

/// Any user can run the copies. No program is replaced but an earlier copy.
pub(crate) fn install_copies(folder: &Path) -> Result<(), Failure> {
    let cannot = |error: io::Error| {
        Failure::system(
            format!("cannot install in {}: {error}", folder.display()),
            "name a folder that this user can write, such as a pod's emptyDir",
        )
    };
    let file = |name: &str| folder.join(format!("{name}{EXE_SUFFIX}"));
    let own = file(env!("CARGO_PKG_NAME"));
    let binary = own_program().and_then(fs::read).map_err(cannot)?;
    let earlier = fs::read(&own).ok();
    let is_foreign = |path: &Path| match fs::read(path) {
        Ok(found) => found != binary && Some(found) != earlier,
        Err(_) => path.symlink_metadata().is_ok(),
    };
    if let Some(path) = names().map(file).find(|path| is_foreign(path)) {
        return Err(Failure::usage(
            format!("{} is there already, and is not ours", path.display()),
            "name another folder, and put it first on PATH",
        ));
    }
    fs::create_dir_all(folder).map_err(cannot)?;
    // Our own name comes last, since that file shows which others are earlier copies.
    for path in names().map(file).chain([own]) {
        files::write_if_changed(&path, &binary, 0o755).map_err(cannot)?;
        #[cfg(unix)]
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .map_err(cannot)?;
    }
    Ok(())
}
