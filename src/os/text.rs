//! Files as people save them: with a BOM, or in UTF-16.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use super::{files, permissions};

/// How a text was stored, so that it can be written back the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8 { bom: bool },
    Utf16 { big_endian: bool, bom: bool },
}

/// Reads a text file of at most `limit` bytes.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<String> {
    decode(read_bytes(path, limit)?).map(|(text, _)| text)
}

/// Reads a regular file of at most `limit` bytes. A pipe is refused, since reading one can hang.
pub(crate) fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(invalid("it is not a regular file".into()));
    }
    let mut bytes = Vec::new();
    // Growing by doubling would ask for up to twice the file's size.
    bytes.try_reserve_exact(path.metadata()?.len().min(limit) as usize + 1)?;
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(invalid(format!("it is over the limit of {limit} bytes")));
    }
    Ok(bytes)
}

/// Replaces a file of the user's in one step, and keeps its encoding and its mode. A missing file reads as empty.
pub(crate) fn rewrite(
    path: &Path,
    limit: u64,
    edit: impl FnOnce(&str) -> io::Result<String>,
) -> io::Result<()> {
    // The file may be a link into a repository of dotfiles.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    files::create_private_dir(folder)?;
    let _lock = files::lock_folder(folder);
    let old = match read_bytes(&path, limit) {
        Err(error) if is_missing(&error) => None,
        read => Some(read?),
    };
    let (before, encoding) = decode(old.clone().unwrap_or_default())?;
    let after = edit(&before)?;
    if after == before {
        return Ok(());
    }
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    if old.is_some() {
        permissions::copy(&path, &new)?;
    }
    new.write_all(&encode(&after, encoding))?;
    new.as_file().sync_all()?;
    new.persist(&path).map(drop).map_err(|failed| failed.error)
}

fn encode(text: &str, encoding: Encoding) -> Vec<u8> {
    let (Encoding::Utf8 { bom } | Encoding::Utf16 { bom, .. }) = encoding;
    let text = format!("{}{text}", if bom { "\u{feff}" } else { "" });
    match encoding {
        Encoding::Utf8 { .. } => text.into_bytes(),
        Encoding::Utf16 {
            big_endian: true, ..
        } => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        Encoding::Utf16 { .. } => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    }
}

/// Whether the error means that there is no such file.
pub(crate) fn is_missing(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

/// Decodes UTF-8 or UTF-16 and drops the BOM. Line ends stay as they are.
pub(crate) fn decode(mut bytes: Vec<u8>) -> io::Result<(String, Encoding)> {
    let utf16 = |big_endian: bool, bom: bool| Encoding::Utf16 { big_endian, bom };
    let encoding = match bytes[..] {
        [0xEF, 0xBB, 0xBF, ..] => Encoding::Utf8 { bom: true },
        [0xFF, 0xFE, ..] => utf16(false, true),
        [0xFE, 0xFF, ..] => utf16(true, true),
        // Every file that we read starts with ASCII, so a zero byte gives away UTF-16 with no BOM.
        [1..=0x7F, 0, ..] => utf16(false, false),
        [0, 1..=0x7F, ..] => utf16(true, false),
        _ => Encoding::Utf8 { bom: false },
    };
    let text = match encoding {
        Encoding::Utf8 { bom } => {
            bytes.drain(..if bom { 3 } else { 0 });
            String::from_utf8(bytes).ok()
        }
        Encoding::Utf16 { big_endian, bom } => {
            decode_utf16(&bytes[if bom { 2 } else { 0 }..], big_endian)
        }
    };
    text.map(|text| (text, encoding))
        .ok_or_else(|| invalid("it is not UTF-8 or UTF-16 text".into()))
}

fn decode_utf16(bytes: &[u8], big_endian: bool) -> Option<String> {
    let (pairs, []) = bytes.as_chunks::<2>() else {
        return None;
    };
    let unit = if big_endian {
        u16::from_be_bytes
    } else {
        u16::from_le_bytes
    };
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<String, _>>()
        .ok()
}

fn invalid(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
