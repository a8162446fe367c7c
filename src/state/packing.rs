//! Compression and text encoding: taken off for reading, and put back the same for writing.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use ruzstd::decoding::StreamingDecoder;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::error::Unreadable;
use super::limits::expansion_limit;
use crate::os::text::{self, Encoding};

const BOM: &str = "\u{FEFF}";

pub(crate) struct Unpacked<'a> {
    pub text: Cow<'a, str>,
    pub packing: Packing,
}

pub(crate) struct Packing {
    compression: Option<Compression>,
    encoding: Encoding,
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
}

pub(crate) fn is_compressed(bytes: &[u8]) -> bool {
    Compression::of(bytes).is_some()
}

/// Gives the text in `bytes`, which may be neither empty nor longer than `limit`.
pub(crate) fn unpack(bytes: &[u8], limit: u64) -> Result<Unpacked<'_>, Unreadable> {
    if bytes.len() as u64 > limit {
        return Err(Unreadable::TooLarge(limit));
    }
    let compression = Compression::of(bytes);
    let (text, encoding) = match compression {
        Some(compression) => decode(compression.expand_within_limits(bytes, limit)?)?,
        None => match borrow_utf8(bytes) {
            Some(borrowed) => borrowed,
            None => decode(bytes.to_vec())?,
        },
    };
    if text.trim_start().is_empty() {
        return Err(Unreadable::Empty);
    }
    let packing = Packing {
        compression,
        encoding,
    };
    Ok(Unpacked { text, packing })
}

/// Returns the ASCII in the first `length` bytes of a file's text. `start` may be any prefix of the file.
pub(crate) fn peek_ascii(start: &[u8], length: u64) -> Vec<u8> {
    let mut ascii = Vec::new();
    match Compression::of(start) {
        // The start of a stream is a truncated stream: what came out before the error is enough.
        Some(compression) => drop(compression.expand(start, length, &mut ascii)),
        None => ascii.extend(start.iter().take(length as usize)),
    }
    ascii.retain(u8::is_ascii_graphic);
    ascii
}

/// Borrows plain UTF-8, which avoids copying a large state.
fn borrow_utf8(bytes: &[u8]) -> Option<(Cow<'_, str>, Encoding)> {
    let looks_like_utf16 = bytes.iter().take(2).any(|&byte| byte == 0);
    let text = str::from_utf8(bytes).ok().filter(|_| !looks_like_utf16)?;
    let rest = text.strip_prefix(BOM);
    let bom = rest.is_some();
    Some((rest.unwrap_or(text).into(), Encoding::Utf8 { bom }))
}

fn decode(bytes: Vec<u8>) -> Result<(Cow<'static, str>, Encoding), Unreadable> {
    let (text, encoding) = text::decode(bytes).map_err(|_| Unreadable::NotText)?;
    Ok((text.into(), encoding))
}

impl Packing {
    /// Stores `pieces`, joined, the way that the input was stored.
    pub(crate) fn pack(&self, pieces: &[&str]) -> Result<Vec<u8>, Unreadable> {
        let (Encoding::Utf8 { bom } | Encoding::Utf16 { bom, .. }) = self.encoding;
        let pieces = bom.then_some(BOM).into_iter().chain(pieces.iter().copied());
        let mut bytes = Vec::with_capacity(pieces.clone().map(str::len).sum());
        match self.encoding {
            Encoding::Utf8 { .. } => pieces.for_each(|piece| bytes.extend(piece.as_bytes())),
            Encoding::Utf16 { big_endian, .. } => {
                bytes.extend(pieces.flat_map(str::encode_utf16).flat_map(|unit| {
                    if big_endian {
                        unit.to_be_bytes()
                    } else {
                        unit.to_le_bytes()
                    }
                }));
            }
        }
        match self.compression {
            Some(compression) => compression.compress(&bytes),
            None => Ok(bytes),
        }
    }
}

impl Compression {
    /// Detects the compression from the content, as Pulumi does.
    fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    fn expand_within_limits(self, bytes: &[u8], limit: u64) -> Result<Vec<u8>, Unreadable> {
        let by_ratio = expansion_limit(bytes.len() as u64);
        let mut expanded = Vec::new();
        self.expand(bytes, by_ratio.min(limit) + 1, &mut expanded)
            .map_err(|_| match self {
                Self::Gzip => Unreadable::Damaged("gzip"),
                Self::Zstd => Unreadable::Damaged("zstd"),
            })?;
        match expanded.len() as u64 {
            length if length > limit => Err(Unreadable::TooLarge(limit)),
            length if length > by_ratio => Err(Unreadable::ExpandsTooFar),
            _ => Ok(expanded),
        }
    }

    /// Stops without an error once `out` holds `most` bytes.
    fn expand(self, bytes: &[u8], most: u64, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Gzip => MultiGzDecoder::new(bytes)
                .take(most)
                .read_to_end(out)
                .map(drop),
            Self::Zstd => expand_zstd(bytes, most, out),
        }
    }

    fn compress(self, bytes: &[u8]) -> Result<Vec<u8>, Unreadable> {
        match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(bytes)?;
                Ok(encoder.finish()?)
            }
            Self::Zstd => {
                let packed = compress_to_vec(bytes, CompressionLevel::Fastest);
                // This encoder is young, and its output is about to replace someone's state.
                // Reading it back checks the frame's checksum against the text.
                let length = StreamingDecoder::new(&packed[..])
                    .map_err(io::Error::other)
                    .and_then(|mut frame| {
                        let length = io::copy(&mut frame, &mut io::sink())?;
                        verify_checksum(&frame.decoder).map(|()| length)
                    });
                match length {
                    Ok(length) if length == bytes.len() as u64 => Ok(packed),
                    _ => Err(Unreadable::Recompression),
                }
            }
        }
    }
}

/// The decoder reads a single frame and leaves its checksum to the caller.
fn expand_zstd(mut bytes: &[u8], most: u64, out: &mut Vec<u8>) -> io::Result<()> {
    while !bytes.is_empty() {
        if let [0x50..=0x5F, 0x2A, 0x4D, 0x18, a, b, c, d, rest @ ..] = bytes {
            let skipped = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
            bytes = rest.get(skipped..).ok_or(io::ErrorKind::UnexpectedEof)?;
            continue;
        }
        let mut frame = StreamingDecoder::new(&mut bytes).map_err(io::Error::other)?;
        let room = most - out.len() as u64;
        if frame.by_ref().take(room).read_to_end(out)? as u64 == room {
            break;
        }
        verify_checksum(&frame.decoder)?;
    }
    Ok(())
}

fn verify_checksum(frame: &ruzstd::decoding::FrameDecoder) -> io::Result<()> {
    match frame.get_checksum_from_data() {
        stored @ Some(_) if stored != frame.get_calculated_checksum() => {
            Err(io::ErrorKind::InvalidData.into())
        }
        _ => Ok(()),
    }
}
