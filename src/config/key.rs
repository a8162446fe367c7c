//! The file behind `key_file`.

use std::ffi::OsStr;
use std::path::Path;

use crate::model::{Code, Failure, Reason, Secret};
use crate::os::{blocking, files, text};

const SHORTEST: usize = 32;
const LONGEST: usize = 1024;

/// Waits a bounded time for the file. It is for the start of a command, before anything is served.
pub(crate) fn read_key(path: &Path) -> Result<Secret, Failure> {
    blocking::wait(path, read_key_blocking)?
}

pub(crate) fn read_key_blocking(path: &Path) -> Result<Secret, Failure> {
    const MAKE_ONE: &str = "make one with `openssl rand -hex 32`";
    let unusable = |why: &str, fix: &str| {
        Failure::new(
            Code::NotAdmitted,
            format!("the key file {} {why}", shown(path)),
            fix,
        )
        .because(Reason::WrongSetting)
    };
    let content = text::read(path, 4 * LONGEST as u64)
        .map_err(|error| unusable(&format!("cannot be read: {error}"), "check key_file"))?;
    if files::others_can_write(path).unwrap_or(true) {
        return Err(unusable(
            "can be written by others",
            "run `chmod go-w` on it",
        ));
    }
    match content.trim() {
        key if key.len() < SHORTEST => Err(unusable(
            &format!("holds too short a key: under {SHORTEST} characters"),
            MAKE_ONE,
        )),
        key if key.len() > LONGEST || !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(unusable(
                &format!("must hold one word of up to {LONGEST} ASCII characters"),
                MAKE_ONE,
            ))
        }
        key => Ok(Secret::new(key)),
    }
}

/// People sometimes put the key itself in the setting, so a path that looks like a key is not shown.
fn shown(path: &Path) -> String {
    let long = |text: &OsStr| text.len() >= SHORTEST && !text.as_encoded_bytes().contains(&b'.');
    let may_be_key = path.iter().any(long) || (path.is_relative() && long(path.as_os_str()));
    if may_be_key && !files::exists(path) {
        "that key_file names (it takes a path, not the key)".into()
    } else {
        path.display().to_string()
    }
}
