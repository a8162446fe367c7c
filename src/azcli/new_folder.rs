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

/// Links those entries of `users` that are `wanted` into `target`, as far as that can be done. This call blocks.
pub(crate) fn link_entries(users: &Path, target: &Path, wanted: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(users).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let text = name.to_string_lossy();
        // A link to a lock that has since been released would look held for ever.
        if wanted(&text) && !text.contains("lock") {
            drop(files::link(&entry.path(), &target.join(&name)));
        }
    }
}
