//! Who may read a backup, and the file that replaces a state.

pub(crate) use system::{copy, is_hard_linked, restrict_to_owner};

#[cfg(unix)]
mod system {
    use std::fs::{File, Permissions};
    use std::io;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    use std::path::Path;

    use tempfile::NamedTempFile;

    /// The file is already private, but a umask may have taken away the owner's own rights.
    pub(crate) fn restrict_to_owner(file: &NamedTempFile) -> io::Result<()> {
        file.as_file()
            .set_permissions(Permissions::from_mode(0o600))
    }

    pub(crate) fn copy(from: &Path, to: &NamedTempFile) -> io::Result<()> {
        let (old, file) = (from.metadata()?, to.as_file());
        // Only root can change a file's owner. The group must be kept, or the same mode would admit another
        // group.
        let _ = fchown(file, Some(old.uid()), None);
        if file.metadata()?.gid() != old.gid() {
            fchown(file, None, Some(old.gid())).map_err(|error| {
                io::Error::new(error.kind(), format!("its group cannot be kept: {error}"))
            })?;
        }
        // The ACL comes first, because without it the mode of a file that has one admits the whole group.
        copy_acl(from, file).map_err(|error| {
            io::Error::new(error.kind(), format!("its ACL cannot be kept: {error}"))
        })?;
        // Setting a mode can rewrite an ACL of NFS.
        if file.metadata()?.mode() != old.mode() {
            file.set_permissions(old.permissions())?;
        }
        Ok(())
    }

    #[cfg(target_os = "linux")]
    fn copy_acl(from: &Path, to: &File) -> io::Result<()> {
        use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};
        use rustix::io::Errno;

        const POSIX: &str = "system.posix_acl_access";
        const LARGEST_ATTRIBUTE: usize = 64 * 1024;
        let mut acl = vec![0; LARGEST_ATTRIBUTE];
        for name in [POSIX, "system.nfs4_acl"] {
            let outcome = match getxattr(from, name, &mut acl[..]) {
                // The owner's rights would pass to whoever owns the copy.
                Ok(_) if name == POSIX && to.metadata()?.uid() != from.metadata()?.uid() => {
                    Err(Errno::PERM)
                }
                Ok(length) => {
                    fsetxattr(to, name, &acl[..length], XattrFlags::empty())?;
                    continue;
                }
                // A new file inherits its folder's default ACL, which the old one need not have.
                Err(Errno::NODATA) => fremovexattr(to, name),
                Err(error) => Err(error),
            };
            match outcome {
                Ok(()) | Err(Errno::NODATA | Errno::NOTSUP) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    #[cfg(target_os = "macos")]
    fn copy_acl(from: &Path, to: &File) -> io::Result<()> {
        use std::os::fd::AsRawFd;

        let (from, no_state) = (File::open(from)?, std::ptr::null_mut());
        // SAFETY: both descriptors are open, and the call takes a null state.
        match unsafe {
            libc::fcopyfile(
                from.as_raw_fd(),
                to.as_raw_fd(),
                no_state,
                libc::COPYFILE_ACL,
            )
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub(crate) fn is_hard_linked(path: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.nlink() > 1)
    }
}

#[cfg(windows)]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::windows::ffi::OsStrExt;
    use std::os::windows::io::AsRawHandle;
    use std::path::Path;

    use tempfile::NamedTempFile;
    use windows_sys::Win32::Security::{
        DACL_SECURITY_INFORMATION, GetFileSecurityW, SetFileSecurityW,
    };
    use windows_sys::Win32::Storage::FileSystem::{
        BY_HANDLE_FILE_INFORMATION, GetFileInformationByHandle,
    };

    use crate::os::win32;

    /// The self-relative form of `D:P(A;;FA;;;OW)`: all rights for the owner, and none inherited.
    const OWNER_ONLY: [u32; 12] = [
        0x9004_0001, // revision 1; self-relative, with a protected DACL
        0,           // no owner
        0,           // no group
        0,           // no SACL
        20,          // the DACL's offset
        0x001C_0002, // ACL revision 2, 28 bytes
        1,           // one entry
        0x0014_0000, // allow, 20 bytes
        0x001F_01FF, // FILE_ALL_ACCESS
        0x0000_0101, // S-1-3-4, OWNER RIGHTS
        0x0300_0000,
        4,
    ];
    /// An ACL is at most 64 KiB.
    const LARGEST_DESCRIPTOR: u32 = 65 * 1024;

    pub(crate) fn restrict_to_owner(file: &NamedTempFile) -> io::Result<()> {
        set_access(file.path(), &mut { OWNER_ONLY })
    }

    pub(crate) fn copy(from: &Path, to: &NamedTempFile) -> io::Result<()> {
        let mut descriptor = vec![0u32; LARGEST_DESCRIPTOR as usize / 4];
        let (name, mut needed) = (wide(from), 0);
        // SAFETY: the name ends in a zero, and the buffer is aligned and as long as stated.
        win32::check(unsafe {
            GetFileSecurityW(
                name.as_ptr(),
                DACL_SECURITY_INFORMATION,
                descriptor.as_mut_ptr().cast(),
                LARGEST_DESCRIPTOR,
                &mut needed,
            )
        })?;
        set_access(to.path(), &mut descriptor)
    }

    pub(crate) fn is_hard_linked(path: &Path) -> bool {
        let mut found = BY_HANDLE_FILE_INFORMATION::default();
        File::open(path).is_ok_and(|file| {
            // SAFETY: the handle is open, and the structure is the call's own.
            unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) != 0 }
        }) && found.nNumberOfLinks > 1
    }

    fn set_access(path: &Path, descriptor: &mut [u32]) -> io::Result<()> {
        let (name, descriptor) = (wide(path), descriptor.as_mut_ptr().cast());
        // SAFETY: the name ends in a zero, and both callers pass a whole self-relative descriptor.
        win32::check(unsafe {
            SetFileSecurityW(name.as_ptr(), DACL_SECURITY_INFORMATION, descriptor)
        })
    }

    fn wide(path: &Path) -> Vec<u16> {
        path.as_os_str().encode_wide().chain([0]).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_second_name_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("first");
        std::fs::write(&file, "").unwrap();
        assert!(!super::is_hard_linked(&file));
        std::fs::hard_link(&file, folder.path().join("second")).unwrap();
        assert!(super::is_hard_linked(&file));
    }
}
