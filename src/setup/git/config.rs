//! The helper's entries in git's global configuration.
//!
//! `git config` changes one value at a time, and adds to a section wherever that stands. Ours must
//! come last, and all at once, so we rewrite the file ourselves.

use std::path::{Path, PathBuf};

use super::{COMMAND, HOST, OLDER_HOSTS, SECTIONS};
use crate::config::{Flags, setting};
use crate::env::Env;
use crate::log::tell;
use crate::model::{Failure, ProfileName, Quoting};
use crate::os::{files, text};
use crate::setup::lasting::Lasting;
use crate::setup::stale::{Entry, if_missing};
use crate::setup::{FILE_LIMIT, on_file, path_as_text, require_program, run_program};
use crate::vars;

/// With the path, we can tell an organisation that has a helper of its own.
const PATH_LINE: &str = "useHttpPath = true # for azbroker";

/// Makes git ask us, as the profile in `flags` or else as whoever its shell or run is.
pub(crate) async fn register(flags: &Flags, env: &Env) -> Result<(), Failure> {
    // git runs a helper through sh on every system.
    let quote = |text: &str| Quoting::Unix.quote(text);
    let mut helper = format!("!{}{COMMAND}", quote(&Lasting::find(env).await?.path));
    if let Some(name) = flags.values.get(setting::profile.name) {
        helper += &format!(" -p {}", quote(name.trim()));
    }
    if let Some(file) = &flags.config {
        helper += &format!(" --config {}", quote(&path_as_text(Ok(file))?));
    }
    let helper = helper.replace('\\', r"\\").replace('"', "\\\"");
    // The empty value shuts out the user's other helpers, for these hosts alone.
    let sections = SECTIONS.map(|url| {
        format!(
            "{}\n\thelper =\n\thelper = \"{helper}\"\n\t{PATH_LINE}\n",
            heading(url)
        )
    });
    replace_entries(sections.concat(), env).await?;
    tell(format_args!(
        "git now asks azbroker for {HOST} and *{OLDER_HOSTS}"
    ));
    Ok(())
}

pub(crate) async fn unregister(env: &Env) -> Result<(), Failure> {
    tell(if replace_entries(String::new(), env).await? {
        "git no longer asks azbroker for Azure DevOps"
    } else {
        "git had no entry for azbroker"
    });
    Ok(())
}

pub(in crate::setup) async fn entry(env: &Env) -> Option<Entry> {
    let key = format!("credential.{}.helper", SECTIONS[0]);
    let ask = ["config", "--global", "--get", &key, COMMAND];
    let helper = String::from_utf8(run_program("git", &ask, env).await.ok()?.stdout).ok()?;
    let (program, flags) = helper.trim_end().strip_prefix('!')?.rsplit_once(COMMAND)?;
    let program = program.strip_prefix('\'')?.strip_suffix('\'')?;
    let program = program.replace(r"'\''", "'").replace(r"'\\'", r"\");
    // A profile in another settings file is not ours to look for.
    let profile = flags
        .strip_prefix(" -p '")
        .and_then(|rest| rest.strip_suffix('\''));
    let profile = profile.and_then(|name| ProfileName::parse(name).ok());
    Some(Entry {
        reader: "git",
        missing_program: if_missing(program).await,
        command: format!(
            "azbroker setup git{}",
            if profile.is_some() { "" } else { flags }
        ),
        profile,
    })
}

/// Puts `sections` at the file's end, in place of our earlier entries. Returns whether there were any.
async fn replace_entries(sections: String, env: &Env) -> Result<bool, Failure> {
    let rewrite = move |path: &Path| {
        let mut had_any = false;
        // git takes any encoding, so the user's own lines stay bytes.
        text::rewrite_bytes(path, FILE_LIMIT, |before| {
            let mut after = without_our_entries(before);
            had_any = after != before;
            let line_end = if before.ends_with(b"\r\n") {
                "\r\n"
            } else {
                "\n"
            };
            if !(sections.is_empty() || after.is_empty() || after.ends_with(b"\n")) {
                after.extend(line_end.as_bytes());
            }
            after.extend(sections.replace('\n', line_end).as_bytes());
            Ok(after)
        })?;
        Ok(had_any)
    };
    on_file("change", &global_file(env).await?, rewrite).await
}

/// The file that `git config --global` would change.
async fn global_file(env: &Env) -> Result<PathBuf, Failure> {
    // On Windows only git knows which folder it takes for the home. This also shows that it can read the file.
    let ask = [
        "-c",
        "azbroker.home=~/",
        "config",
        "--type=path",
        "azbroker.home",
    ];
    let home = require_program("git", &ask, env, "correct your git configuration").await?;
    let home = PathBuf::from(String::from_utf8_lossy(&home).trim_end_matches(['\r', '\n']));
    if let Some(named) = env.path(vars::GIT_CONFIG_GLOBAL) {
        return Ok(named);
    }
    let xdg = env
        .path(vars::XDG_CONFIG_HOME)
        .unwrap_or(home.join(".config"));
    let choose = move |usual: &Path| {
        let all = [usual.into(), xdg.join("git").join("config")];
        Ok(all
            .into_iter()
            .find(|file| files::exists(file))
            .unwrap_or(usual.into()))
    };
    on_file("read", &home.join(".gitconfig"), choose).await
}

fn heading(url: &str) -> String {
    format!("[credential \"{url}\"]")
}

/// A section of ours that the user has added to keeps its heading, and their lines.
pub(crate) fn without_our_entries(content: &[u8]) -> Vec<u8> {
    let text = |line: &[u8]| {
        String::from_utf8_lossy(line)
            .trim_matches([' ', '\t', '\r', '\n', '\u{FEFF}'])
            .to_owned()
    };
    let helper = |line: &[u8]| {
        let text = text(line);
        let (key, value) = text.split_once('=')?;
        key.trim()
            .eq_ignore_ascii_case("helper")
            .then(|| value.trim().to_owned())
    };
    let lines = Vec::from_iter(content.split_inclusive(|byte| *byte == b'\n'));
    let mut kept = Vec::new();
    for section in lines.chunk_by(|_, next| !text(next).starts_with('[')) {
        if !SECTIONS.map(heading).contains(&text(section[0])) {
            kept.extend(section.concat());
            continue;
        }
        let is_ours = |at: usize| {
            // An empty value belongs to the helper that follows it, if any does.
            let mut from_here = section[at..].iter().filter_map(|line| helper(line));
            text(section[at]) == PATH_LINE
                || (helper(section[at]).is_some()
                    && from_here
                        .find(|it| !it.is_empty())
                        .is_none_or(|it| it.contains(COMMAND)))
        };
        let users = Vec::from_iter(
            (1..section.len())
                .filter(|at| !is_ours(*at))
                .map(|at| section[at]),
        );
        let is_setting = |line: &&[u8]| text(line).starts_with(|c: char| c.is_ascii_alphabetic());
        if users.iter().any(is_setting) {
            kept.extend(section[0]);
        }
        kept.extend(users.concat());
    }
    kept
}
