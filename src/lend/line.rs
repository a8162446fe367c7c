//! What a relay and its lender say to each other: one JSON value on each line.
//!
//! The lender sends a [`Greeting`] and gets a [`Ready`]. Then each [`Question`] gets an [`Answer`], in any order.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Failure;

/// This is room for the longest request that the endpoint takes, with its escapes.
pub(super) const QUESTION_LIMIT: u64 = 64 * 1024;

#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub version: String,
    /// A short hash of who the run is. A container has it in its URL, and takes no other identity.
    pub identity: String,
    pub patience: Duration,
    /// The `exec` that another machine is to start.
    pub exec: Option<RemoteExec>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RemoteExec {
    pub via: String,
    /// A script for the user's shell, as `ssh` would give it. An empty one means the shell itself.
    pub script: String,
}

pub(super) type Ready = Result<(), Failure>;

/// All that the run learns of a request. It has no room for a key or for a header of our own.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Question {
    pub id: u64,
    pub is_post: bool,
    pub path: String,
    pub query: String,
    pub body: String,
    /// These two tell azd's dialect from the others.
    pub has_bearer: bool,
    pub content_type: Option<String>,
    pub user_agent: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub id: u64,
    /// The status and the JSON of the broker's reply.
    pub reply: Result<(u16, String), Failure>,
}

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("our messages have only text keys");
    line.push(b'\n');
    line
}
