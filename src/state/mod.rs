//! Finds and removes auth settings in Pulumi and Terraform files. Opens no connection.
//!
//! [`Report`] checks files and [`FileScrub`] scrubs them. [`Backend`] does both through the user's `pulumi`.
//! [`survey`] is the quick check of `doctor`, and [`Program`] is what `exec` reads.

mod accept;
mod advice;
mod backend;
mod backups;
mod content;
mod document;
mod error;
mod files;
mod finding;
mod go_json;
mod json;
mod keys;

mod limits;
mod lock;
mod packing;
mod placeholder;
mod plan_archive;
mod program;
mod pulumi;
mod quoting;
mod replace;
mod report;
mod rules;
mod scrub;
mod search;
mod shapes;
mod sniff;
mod stack_config;
mod survey;
mod syntax;
mod terms;
mod terraform;
mod tree;

pub(crate) use backend::{Backend, Stack, StackError};
pub(crate) use content::Scrubbed;
pub(crate) use error::{MORE_MEMORY, Unreadable};
pub(crate) use finding::Finding;
#[cfg(test)]
pub(crate) use program::Place;
pub(crate) use program::{Command, Given, Program, SignIn, signs_in_to_azure};
pub(crate) use quoting::printable;
pub(crate) use replace::{NotReplaced, Replaced};
pub(crate) use report::Report;
pub(crate) use scrub::{FileScrub, Outcome};
pub(crate) use sniff::is_compressed;
pub(crate) use survey::survey;
pub(crate) use terms::{FileKind, Omission, OwnCredentials, Rank};
#[cfg(fuzzing)]
pub(crate) use {
    content::{Content, check_bytes, scrub_bytes},
    terms::{Origin, Removal},
    terraform::Modules,
};
