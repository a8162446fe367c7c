//! Compression and text encoding: taken off for reading, and put back the same for writing.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::error::Unreadable;
use super::limits::expansion_limit;
use crate::os::text::{Encoding, Text};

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

/// Gives the text in `bytes`, which may be no longer than `limit`.
pub(super) fn unpack(bytes: &[u8], limit: u64) -> Result<Unpacked<'_>, Unreadable> {
    if bytes.len() as u64 > limit {
        return Err(Unreadable::TooLarge(limit));
    }
    let compression = Compression::of(bytes);
    let (text, encoding) = match compression {
        Some(compression) => {
            let expanded = compression.expand_within_limits(bytes, limit)?;
            let text = decode(&expanded)?;
            (text.content.into_owned().into(), text.encoding)
        }
        None => decode(bytes).map(|text| (text.content, text.encoding))?,
    };
    let packing = Packing {
        compression,
        encoding,
    };
    Ok(Unpacked { text, packing })
}

/// Returns the first `length` bytes of a file's content. `start` may be any prefix of the file.
pub(super) fn peek(start: &[u8], length: u64) -> Vec<u8> {
    let mut content = Vec::new();
    match Compression::of(start) {
        // The start of a stream is a truncated stream: what came out before the error is enough.
        Some(compression) => drop(compression.expand(start, length, &mut content)),
        None => content.extend(start.iter().take(length as usize)),
    }
    content
}

fn decode(bytes: &[u8]) -> Result<Text<'_>, Unreadable> {
    Text::decode(bytes)
        .intact()
        .map_err(|_| Unreadable::NotText)
}

impl Packing {
    /// Stores `pieces`, joined, the way that the input was stored.
    pub(crate) fn pack(&self, pieces: &[&str]) -> io::Result<Vec<u8>> {
        let bytes = self.encoding.encode(pieces);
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
        let decoder: Box<dyn Read> = match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(bytes)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(bytes)?),
        };
        decoder.take(most).read_to_end(out).map(drop)
    }

    fn compress(self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(bytes)?;
                encoder.finish()
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                encoder.write_all(bytes)?;
                encoder.finish()
            }
        }
    }
}
