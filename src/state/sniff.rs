//! What the start of a file says, where its name says nothing.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memchr::memmem;

use super::limits::MIB;
use super::{keys, packing};

const PEEKED_TEXT: u64 = 16 * 1024;
/// zstd yields nothing until it has read a whole block.
const PEEKED_COMPRESSED: u64 = MIB;
const BACKEND_ASSIGNMENTS: &[&str] = &[
    "storage_account_name=",
    "\"storage_account_name\":",
    "\"access_key\":",
    "\"sas_token\":",
    "container_name=",
    "access_key=\"",
    "sas_token=\"",
    "client_secret=\"",
    "client_certificate_password=\"",
    "oidc_token=\"",
    "msi_endpoint=\"",
    "use_msi=",
    "use_oidc=",
    "backend\"azurerm\"{",
];
const TERRAGRUNT_BLOCKS: &[&str] = &["generate\"", "inputs=", "locals{", "remote_state"];

/// The printable ASCII at the start of a file's text.
pub(crate) struct Start {
    ascii: Vec<u8>,
    pub is_saved_plan: bool,
    /// The file is compressed, and nothing could be got out of it.
    pub is_opaque: bool,
}

/// A saved plan is a zip archive, whose first entry has this name.
pub(super) fn is_saved_plan(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") && bytes.get(30..36) == Some(b"tfplan")
}

pub(crate) fn is_compressed(bytes: &[u8]) -> bool {
    packing::is_compressed(bytes) || is_saved_plan(bytes)
}

impl Start {
    pub(crate) fn of(path: &Path, may_be_compressed: bool) -> io::Result<Self> {
        let mut start = Vec::new();
        // Reading a pipe can wait for ever, and so can one of the kernel's files, which claim to be empty.
        if path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.len() > 0)
        {
            let file = File::open(path)?;
            (&file).take(PEEKED_TEXT).read_to_end(&mut start)?;
            match (packing::is_compressed(&start), may_be_compressed) {
                (true, true) => _ = file.take(PEEKED_COMPRESSED).read_to_end(&mut start)?,
                (true, false) => start.clear(),
                _ => {}
            }
        }
        let ascii = packing::peek_ascii(&start, PEEKED_TEXT);
        let is_opaque = packing::is_compressed(&start) && ascii.is_empty();
        Ok(Self {
            ascii,
            is_saved_plan: is_saved_plan(&start),
            is_opaque,
        })
    }

    pub(crate) fn of_text(text: &str) -> Self {
        Self {
            ascii: packing::peek_ascii(text.as_bytes(), PEEKED_TEXT),
            is_saved_plan: false,
            is_opaque: false,
        }
    }

    /// An export can have any name, and most JSON files are not one. Its start gives it away, even
    /// when the rest is lost.
    pub(crate) fn is_pulumi_state(&self) -> bool {
        let has_body = self.has(r#""deployment":{"#) || self.has(r#""checkpoint":{"#);
        let has_mark = self.has("urn:pulumi:")
            || self.has(r#""manifest":{"#)
            || self.ascii.starts_with(br#"{"version":3,"deployment""#)
            || self.ascii.starts_with(br#"{"version":3,"checkpoint""#);
        has_body && has_mark
    }

    /// Whether it is any JSON that Pulumi or Terraform wrote, with its keys in any case.
    pub(crate) fn is_tools_json(&self) -> bool {
        if !self.ascii.starts_with(b"{") {
            return false;
        }
        let folded = Self {
            ascii: self.ascii.to_ascii_lowercase(),
            ..*self
        };
        folded.is_pulumi_state()
            || folded
                .ascii
                .starts_with(br#"{"version":3,"deployment":null"#)
            || (folded.has(r#""terraform_version":""#)
                && (folded.has(r#""lineage":"#)
                    || folded.has(r#""format_version":"#)
                    || folded.has(r#""backend":{"#)))
            || (folded.ascii.starts_with(br#"{"kind":""#) && folded.has(r#""starttime":"#))
            || (folded.has(r#""meta":{"key_provider."#) && folded.has(r#""encrypted_data":"#))
    }

    pub(crate) fn is_backend_config(&self) -> bool {
        BACKEND_ASSIGNMENTS
            .iter()
            .any(|assignment| self.has(assignment))
    }

    pub(crate) fn has_terragrunt_block(&self) -> bool {
        TERRAGRUNT_BLOCKS.iter().any(|block| self.has(block))
    }

    /// Whether a file with a backend's settings has nothing before them, as a script or a manual would.
    pub(crate) fn opens_with_backend(&self) -> bool {
        let first = self.ascii.split(|byte| b"={".contains(byte)).next();
        let first = first.and_then(|word| str::from_utf8(word).ok());
        first.is_some_and(|word| word == "terraform" || keys::is_backend_argument(word))
    }

    fn has(&self, text: &str) -> bool {
        memmem::find(&self.ascii, text.as_bytes()).is_some()
    }
}
