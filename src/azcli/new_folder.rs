//! What a new `az` folder takes over from the user's own.

#![allow(
    clippy::disallowed_methods,
    reason = "its callers run it through `blocking`"
)]

use std::path::Path;
use std::{fs, io};

use crate::os::files;

pub(crate) const BICEP_FOLDER: &str = "bin";

/// Without these `az` would lose the user's cloud and defaults, and look for updates.
const CARRIED_OVER: [&str; 3] = ["config", "clouds.config", "versionCheck.json"];

/// Whatever `target` has already stays as it is. This call blocks.
pub(crate) fn carry_over(users: &Path, target: &Path) -> io::Result<()> {
    for name in CARRIED_OVER
        .iter()
        .filter(|name| users.join(name).is_file() && !target.join(name).exists())
    {
        fs::copy(users.join(name), target.join(name))?;
    }
    files::link_folder(&users.join(BICEP_FOLDER), &target.join(BICEP_FOLDER))
}
