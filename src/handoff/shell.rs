//! `Changes` in the formats of `azbroker env`. A value stays text in each of them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::env::Env;
use crate::log::tell;
use crate::model::{Code, Failure, Quoting};
use crate::os::console;
use crate::plan::Changes;
use crate::vars;

// The values' docs go into completion scripts unescaped, so they hold no `$` or quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// For sh, bash and zsh
    Sh,
    /// For fish
    Fish,
    /// For PowerShell
    Powershell,
    /// For cmd, to be run line by line with for /f
    Cmd,
    /// NAME=VALUE lines for an env file
    Dotenv,
    /// For the environment file of GitHub Actions
    Github,
    /// An object with the fields set and unset
    Json,
}

impl Format {
    /// That of the shell which this system's users are most likely in.
    pub(crate) fn usual(env: &Env) -> Self {
        if cfg!(windows) && env.text(vars::MSYSTEM).is_none() {
            Self::Powershell
        } else {
            Self::Sh
        }
    }

    pub(crate) fn is_shell(self) -> bool {
        self.can_keep_copies() || self == Self::Cmd
    }

    /// Whether its reader has variables that commands do not get. cmd has none.
    pub(crate) fn can_keep_copies(self) -> bool {
        matches!(self, Self::Sh | Self::Fish | Self::Powershell)
    }

    /// A script that only fails. A shell that evaluates our output does not see our exit code.
    pub(crate) fn failing_script(self) -> &'static str {
        match self {
            Self::Sh | Self::Fish => "false\n",
            Self::Powershell => "throw 'azbroker env --unset has changed nothing'\n",
            Self::Cmd => "cmd /c exit 1\r\n",
            Self::Dotenv | Self::Github | Self::Json => "",
        }
    }
}

pub(crate) fn render(changes: &Changes, format: Format) -> Result<Vec<u8>, Failure> {
    let script = script(changes, format)?;
    match format {
        Format::Cmd => console::encode(&script.replace('\n', "\r\n")).ok_or_else(|| {
            cannot(
                "a value holds a character that cmd's code page lacks".into(),
                "run `chcp 65001` first, or use `azbroker exec`",
            )
        }),
        _ => Ok(script.into()),
    }
}

/// For the changes that shut a shell out, which must be printed whatever their values hold.
pub(crate) fn render_what_fits(mut changes: Changes, format: Format) -> Result<Vec<u8>, Failure> {
    changes.set.retain(|name, value| {
        let alone = Changes {
            set: [(name.clone(), value.clone())].into(),
            ..Changes::default()
        };
        render(&alone, format).is_ok()
    });
    // Without this variable the real az would act as the user.
    changes
        .set
        .entry(vars::AZURE_CONFIG_DIR.into())
        .or_insert_with(|| {
            tell(format_args!(
                "az cannot run in this shell until you unset {}",
                vars::AZURE_CONFIG_DIR
            ));
            if cfg!(windows) { "NUL" } else { "/dev/null" }.into()
        });
    render(&changes, format)
}

fn script(changes: &Changes, format: Format) -> Result<String, Failure> {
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
    let restored = changes.restored.iter().map(String::as_str);
    let needed = Vec::from_iter(restored.filter(|name| vars::says_who(name)));
    if !needed.is_empty() && !format.can_keep_copies() {
        return Err(no_copies(&needed));
    }
    if format == Format::Json {
        return Ok(format!(
            "{:#}\n",
            serde_json::json!({ "set": set, "unset": changes.unset })
        ));
    }
    let mut unset = changes.unset.clone();
    let can_remove = !matches!(format, Format::Dotenv | Format::Github);
    if !can_remove && unset.remove(vars::ARM_USE_MSI) {
        set.insert(vars::ARM_USE_MSI, "false");
    }
    if !can_remove && !unset.is_empty() {
        let names = Vec::from_iter(unset).join(", ");
        let cause = format!(
            "this format cannot remove a variable, and these would bypass the broker: {names}"
        );
        return Err(cannot(
            cause,
            "give them to the broker alone, or use `azbroker exec` or a shell's format",
        ));
    }
    let removals = unset.iter().map(|name| {
        Ok(match format {
            // Erasing a universal variable would delete it from disk, for every shell.
            Format::Fish => format!(
                "set -eg {name};\nif set -qU {name}; echo 'azbroker: {name} is a universal variable and \
                 bypasses the broker; erase it with set -eU {name}, or use azbroker exec' >&2; end;\n"
            ),
            Format::Powershell => format!("Remove-Item -ErrorAction SilentlyContinue Env:{name}\n"),
            Format::Cmd => format!("set \"{name}=\"\n"),
            _ => format!("unset {name}\n"),
        })
    });
    let saving = changes.saved.iter().map(|name| Ok(saving(format, name)));
    let assignments =
        set.into_iter().map(
            |(name, value)| match (format, name, &changes.first_on_path[..]) {
                (Format::Powershell, vars::PATH, first @ [_, ..]) => {
                    Ok(prepending_in_powershell(first))
                }
                _ => assignment(format, name, value),
            },
        );
    let restoring = changes
        .restored
        .iter()
        .map(|name| Ok(restoring(format, name)));
    let lines = saving.chain(removals).chain(assignments).chain(restoring);
    let script = lines.collect::<Result<String, _>>()?;
    Ok(only_with_copies(&needed, script, format))
}

/// Without its own credential or ids, a shell that left the broker would go on as someone else.
fn only_with_copies(names: &[&str], script: String, format: Format) -> String {
    let error = format!("'azbroker: error: {}'", no_copies(names).with_fix());
    let each = |test: fn(&str) -> String| String::from_iter(names.iter().map(|name| test(name)));
    let failing = format.failing_script();
    match format {
        _ if names.is_empty() => script,
        Format::Sh => format!(
            "if {}[ \"${{-#*x}}\" = \"$-\" ]; then\n{script}else\necho {error} >&2\n{failing}fi\n",
            each(|name| format!("[ \"${{_azbroker_{name}+set}}\" ] && "))
        ),
        Format::Fish => format!(
            "if {}not set -q fish_trace;\n{script}else;\necho {error} >&2;\n{failing}end;\n",
            each(|name| format!("set -q _azbroker_{name}; and "))
        ),
        _ => format!(
            "if ({}$true) {{\n{script}}} else {{\nthrow {error}\n}}\n",
            each(|name| format!("(Test-Path Variable:_azbroker_{name}) -and "))
        ),
    }
}

fn no_copies(names: &[&str]) -> Failure {
    let names = names.join(", ");
    cannot(
        format!("this shell has no copy of your own {names}, so nothing was changed"),
        "set those again and repeat this, or open a new shell",
    )
}

/// A shell that traces its commands would give the value away, so it keeps no copy.
fn saving(format: Format, name: &str) -> String {
    match format {
        Format::Fish => format!(
            "if set -q {name}; and not set -q fish_trace; set -gu _azbroker_{name} ${name}; end;\n"
        ),
        Format::Powershell => format!("$global:_azbroker_{name} = $env:{name}\n"),
        _ => format!(
            "case $-:${{{name}+set}} in *x*:* | *:) ;; \
             *a*:*) set +a; _azbroker_{name}=${name}; set -a ;; *) _azbroker_{name}=${name} ;; esac;\n"
        ),
    }
}

fn restoring(format: Format, name: &str) -> String {
    let (copy, notice) = (
        format!("_azbroker_{name}"),
        format!("'azbroker: notice: this shell has no copy of your own {name}; set it again'"),
    );
    match format {
        _ if !format.is_shell() => String::new(),
        Format::Cmd => format!("echo {}\n", notice.trim_matches('\'')),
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
    let is_windows_path = cfg!(windows) && name == vars::PATH;
    let tidied =
        (is_windows_path && format == Format::Dotenv).then(|| without_spare_backslashes(value));
    let value = tidied.as_deref().unwrap_or(value);
    let is_plain = value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.,:/@%+=*[]".contains(&byte));
    let is_one_line = !value.contains(['\r', '\n']);
    Ok(match format {
        // The Unix shells of Windows keep PATH in a form of their own.
        Format::Sh if is_windows_path => format!(
            "_azbroker_path=$(cygpath -up {}) && export PATH=\"$_azbroker_path\"; unset _azbroker_path;\n",
            Quoting::Unix.quote(value)
        ),
        Format::Fish if is_windows_path => format!(
            "set -l _azbroker_path (cygpath -up {}); and set -gx PATH $_azbroker_path;\n",
            Quoting::Unix.quote(value)
        ),
        Format::Cmd if value.contains(|c: char| c.is_control() || "\"%!".contains(c)) => {
            let cause =
                format!("{name} holds a double quote, %, ! or a line end, which cmd could act on");
            return Err(cannot(cause, "use PowerShell, or `azbroker exec`"));
        }
        Format::Cmd => format!("set \"{name}={value}\"\n"),
        Format::Fish => format!("set -gx {name} {};\n", Quoting::Unix.quote(value)),
        Format::Powershell => format!("$env:{name} = {}\n", ascii_for_powershell(value)),
        // `docker run --env-file` keeps quotes, so only what needs them gets them.
        Format::Dotenv if is_plain => format!("{name}={value}\n"),
        Format::Dotenv if is_one_line && !value.contains('\'') && !has_dotenv_escape(value) => {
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

/// The script holds only our folders, so it stays short and keeps what the shell has added since.
fn prepending_in_powershell(folders: &[PathBuf]) -> String {
    let spelled = folders.iter().map(|folder| {
        // On Windows, an entry that holds the separator gets quotes.
        let entry = std::env::join_paths([folder]).unwrap_or_default();
        format!("({})", ascii_for_powershell(&entry.to_string_lossy()))
    });
    let (first, separator) = (
        Vec::from_iter(spelled).join(", "),
        if cfg!(windows) { ';' } else { ':' },
    );
    format!(
        "$env:PATH = (@({first}) + @($env:PATH -split '{separator}' | \
         Where-Object {{ @({first}) -cnotcontains $_ }})) -join '{separator}'\n"
    )
}

/// PowerShell decodes a program's output in the console's code page, so all else is spelled in ASCII.
fn ascii_for_powershell(value: &str) -> String {
    let units = Vec::from_iter(value.encode_utf16());
    let is_printable = |unit: &u16| (0x20..0x7F).contains(unit);
    let runs = units.chunk_by(|unit, next| is_printable(unit) && is_printable(next));
    let mut terms = Vec::from_iter(runs.map(|run| {
        if is_printable(&run[0]) {
            Quoting::PowerShell.quote(&String::from_utf16_lossy(run))
        } else {
            format!("[char]{:#X}", run[0])
        }
    }));
    // The first term decides whether + joins or adds.
    if !units.first().is_some_and(is_printable) {
        terms.insert(0, "''".into());
    }
    terms.join(" + ")
}

/// Windows cannot do without backslashes. In single quotes, readers differ only over two in a row
/// and over one before the closing quote.
fn has_dotenv_escape(value: &str) -> bool {
    if cfg!(windows) {
        value.contains(r"\\") || value.ends_with('\\')
    } else {
        value.contains('\\')
    }
}

fn without_spare_backslashes(path: &str) -> String {
    let folders = std::env::split_paths(path).map(|folder| PathBuf::from_iter(folder.components()));
    std::env::join_paths(folders).map_or(path.into(), |joined| joined.to_string_lossy().into())
}

fn cannot(cause: String, fix: &str) -> Failure {
    Failure::new(Code::InvalidRequest, cause, fix)
}
