//! One Terragrunt unit. Its module is asked about later, when Terraform has a copy of it and calls `az`.

use super::terraform::Loaded;
use super::{Command, Program, files_in, up_from};

pub(super) fn read(command: &Command, program: &mut Program) {
    let folder = command.folder_after(&["working-dir", "terragrunt-working-dir"]);
    let mut files = files_in(&folder, &[".tf", ".tofu", ".hcl"]);
    // A unit includes files from the folders above it.
    for above in &up_from(&folder)[1..] {
        files.extend(files_in(above, &[".hcl"]));
    }
    let unit = Loaded::read(&files, program);
    program.blocks.extend(unit.blocks.into_values());
}
