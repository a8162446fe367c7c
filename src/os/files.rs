//! Permissions, links, and the files in which a system describes itself.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::fd::AsFd;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The chassis asset tag of every Azure virtual machine.
const AZURE_ASSET_TAG: &[u8] = b"7783-7084-3265-9085-8269-3286-77";

const CA_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Whether the file's group, or everyone, may write it.
#[cfg(unix)]
pub(crate) fn others_can_write(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.permissions().mode() & 0o022 != 0)
}

/// We do not read Windows' access lists, so this is false for every file that exists.
#[cfg(windows)]
pub(crate) fn others_can_write(path: &Path) -> io::Result<bool> {
    path.metadata().map(|_| false)
}

/// Makes `new` another name for `original`. Windows needs a privilege for a symbolic link, so a
/// file gets a hard link there.
pub(crate) fn link(original: &Path, new: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(original, new);
    #[cfg(windows)]
    fs::hard_link(original, new)
}

/// Makes `name` in `folder` lead to the file or folder `original`, in place of any file of that name.
pub(crate) fn relink(original: &Path, folder: &Path, name: &str) -> io::Result<()> {
    #[cfg(windows)]
    if original.is_dir() {
        return junction::create(original, folder.join(name));
    }
    replace(folder, name, |new| link(original, new))
}

/// Gives the files in the folder `original` other names in the folder `new`, unless that exists.
pub(crate) fn link_folder(original: &Path, new: &Path) -> io::Result<()> {
    if !original.is_dir() || new.symlink_metadata().is_ok() {
        return Ok(());
    }
    if cfg!(unix) {
        return link(original, new);
    }
    fs::create_dir(new)?;
    for file in original
        .read_dir()?
        .flatten()
        .filter(|entry| entry.path().is_file())
    {
        let name = new.join(file.file_name());
        // A hard link cannot lead to another drive.
        link(&file.path(), &name).or_else(|_| fs::copy(file.path(), &name).map(drop))?;
    }
    Ok(())
}

/// Puts what `make` makes in the place of `name`, in one step.
pub(super) fn replace(
    folder: &Path,
    name: &str,
    make: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let new = folder.join(format!(".{name}.{}", std::process::id()));
    let _ = fs::remove_file(&new);
    let replaced = make(&new).and_then(|()| fs::rename(&new, folder.join(name)));
    let _ = fs::remove_file(&new);
    replaced
}

/// Replaces a file in one step, unless it has that content already. `mode` counts on Unix only.
pub(crate) fn write_if_changed(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    let (folder, name) = path
        .parent()
        .zip(path.file_name())
        .ok_or(io::ErrorKind::InvalidInput)?;
    replace(folder, &name.to_string_lossy(), |new| {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        options.mode(mode);
        #[cfg(windows)]
        let _ = mode;
        io::Write::write_all(
            &mut options.write(true).create_new(true).open(new)?,
            content,
        )
    })
}

/// Whether the error means that there is no such file.
pub(crate) fn is_missing(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

pub(crate) fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if is_missing(&error) => Ok(()),
        removed => removed,
    }
}

/// The variable that moves `temp_dir`.
pub(crate) const TEMP_VARIABLE: &str = if cfg!(windows) { "TMP" } else { "TMPDIR" };

pub(crate) fn temp_dir() -> PathBuf {
    std::env::temp_dir()
}

/// A new folder for this user alone.
pub(crate) fn private_temp_dir(parent: &Path, prefix: &str) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(fs::Permissions::from_mode(0o700));
    builder.prefix(prefix).tempdir_in(parent)
}

pub(crate) fn exists(path: &Path) -> bool {
    path.exists()
}

/// Locks a folder against other processes until the result is dropped. `None` means that one has it.
pub(crate) fn try_lock_folder(folder: &Path) -> io::Result<Option<File>> {
    // Unix can lock the folder itself, which leaves no file of ours in it.
    let lock = if cfg!(unix) {
        File::open(folder)?
    } else {
        File::create(folder.join("azbroker.lock"))?
    };
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// Like `try_lock_folder`, but it waits its turn. A file system with no locks gives `None`.
pub(crate) fn lock_folder(folder: &Path) -> Option<File> {
    loop {
        match try_lock_folder(folder).ok()? {
            Some(lock) => return Some(lock),
            None => std::thread::sleep(std::time::Duration::from_millis(5)),
        }
    }
}

/// Creates a folder and its missing parents, for this user alone.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Opens a file for appending. A new one is for this user alone.
pub(crate) fn append_private(path: &Path) -> io::Result<File> {
    // Under systemd these are sockets, which cannot be opened by name.
    #[cfg(unix)]
    match path.to_str() {
        Some("/dev/stdout") => return Ok(io::stdout().as_fd().try_clone_to_owned()?.into()),
        Some("/dev/stderr") => return Ok(io::stderr().as_fd().try_clone_to_owned()?.into()),
        _ => {}
    }
    let mut options = OpenOptions::new();
    // Opening a named pipe that nobody reads must fail, not hang. Writes block as usual.
    #[cfg(unix)]
    options.mode(0o600).custom_flags(libc::O_NONBLOCK);
    let file = options.create(true).append(true).open(path)?;
    #[cfg(unix)]
    rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)?;
    Ok(file)
}

/// Whether the firmware says that this is an Azure virtual machine. Uses no network.
pub(crate) fn machine_is_azure() -> bool {
    firmware_description().is_some_and(|dmi| memchr::memmem::find(&dmi, AZURE_ASSET_TAG).is_some())
}

#[cfg(unix)]
fn firmware_description() -> Option<Vec<u8>> {
    fs::read("/sys/class/dmi/id/chassis_asset_tag").ok()
}

#[cfg(windows)]
fn firmware_description() -> Option<Vec<u8>> {
    use windows_sys::Win32::System::SystemInformation::{GetSystemFirmwareTable, RSMB};

    // SAFETY: with no buffer, the call only reports the size.
    let size = unsafe { GetSystemFirmwareTable(RSMB, 0, std::ptr::null_mut(), 0) };
    let mut table = vec![0_u8; size as usize];
    // SAFETY: `table` has room for `size` bytes.
    let written = unsafe { GetSystemFirmwareTable(RSMB, 0, table.as_mut_ptr().cast(), size) };
    (written != 0).then_some(table)
}

/// The one file that holds all of the system's trusted roots, where there is such a file.
pub(crate) fn system_ca_bundle() -> Option<&'static Path> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    CA_BUNDLES.into_iter().map(Path::new).find(|p| p.is_file())
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::Write;

    use super::*;

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn group_and_world_both_count_as_others() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (mode, open) in [(0o600, false), (0o644, false), (0o620, true), (0o602, true)] {
            fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
            assert_eq!(others_can_write(file.path()).unwrap(), open, "{mode:o}");
        }
    }

    #[test]
    fn new_folders_and_logs_are_private_and_logs_grow() {
        let root = tempfile::tempdir().unwrap();
        let log = root.path().join("a/b/log");
        for line in ["one\n", "two\n"] {
            create_private_dir(&root.path().join("a/b")).unwrap();
            let mut file = append_private(&log).unwrap();
            file.write_all(line.as_bytes()).unwrap();
        }
        assert_eq!(fs::read_to_string(&log).unwrap(), "one\ntwo\n");
        assert_eq!(mode(&root.path().join("a")), 0o700);
        assert_eq!(mode(&root.path().join("a/b")), 0o700);
        assert_eq!(mode(&log), 0o600);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_pipe_that_nobody_reads_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, 0o600.into()).unwrap();
        let error = append_private(&pipe).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::ENXIO));
    }
}
