//! `Changes` in the formats of `azbroker env`. A value stays text in each of them.

use std::collections::BTreeMap;

use super::environment::Changes;
use crate::model::{Code, Failure, Quoting};

// The values' docs go into completion scripts unescaped, so they hold no `$` or quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For sh, bash and zsh
    Sh,
    /// For fish
    Fish,
    /// For PowerShell
    Powershell,
    /// NAME=VALUE lines for an env file
    Dotenv,
    /// For the environment file of GitHub Actions
    Github,
    /// An object with the fields set and unset
    Json,
}

impl Format {
    pub fn is_shell(self) -> bool {
        matches!(self, Self::Sh | Self::Fish | Self::Powershell)
    }
}

pub fn render(changes: &Changes, format: Format) -> Result<String, Failure> {
    let mut set = BTreeMap::new();
    for (name, value) in &changes.set {
        let text = value.to_str().ok_or_else(|| {
            cannot(
                format!("{name} is not valid UTF-8"),
                "correct it, or use `azbroker exec`",
            )
        })?;
        set.insert(name.as_str(), text);
    }
    if format == Format::Json {
        return Ok(format!(
            "{:#}\n",
            serde_json::json!({ "set": set, "unset": changes.unset })
        ));
    }
    if matches!(format, Format::Dotenv | Format::Github) && !changes.unset.is_empty() {
        let names = Vec::from_iter(changes.unset.iter().map(String::as_str)).join(", ");
        let cause = format!(
            "this format cannot remove a variable, and these would bypass the broker: {names}"
        );
        return Err(cannot(
            cause,
            "give them to the broker alone, or use `azbroker exec` or a shell's format",
        ));
    }
    let removals = changes.unset.iter().map(|name| {
        Ok(match format {
            // Erasing a universal variable would delete it from disk, for every shell.
            Format::Fish => format!(
                "set -eg {name};\nif set -qU {name}; echo 'azbroker: {name} is a universal variable and \
                 bypasses the broker; erase it with set -eU {name}, or use azbroker exec' >&2; end;\n"
            ),
            Format::Powershell => format!("Remove-Item -ErrorAction SilentlyContinue Env:{name}\n"),
            _ => format!("unset {name}\n"),
        })
    });
    let saving = changes.saved.iter().map(|name| Ok(saving(format, name)));
    let assignments = set
        .into_iter()
        .map(|(name, value)| assignment(format, name, value));
    let restoring = changes
        .restored
        .iter()
        .filter(|_| format.is_shell())
        .map(|name| Ok(restoring(format, name)));
    saving
        .chain(removals)
        .chain(assignments)
        .chain(restoring)
        .collect()
}

/// A shell that traces its commands, or exports every variable, would give the value away, so it keeps no copy.
fn saving(format: Format, name: &str) -> String {
    match format {
        Format::Fish => format!(
            "if set -q {name}; and not set -q fish_trace; set -gu _azbroker_{name} ${name}; end;\n"
        ),
        Format::Powershell => format!("$global:_azbroker_{name} = $env:{name}\n"),
        _ => format!(
            "case $-:${{{name}+set}} in *[ax]*:*) ;; *:set) _azbroker_{name}=${name} ;; esac;\n"
        ),
    }
}

fn restoring(format: Format, name: &str) -> String {
    let (copy, notice) = (
        format!("_azbroker_{name}"),
        format!("'azbroker: notice: this shell has no copy of your own {name}; set it again'"),
    );
    match format {
        Format::Fish => format!(
            "if set -q {copy}; and not set -q fish_trace; set -gx {name} ${copy}; set -eg {copy}; else; echo {notice} >&2; end;\n"
        ),
        Format::Powershell => format!(
            "if (Test-Path Variable:{copy}) {{ $env:{name} = $global:{copy}; Remove-Variable -Scope Global {copy} }} else {{ [Console]::Error.WriteLine({notice}) }}\n"
        ),
        _ => format!(
            "case $-:${{{copy}+set}} in *x*:* | *:) echo {notice} >&2 ;; *) export {name}=\"${copy}\" ;; esac; unset {copy};\n"
        ),
    }
}

fn assignment(format: Format, name: &str, value: &str) -> Result<String, Failure> {
    let is_plain = value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.,:/@%+=*[]".contains(&byte));
    let is_one_line = !value.contains(['\r', '\n']);
    Ok(match format {
        Format::Fish => format!("set -gx {name} {};\n", Quoting::Unix.quote(value)),
        Format::Powershell => format!("$env:{name} = {}\n", Quoting::PowerShell.quote(value)),
        // `docker run --env-file` keeps quotes, so only what needs them gets them.
        Format::Dotenv if is_plain => format!("{name}={value}\n"),
        Format::Dotenv if is_one_line && !value.contains(['\'', '\\']) => {
            format!("{name}='{value}'\n")
        }
        Format::Dotenv => {
            let cause = format!(
                "{name} holds a quote, a backslash or a line end, which readers of dotenv files disagree on"
            );
            return Err(cannot(cause, "use another format"));
        }
        Format::Github if is_one_line => format!("{name}={value}\n"),
        Format::Github => {
            let mut end = String::from("AZBROKER_END");
            while value.contains(&end) {
                end.push('_');
            }
            format!("{name}<<{end}\n{value}\n{end}\n")
        }
        Format::Sh | Format::Json => format!("export {name}={}\n", Quoting::Unix.quote(value)),
    })
}

fn cannot(cause: String, fix: &str) -> Failure {
    Failure::new(Code::InvalidRequest, cause, fix)
}
