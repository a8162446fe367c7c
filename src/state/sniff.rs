//! What the start of a file says, where its name says nothing.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memchr::memmem;

use super::limits::{MIB, SOURCE_BYTES};
use super::tree::hcl;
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
const TERRAFORM_BLOCKS: &[&str] = &[
    "backend",
    "data",
    "locals",
    "module",
    "output",
    "provider",
    "resource",
    "terraform",
    "variable",
];

pub(crate) struct Start {
    /// The printable ASCII at the start of a file's text, with no spaces.
    ascii: Vec<u8>,
    /// The first statement is HCL, and not a line of a script, a manual or an INI file.
    pub opens_as_hcl: bool,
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

fn opens_as_hcl(text: &str) -> bool {
    let (word, rest) = hcl::first_name(text);
    // A shell allows no space before its `=`.
    let is_assignment = rest.starts_with(' ') && rest.trim_start().starts_with('=');
    let is_merge_conflict = rest.starts_with("<<<<<<<");
    !text.starts_with("#!")
        && (is_assignment
            || is_merge_conflict
            || keys::is_backend_argument(word)
            || TERRAFORM_BLOCKS.contains(&word))
}

impl Start {
    /// All of a file that may be a source is looked at, since any number of comments can come first.
    pub(crate) fn of(path: &Path, may_be_source: bool) -> io::Result<Self> {
        let length = if may_be_source {
            SOURCE_BYTES
        } else {
            PEEKED_TEXT
        };
        let mut start = Vec::new();
        // Reading a pipe can wait for ever, and so can one of the kernel's files, which claim to be empty.
        if path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.len() > 0)
        {
            let file = File::open(path)?;
            (&file).take(length).read_to_end(&mut start)?;
            if packing::is_compressed(&start) {
                file.take(PEEKED_COMPRESSED).read_to_end(&mut start)?;
            }
        }
        let content = packing::peek(&start, length);
        Ok(Self {
            is_opaque: packing::is_compressed(&start) && content.is_empty(),
            ..Self::of_content(&content)
        })
    }

    pub(crate) fn of_content(content: &[u8]) -> Self {
        let kept = content
            .iter()
            .filter(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        let text = String::from_iter(kept.map(|&byte| char::from(byte))).replace('\r', "\n");
        Self {
            ascii: text.bytes().filter(u8::is_ascii_graphic).collect(),
            opens_as_hcl: opens_as_hcl(&text),
            is_saved_plan: is_saved_plan(content),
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

    /// Whether HCL with this text could hold a sign-in setting of ours.
    pub(crate) fn may_hold_settings(&self) -> bool {
        let folded = self.ascii.to_ascii_lowercase();
        self.is_backend_config()
            || TERRAGRUNT_BLOCKS.iter().any(|block| self.has(block))
            || keys::backend_credentials()
                .any(|(key, _)| memmem::find(&folded, key.as_bytes()).is_some())
    }

    fn has(&self, text: &str) -> bool {
        memmem::find(&self.ascii, text.as_bytes()).is_some()
    }
}
