//! Makes this binary, or a failure, runnable under another program's name.
//!
//! Windows gets a batch file, and a script for Git Bash, as the real `az` has. PowerShell quotes
//! differently for an `.exe`, and a hard link to a running program cannot always be deleted.

use std::env::consts::EXE_SUFFIX;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::{fs, io};

use super::files::{remove_if_there, replace, write_if_changed};
use super::process::program_in;
use crate::model::Quoting;

/// The first argument that makes this binary act as if it had been called by the second.
pub(crate) const AS_COMMAND: &str = "__as";

/// The file of this binary, or the one that an upgrade has put in its place.
pub(crate) fn own_file() -> io::Result<PathBuf> {
    let program = std::env::current_exe()?;
    // Linux adds this mark once an upgrade has replaced the file.
    match program.to_str().and_then(|p| p.strip_suffix(" (deleted)")) {
        Some(replaced) => fs::canonicalize(replaced),
        // cmd cannot run a path in the form that this would give on Windows.
        None if cfg!(unix) => fs::canonicalize(program),
        None => Ok(program),
    }
}

/// Like `own_file`, but on Linux it leads to this very version for as long as this process lives.
pub(crate) fn running_file() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") && !std::env::current_exe()?.exists() {
        return Ok(fs::canonicalize("/proc/self")?.join("exe"));
    }
    own_file()
}

/// This is false on a `noexec` mount.
pub(crate) fn can_run_scripts(folder: &Path) -> io::Result<bool> {
    const PROBE: &str = ".probe";
    write_scripts(folder, PROBE, "", "")?;
    Ok(program_in(folder, PROBE).is_some())
}

/// Makes `program`, which is a path of this binary, runnable as `name` in `folder`.
pub(crate) fn install_from(program: &Path, folder: &Path, name: &str) -> io::Result<()> {
    #[cfg(unix)]
    return replace(folder, name, |new| std::os::unix::fs::symlink(program, new));
    #[cfg(windows)]
    install_script(program, folder, name)
}

/// The same, for a program that is an `.exe` on Windows, where a batch file would change its arguments.
pub(crate) fn install_binary(program: &Path, folder: &Path, name: &str) -> io::Result<()> {
    if cfg!(unix) {
        return install_from(program, folder, name);
    }
    copy_if_changed(program, folder, &format!("{name}{EXE_SUFFIX}"))
}

pub(crate) fn remove_binary(folder: &Path, name: &str) -> io::Result<()> {
    remove_if_there(&folder.join(format!("{name}{EXE_SUFFIX}")))
}

/// A copy that is running cannot be replaced, and need not be if it is the same.
fn copy_if_changed(program: &Path, folder: &Path, name: &str) -> io::Result<()> {
    if fs::read(folder.join(name)).ok() == Some(fs::read(program)?) {
        return Ok(());
    }
    replace(folder, name, |new| fs::copy(program, new).map(drop))
}

/// Makes `program` runnable as `name` by a script. It may then be any program that runs this binary.
pub(crate) fn install_script(program: &Path, folder: &Path, name: &str) -> io::Result<()> {
    // cmd reads a batch file in the console's code page, and expands the other two.
    let fits_batch_file = |path: &&str| path.is_ascii() && !path.contains(['%', '!']);
    let for_cmd = match program.to_str().filter(fits_batch_file) {
        Some(path) => path.to_owned(),
        None if cfg!(unix) => String::new(),
        None => {
            let copy = copy_name(name);
            copy_if_changed(program, folder, &copy)?;
            format!("%~dp0{copy}")
        }
    };
    let for_sh = Quoting::Unix.quote(&program.to_string_lossy().replace(MAIN_SEPARATOR, "/"));
    write_scripts(
        folder,
        name,
        &format!("exec {for_sh} {AS_COMMAND} {name} \"$@\"\n"),
        &format!("@\"{for_cmd}\" {AS_COMMAND} {name} %*\r\n"),
    )
}

/// The reverse of `install_from`.
pub(crate) fn remove(folder: &Path, name: &str) -> io::Result<()> {
    if cfg!(windows) {
        remove_if_there(&folder.join(format!("{name}.cmd")))?;
        remove_if_there(&folder.join(copy_name(name)))?;
    }
    remove_if_there(&folder.join(name))
}

/// Makes `name` in `folder` a command that prints `message` and fails. The message must be plain words.
pub(crate) fn write_failing(folder: &Path, name: &str, message: &str) -> io::Result<()> {
    write_scripts(
        folder,
        name,
        &format!("echo '{message}' >&2\nexit 1\n"),
        &format!("@echo {message} 1>&2\r\n@exit /b 1\r\n"),
    )
}

/// No search for `name` finds it.
fn copy_name(name: &str) -> String {
    format!("_{name}.exe")
}

fn write_scripts(folder: &Path, name: &str, for_sh: &str, for_cmd: &str) -> io::Result<()> {
    if cfg!(windows) {
        write_if_changed(
            &folder.join(format!("{name}.cmd")),
            for_cmd.as_bytes(),
            0o700,
        )?;
    }
    write_if_changed(
        &folder.join(name),
        format!("#!/bin/sh\n{for_sh}").as_bytes(),
        0o700,
    )
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_link_replaces_an_old_one_and_leaves_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("az");
        std::os::unix::fs::symlink("/no/such/program", &link).unwrap();
        install_from(&own_file().unwrap(), folder.path(), "az").unwrap();
        let program = std::env::current_exe().unwrap().canonicalize().unwrap();
        assert_eq!(link.read_link().unwrap(), program);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
