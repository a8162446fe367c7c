//! The files that start the daemon at login, in each system's format. Values stay text in all of them.

use std::net::SocketAddr;

/// Every file that we write holds these words, so that we never replace or remove one that the user wrote.
pub(crate) const MARK: &str = "Written by azbroker service install";

pub(crate) struct Daemon {
    /// The program and its arguments.
    pub command: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    pub listen: SocketAddr,
}

impl Daemon {
    /// Whether a file of ours starts its daemon at the same address as this one.
    pub(crate) fn has_port_of(&self, content: &str) -> bool {
        let flag = format!("--listen={}", self.listen);
        (content.split_once(&flag)).is_some_and(|(_, rest)| rest.starts_with(['"', '<']))
    }

    pub(crate) fn systemd_service(&self) -> String {
        let quote = |text: &str| {
            format!(
                "\"{}\"",
                text.replace('\\', r"\\")
                    .replace('"', "\\\"")
                    .replace('%', "%%")
            )
        };
        // systemd expands variables in the arguments, but not in the program's path.
        let arguments = self.command[1..]
            .iter()
            .map(|word| format!(" {}", quote(word).replace('$', "$$")));
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))));
        let (program, arguments, variables) = (
            quote(&self.command[0]),
            String::from_iter(arguments),
            String::from_iter(variables),
        );
        with_lines(
            include_str!("../../config/azbroker.service"),
            &[
                ("ExecStart=", format!("ExecStart={program}{arguments}\n")),
                ("Environment=", variables),
            ],
        )
    }

    pub(crate) fn systemd_socket(&self) -> String {
        with_lines(
            include_str!("../../config/azbroker.socket"),
            &[("ListenStream=", format!("ListenStream={}\n", self.listen))],
        )
    }

    pub(crate) fn launchd_agent(&self, log: &str) -> String {
        let string = |text: &str| {
            format!(
                "<string>{}</string>",
                text.replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;")
            )
        };
        let command = String::from_iter(self.command.iter().map(|word| string(word)));
        let variables = String::from_iter(
            self.variables
                .iter()
                .map(|(name, value)| format!("<key>{name}</key>{}", string(value))),
        );
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {MARK}. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>azbroker</string>
  <key>ProgramArguments</key><array>{command}</array>
  <key>EnvironmentVariables</key><dict>{variables}</dict>
  <key>StandardErrorPath</key>{}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>30</integer>
</dict>
</plist>
"#,
            string(log)
        )
    }

    /// cmd has no way to quote a quote, so there is no script for a value that holds one.
    pub(crate) fn windows_script(&self) -> Option<String> {
        let quote =
            |text: &str| (!text.contains('"')).then(|| format!("\"{}\"", text.replace('%', "%%")));
        // The second line makes cmd read the rest as UTF-8.
        let mut lines = vec![format!("@rem {MARK}."), "@chcp 65001 >nul".into()];
        for (name, value) in &self.variables {
            lines.push(format!("@set {}", quote(&format!("{name}={value}"))?));
        }
        // A backslash before the closing quote would escape it.
        let word = |word: &String| {
            quote(&format!(
                "{word}{}",
                &word[word.trim_end_matches('\\').len()..]
            ))
        };
        let command: Vec<String> = self.command.iter().map(word).collect::<Option<_>>()?;
        lines.push(format!(
            "@start \"\" conhost.exe --headless {}",
            command.join(" ")
        ));
        Some(lines.join("\r\n") + "\r\n")
    }
}

pub(crate) fn command_of_systemd(unit: &str) -> Option<Vec<String>> {
    // No value has a control character, so two of those can stand for the escapes while the line is split.
    let unit = unit
        .replace(r"\\", "\0")
        .replace("\\\"", "\u{1}")
        .replace("%%", "%");
    let words = between(&unit, "ExecStart=\"", "\"\n")?.split("\" \"");
    let word = |(at, word): (usize, &str)| {
        let word = word.replace('\0', "\\").replace('\u{1}', "\"");
        if at == 0 {
            word
        } else {
            word.replace("$$", "$")
        }
    };
    Some(words.enumerate().map(word).collect())
}

pub(crate) fn command_of_launchd(agent: &str) -> Option<Vec<String>> {
    let words = between(agent, "<array><string>", "</string></array>")?.split("</string><string>");
    let word = |word: &str| {
        word.replace("&gt;", ">")
            .replace("&lt;", "<")
            .replace("&amp;", "&")
    };
    Some(words.map(word).collect())
}

pub(crate) fn command_of_windows(script: &str) -> Option<Vec<String>> {
    let words = between(script, "--headless \"", "\"\r\n")?.split("\" \"");
    let word = |word: &str| {
        word[..usize::midpoint(word.len(), word.trim_end_matches('\\').len())].replace("%%", "%")
    };
    Some(words.map(word).collect())
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// A unit from `config/` without its opening comment, in which each line that starts as given is replaced.
fn with_lines(unit: &str, replacements: &[(&str, String)]) -> String {
    let lines = unit
        .lines()
        .skip_while(|line| !line.starts_with('['))
        .map(|line| {
            let found = replacements
                .iter()
                .find(|(start, _)| line.starts_with(start));
            found.map_or(format!("{line}\n"), |(_, replacement)| replacement.clone())
        });
    format!("# {MARK}.\n\n{}", String::from_iter(lines))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_gives_its_command_and_its_port_back() {
        let program = r"/a b/100%/<&amp;>\\x/azbroker";
        let at = |listen: &str| Daemon {
            command: [
                program,
                "serve",
                &format!("--listen={listen}"),
                r"--a=$$b c\",
            ]
            .map(String::from)
            .into(),
            variables: Vec::new(),
            listen: listen.parse().unwrap(),
        };
        let (daemon, other) = (at("127.0.0.1:16925"), at("127.0.0.1:1692"));
        for (file, read) in [
            (
                daemon.systemd_service(),
                command_of_systemd as fn(&str) -> _,
            ),
            (daemon.launchd_agent("log"), command_of_launchd),
            (daemon.windows_script().unwrap(), command_of_windows),
        ] {
            assert_eq!(read(&file).as_ref(), Some(&daemon.command));
            assert!(daemon.has_port_of(&file) && !other.has_port_of(&file));
        }
    }
}
