//! Files as people save them: with a BOM, or in UTF-16.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::held_signals::HeldSignals;
use super::{files, permissions};

const BOM: &str = "\u{FEFF}";
/// Linux follows no more links than this.
const LINK_LIMIT: usize = 40;

/// What some bytes say. They are UTF-8, unless a BOM names UTF-16.
pub(crate) struct Text<'a> {
    /// The text has no BOM and keeps its line ends. U+FFFD stands for bytes that are no character.
    pub content: Cow<'a, str>,
    pub encoding: Encoding,
    is_damaged: bool,
}

/// How a text was stored, so that it can be written back the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Utf8,
    Utf8WithBom,
    Utf16Le,
    Utf16Be,
}

impl<'a> Text<'a> {
    /// UTF-8 is borrowed, so a large state is not copied.
    pub(crate) fn decode(bytes: &'a [u8]) -> Self {
        let (content, found, is_damaged) = UTF_8.decode(bytes);
        let encoding = if found == UTF_16LE {
            Encoding::Utf16Le
        } else if found == UTF_16BE {
            Encoding::Utf16Be
        } else if bytes.starts_with(BOM.as_bytes()) {
            Encoding::Utf8WithBom
        } else {
            Encoding::Utf8
        };
        Self {
            content,
            encoding,
            is_damaged,
        }
    }

    /// Refuses what is not text throughout. UTF-16 with no BOM is refused for its zero bytes.
    pub(crate) fn intact(self) -> io::Result<Self> {
        if self.is_damaged || memchr::memchr(0, self.content.as_bytes()).is_some() {
            return Err(invalid(
                "it is not UTF-8 text, or UTF-16 text with a BOM".into(),
            ));
        }
        Ok(self)
    }
}

impl Encoding {
    /// The bytes of `pieces`, joined. `encoding_rs` cannot write UTF-16.
    pub(crate) fn encode(self, pieces: &[&str]) -> Vec<u8> {
        let bom = if self == Self::Utf8 { "" } else { BOM };
        let pieces = [bom].into_iter().chain(pieces.iter().copied());
        let mut bytes = Vec::with_capacity(pieces.clone().map(str::len).sum());
        let units = pieces.clone().flat_map(str::encode_utf16);
        match self {
            Self::Utf8 | Self::Utf8WithBom => {
                pieces.for_each(|piece| bytes.extend(piece.as_bytes()))
            }
            Self::Utf16Le => bytes.extend(units.flat_map(u16::to_le_bytes)),
            Self::Utf16Be => bytes.extend(units.flat_map(u16::to_be_bytes)),
        }
        bytes
    }
}

/// Reads a text file of at most `limit` bytes.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<String> {
    Ok(Text::decode(&read_bytes(path, limit)?)
        .intact()?
        .content
        .into())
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

/// Like `rewrite_bytes`, for a text. It keeps the encoding too.
pub(crate) fn rewrite(
    path: &Path,
    limit: u64,
    edit: impl FnOnce(&str) -> io::Result<String>,
) -> io::Result<()> {
    rewrite_bytes(path, limit, |bytes| {
        let before = Text::decode(bytes).intact()?;
        Ok(before.encoding.encode(&[&edit(&before.content)?]))
    })
}

/// Replaces a file of the user's in one step, and keeps its mode. A missing file reads as empty.
pub(crate) fn rewrite_bytes(
    path: &Path,
    limit: u64,
    edit: impl FnOnce(&[u8]) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    // The file may be a link into a repository of dotfiles.
    let path = follow_links(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    files::create_private_dir(folder)?;
    let _lock = files::lock_folder(folder);
    let old = match read_bytes(&path, limit) {
        Err(error) if files::is_missing(&error) => None,
        read => Some(read?),
    };
    let before = old.as_deref().unwrap_or_default();
    let bytes = edit(before)?;
    if bytes == before {
        return Ok(());
    }
    if bytes.len() as u64 > limit {
        return Err(invalid(format!(
            "it would be over the limit of {limit} bytes"
        )));
    }
    // A signal must not leave the copy behind, since the file may hold passwords.
    let _signals = HeldSignals::hold();
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    if old.is_some() {
        permissions::copy(&path, &new)?;
    }
    new.write_all(&bytes)?;
    new.as_file().sync_all()?;
    new.persist(&path).map(drop).map_err(|failed| failed.error)
}

/// The file that writing to `path` would reach. Unlike `canonicalize`, this needs no such file yet.
pub(crate) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..LINK_LIMIT {
        match path.read_link() {
            Ok(target) => path = path.with_file_name(target),
            Err(_) => return std::path::absolute(path),
        }
    }
    Err(io::Error::other("its links go round in a circle"))
}

fn invalid(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_is_read_and_written_back_the_same() {
        for bytes in [
            &b"a\xC3\xA9\r\n"[..],
            b"\xEF\xBB\xBFa\xC3\xA9\r\n",
            b"\xFF\xFEa\0\xE9\0\r\0\n\0",
            b"\xFE\xFF\0a\0\xE9\0\r\0\n",
        ] {
            let text = Text::decode(bytes).intact().unwrap();
            assert_eq!(text.content, "a\u{E9}\r\n");
            assert_eq!(text.encoding.encode(&["a\u{E9}", "\r\n"]), bytes);
        }
    }

    #[test]
    fn no_encoding_is_guessed() {
        let (latin1, no_bom, odd, half_a_pair) =
            (b"caf\xE9", b"a\0b\0", b"\xFF\xFEa", b"\xFF\xFE\0\xD8");
        for bytes in [&latin1[..], no_bom, odd, half_a_pair] {
            assert!(Text::decode(bytes).intact().is_err(), "{bytes:?}");
        }
    }
}
