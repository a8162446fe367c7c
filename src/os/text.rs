//! Files as people save them: with a BOM, or in UTF-16.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// How a text was stored, so that it can be written back the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8 { bom: bool },
    Utf16 { big_endian: bool, bom: bool },
}

/// Reads a text file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<String> {
    decode(read_bytes(path, limit)?).map(|(text, _)| text)
}

/// Reads a regular file of at most `limit` bytes. A pipe is refused, since reading one can hang.
pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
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

/// Whether the error means that there is no such file.
pub fn is_missing(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

/// Decodes UTF-8 or UTF-16 and drops the BOM. Line ends stay as they are.
pub fn decode(mut bytes: Vec<u8>) -> io::Result<(String, Encoding)> {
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
