//! Tools that hand their work to a process that is already running. That process has the variables,
//! and so the identity, of whoever started it.

use super::{Draft, Tool};
use crate::model::{Code, Failure};
use crate::plan::Start;
use crate::state::signs_in_to_azure;
use crate::vars;

pub(super) struct Servers;

impl Tool for Servers {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let Start::Command {
            command,
            has_server,
            ..
        } = draft.facts.start
        else {
            return Ok(());
        };
        let refuse =
            |cause: String, fix: String| Err(Failure::new(Code::WrongIdentity, cause, fix));
        let names_azure = |variable: &&str| {
            let text = draft.own.text(variable).unwrap_or_default();
            text.split(['"', ':', ',']).any(signs_in_to_azure)
        };
        if let Some(variable) = [vars::TF_REATTACH_PROVIDERS, vars::PULUMI_DEBUG_PROVIDERS]
            .into_iter()
            .find(names_azure)
        {
            return refuse(
                format!(
                    "{variable} names providers that were started outside this run, and would not be its identity"
                ),
                format!(
                    "unset {variable}, or start those providers and set it in one shell under `azbroker exec`"
                ),
            );
        }
        // Inside a session of its own, screen opens a window there unless it is given `-m`.
        let starts_session = command
            .args
            .iter()
            .any(|arg| arg.starts_with('-') && arg.contains('m'));
        if has_server
            || (command.name == "screen" && draft.own.text(vars::STY).is_some() && !starts_session)
        {
            let tool = &command.name;
            return refuse(
                format!(
                    "a {tool} server is already running, and its windows get its variables and not this run's"
                ),
                format!("run `azbroker exec` inside the {tool} window"),
            );
        }
        Ok(())
    }
}

/// The socket of the tmux server that the command would use, if one is running. `user` is our user's id.
#[cfg(unix)]
pub(crate) fn server_of(
    command: &crate::state::Command,
    env: &crate::env::Env,
    user: u32,
) -> Option<std::path::PathBuf> {
    if command.name != "tmux" {
        return None;
    }
    let option = |letter: char| {
        // tmux's own options come before its subcommand, and some of them take the next word.
        let mut args = command.args.iter();
        while let Some(letters) = args.next()?.strip_prefix('-') {
            let Some(at) = letters.find(['c', 'f', 'L', 'S', 'T']) else {
                continue;
            };
            let attached = Some(&letters[at + 1..]).filter(|value| !value.is_empty());
            let value = attached.or_else(|| args.next().map(String::as_str));
            if letters[at..].starts_with(letter) {
                return value;
            }
        }
        None
    };
    let of_session = env
        .text(vars::TMUX)
        .and_then(|text| Some(text.split(',').next()?.into()));
    let named = |name: &str| {
        env.path(vars::TMUX_TMPDIR)
            .unwrap_or("/tmp".into())
            .join(format!("tmux-{user}/{name}"))
    };
    let chosen = option('S').map(Into::into).or(option('L').map(named));
    chosen.or(of_session).or(Some(named("default")))
}
