//! The command lines of the programs that we start, and read on the way.

use std::ffi::OsString;

use super::{assert_clear_message, assert_ids_inert};
use crate::env::Env;
use crate::handoff::azd;
use crate::lend::{containers, ssh};
use crate::plan::server_of;
use crate::state::Command;

/// Words with a space between each two. No word may be lost or moved.
pub fn commands(data: &[u8]) {
    let words = Vec::from_iter(String::from_utf8_lossy(data).split(' ').map(String::from));
    let args = &words[1..];
    match containers::Call::parse(&Vec::from_iter(words.iter().map(OsString::from))) {
        Ok(call) => {
            assert_eq!(
                [&call.head[..], &call.option_words, &call.tail].concat(),
                words
            );
            call.one_off().unwrap_or(call).detaches();
        }
        Err(failure) => assert_clear_message(&failure),
    }
    match ssh::Call::parse(args) {
        Ok(call) => {
            assert_eq!([call.options, call.command].concat(), args);
            assert!(call.options.iter().any(|word| word == call.host));
        }
        Err(failure) => assert_clear_message(&failure),
    }
    match azd::parse(args) {
        Ok(azd::Call::Login { who, tenant }) => assert_ids_inert(who.iter().chain(&tenant)),
        Ok(azd::Call::Logout) => assert!(args.iter().any(|word| word == "logout")),
        Ok(azd::Call::Token | azd::Call::Other) => {}
        Err(failure) => assert_clear_message(&failure),
    }
    let command = Command::new(&words);
    assert_eq!(
        server_of(&command, &Env::default(), 0).is_some(),
        command.name == "tmux"
    );
}
