//! Finds and removes auth settings in Pulumi and Terraform files. Opens no connection.
//!
//! [`content::check_bytes`] and [`scrub_bytes`] work on bytes alone. [`Report`], [`replace`] and [`survey`]
//! add the file system, and [`Backend`] runs the user's `pulumi`.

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
mod replace;
mod report;
mod rules;
mod search;
mod shapes;
mod shell;
mod sniff;
mod stack_config;
mod survey;
mod syntax;
mod terms;
mod terraform;
mod tree;

pub(crate) use accept::AcceptedUnread;
pub(crate) use backend::{Backend, Stack, StackError};
pub(crate) use backups::Backups;
pub(crate) use content::{Content, Scrubbed, scrub_bytes};
pub(crate) use error::{MORE_MEMORY, Unreadable};
pub(crate) use files::{Input, OnReadError};
pub(crate) use finding::Finding;
pub(crate) use program::{Command, Given, Program, SignIn};
pub(crate) use sniff::is_compressed;
pub(crate) use terms::{FileKind, Omission, Origin, OwnCredentials, Rank};
#[cfg(fuzzing)]
pub(crate) use {content::check_bytes, terms::Removal};

pub(crate) use replace::{NotReplaced, Replaced, replace};
pub(crate) use report::Report;
pub(crate) use search::{Hit, inputs, is_folder};
pub(crate) use shell::printable;
pub(crate) use survey::survey;
pub(crate) use terraform::Modules;
