//! Why input could not be read. No variant can hold text from the input, so none can leak it.

use std::io;

use super::limits::{EXPANSION_RATIO, MIB, PLAN_FILES, SOURCE_BYTES};

pub(crate) const MORE_MEMORY: &str =
    "allow the command memory of three times the state's expanded size";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is not UTF-8 text, or UTF-16 text with a BOM")]
    NotText,
    #[error("it is not a zip archive, as a saved plan is")]
    NotAPlan,
    #[error("it is not a kubeconfig in YAML or JSON")]
    NotAKubeconfig,
    #[error("it is a folder")]
    Folder,
    #[error("it is truncated: the JSON ends early, at line {line}")]
    Truncated { line: usize },
    #[error("it is not valid {language} at line {line}, column {column}")]
    Syntax {
        language: &'static str,
        line: usize,
        column: usize,
    },
    #[error("its {0} data is truncated or damaged")]
    Damaged(&'static str),
    #[error("it is not a Pulumi state, nor another file of Pulumi, Terraform or Terragrunt")]
    Unknown,
    #[error("it does not start with `{{`, so it is not a Pulumi state or a Terraform state")]
    NotJson,
    #[error("it is encrypted")]
    Encrypted,
    #[error("its text, or a part of it, comes from an expression")]
    Computed,
    #[error("it is the URL of a backend, not a path")]
    BackendUrl,
    #[error("its format version is missing, or is not a whole number")]
    NoVersion,
    #[error("it has a missing, repeated or mistyped field at or before line {line}")]
    Malformed { line: usize },

    #[error("its format version {0} is newer than this azbroker knows")]
    NewerVersion(u32),
    #[error("its format version {0} is older than version 3")]
    OlderVersion(u32),
    #[error("it is over the size limit of {} MiB", .0 / MIB)]
    TooLarge(u64),
    #[error("it expands past the limit of {EXPANSION_RATIO} times its size")]
    ExpandsTooFar,
    #[error("its YAML aliases expand past the limit of {} MiB", SOURCE_BYTES / MIB)]
    TooManyAliases,
    #[error("it holds more files than the limit of {PLAN_FILES}")]
    TooManyFiles,
    #[error("its nesting is past the limit of {0} levels")]
    TooDeep(usize),

    #[error("this folder holds no Pulumi or Terraform file that can be read")]
    NothingFound,
    #[error("its locks cannot be listed: {0}")]
    Locks(io::Error),
}

impl Unreadable {
    /// What to do about it.
    pub(crate) fn fix(&self) -> &'static str {
        match self {
            Self::Io(error) if error.kind() == io::ErrorKind::OutOfMemory => MORE_MEMORY,
            Self::Io(_) | Self::Locks(_) => {
                "check the path and its permissions; for a pipe, pass `-` and use stdin"
            }
            Self::Empty => "if a command was to write it, check that the command succeeded",
            Self::NotText => {
                "if it is text, save it as UTF-8; if it is encrypted, check a decrypted copy"
            }
            Self::NotAPlan => {
                "save the plan again with `plan -out`; if it is encrypted, check a decrypted copy"
            }
            Self::Folder => "name one file, or add --write to scrub every state in the folder",
            Self::Truncated { .. } | Self::Damaged(_) => "export it again, or restore a backup",
            Self::NotJson => {
                "remove any text before the JSON; a source file needs its usual ending, such as .tf"
            }
            Self::Syntax { .. }
            | Self::Malformed { .. }
            | Self::NoVersion
            | Self::NotAKubeconfig => {
                "correct the file, or have the tool that made it write it again"
            }
            Self::Unknown | Self::NothingFound => {
                "pass a Pulumi or Terraform state, the output of `terraform show -json`, or a file or \
                 folder of their sources"
            }
            Self::Encrypted => {
                "pipe `tofu state pull`, `tofu show -json PLAN` or `sops decrypt FILE` into `azbroker state check -`"
            }
            Self::Computed => {
                "write the text in the block, or check what it generates and put `# azbroker:accept unread` above its `contents`"
            }
            Self::BackendUrl => {
                "run `pulumi login URL`, then `azbroker state check --stacks`; for Terraform, pipe \
                 `terraform state pull` into `azbroker state check -`"
            }
            Self::NewerVersion(_) => "upgrade azbroker",
            Self::OlderVersion(_) => "write it again with a current Pulumi or Terraform",
            Self::ExpandsTooFar => "if you trust the file, decompress it and pass the result",
            Self::TooLarge(_) | Self::TooManyFiles => {
                "check that it is the right file; if so, split it"
            }
            Self::TooManyAliases | Self::TooDeep(_) => {
                "check that it is the right file; if so, simplify its deepest value"
            }
        }
    }
}
