//! The zip archive that `terraform plan -out` writes.

use std::io::{self, Read, Seek};

use zip::ZipArchive;

use crate::state::error::Unreadable;
use crate::state::limits::{PLAN_FILES, expansion_limit};

/// The name and the bytes of each file that `accepts` takes. Together they hold at most `limit` bytes.
///
/// The root module's sources are named `tfconfig/m-/FILE`, and those of `module.a.module.b` `tfconfig/m-a.b/FILE`.
pub(crate) fn files(
    mut plan: impl Read + Seek,
    limit: u64,
    accepts: impl Fn(&str) -> bool,
) -> Result<Vec<(String, Vec<u8>)>, Unreadable> {
    const DAMAGED: Unreadable = Unreadable::Damaged("zip");
    let most = limit.min(expansion_limit(plan.seek(io::SeekFrom::End(0))?));
    let mut archive = ZipArchive::new(plan).map_err(|_| DAMAGED)?;
    if archive.len() > PLAN_FILES {
        return Err(Unreadable::TooManyFiles);
    }
    let (mut files, mut room) = (Vec::new(), most);
    for index in 0..archive.len() {
        let name = archive.name_for_index(index).and_then(Result::ok);
        let name = name.ok_or(DAMAGED)?.into_owned();
        if !accepts(&name) {
            continue;
        }
        // The sizes that an archive states are not to be trusted.
        let (file, mut bytes) = (archive.by_index(index).map_err(|_| DAMAGED)?, Vec::new());
        let length = (file.take(room + 1).read_to_end(&mut bytes)).map_err(|_| DAMAGED)?;
        room = match room.checked_sub(length as u64) {
            Some(room) => room,
            None if most == limit => return Err(Unreadable::TooLarge(limit)),
            None => return Err(Unreadable::ExpandsTooFar),
        };
        files.push((name, bytes));
    }
    Ok(files)
}
