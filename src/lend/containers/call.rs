//! The user's command, read just far enough to add to it.

use std::ffi::OsString;

use super::engine::Words;
use crate::model::Failure;
use crate::state::Command;

/// The options of Docker, podman and Compose that take no value, up to an image or a service.
const SWITCHES: &str = "all-resources build compatibility debug detach disable-content-trust dry-run env-host help http-proxy \
    init interactive no-ansi no-deps no-healthcheck no-hostname no-hosts no-TTY no-tty noout oom-kill-disable passwd privileged \
    publish-all quiet quiet-build quiet-pull read-only read-only-tmpfs remote remove-orphans replace rm rmi rootfs service-ports \
    sig-proxy syslog tls tls-verify tlsverify transient-store tty unsetenv-all use-aliases use-api-socket verbose";
const SHORT_SWITCHES: &str = "DPTdiqrt";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    pub engine: Words,
    pub kind: Kind,
    /// The words up to `run` or `compose`.
    pub head: Vec<String>,
    /// The options that follow those, each with its value or an empty one, and as they were written.
    pub options: Vec<(String, String)>,
    pub option_words: Vec<String>,
    /// The image or Compose's subcommand, and all after it.
    pub tail: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Run,
    Compose,
}

impl Call {
    pub(crate) fn parse(words: &[OsString]) -> Result<Self, Failure> {
        let wrong = || {
            Failure::usage(
                "--containers needs `docker run`, `docker compose`, or the same of podman, as its command",
                "give one of those after `--`, or use `azbroker attach` for containers that a script starts",
            )
        };
        let program = Command::new(words).name;
        let words = words.iter().map(|word| word.to_str().map(String::from));
        let words = Option::<Vec<_>>::from_iter(words).ok_or_else(wrong)?;
        let (engine, kind, head) = match program.as_str() {
            "docker-compose" => (vec!["docker".into()], Kind::Compose, 1),
            "docker" | "podman" | "podman-remote" => {
                let at = 1 + options_in(&words[1..]).1;
                let (kind, length) = match Vec::from_iter(words[at..].iter().map(String::as_str))[..]
                {
                    ["run", ..] => (Kind::Run, 1),
                    ["container", "run", ..] => (Kind::Run, 2),
                    ["compose", ..] => (Kind::Compose, 1),
                    _ => return Err(wrong()),
                };
                (words[..at].to_vec(), kind, at + length)
            }
            _ => return Err(wrong()),
        };
        let (head, rest) = words.split_at(head);
        let (options, length) = options_in(rest);
        let (option_words, tail) = rest.split_at(length);
        Ok(Self {
            engine: Words(engine),
            kind,
            head: head.into(),
            options,
            option_words: option_words.into(),
            tail: tail.into(),
        })
    }

    pub(super) fn values<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let named = self
            .options
            .iter()
            .filter(|(name, _)| names.contains(&name.as_str()));
        named.map(|(_, value)| value.as_str())
    }

    /// Compose's `run` or `exec`, with that subcommand's own options.
    pub(crate) fn one_off(&self) -> Option<Self> {
        let options = options_in(self.tail.get(1..)?).0;
        (self.is("run") || self.is("exec")).then(|| Self {
            options,
            ..self.clone()
        })
    }

    /// Whether the command returns while its containers go on.
    pub(crate) fn detaches(&self) -> bool {
        let options = match self.kind {
            Kind::Run => self.options.clone(),
            Kind::Compose if self.is("start") => return true,
            Kind::Compose if self.is("run") => options_in(&self.tail[1..]).0,
            // `up` takes options after its services too.
            Kind::Compose if self.is("up") => {
                let each = self.tail.chunks(1).flat_map(|word| options_in(word).0);
                each.collect()
            }
            Kind::Compose => return false,
        };
        let is_detach = |name: &String| ["d", "detach", "wait"].contains(&name.as_str());
        (options.iter()).any(|(name, value)| is_detach(name) && value != "false")
    }

    pub(super) fn is(&self, subcommand: &str) -> bool {
        self.tail.first().is_some_and(|word| word == subcommand)
    }
}

/// The options at the start of `words`, and how many words they take.
fn options_in(words: &[String]) -> (Vec<(String, String)>, usize) {
    let (mut options, mut rest) = (Vec::new(), words.iter());
    while let Some(word) = rest
        .as_slice()
        .first()
        .filter(|word| word.starts_with('-') && *word != "--")
    {
        rest.next();
        let mut next_word = || rest.next().cloned().unwrap_or_default();
        if let Some(long) = word.strip_prefix("--") {
            options.push(match long.split_once('=') {
                Some((name, value)) => (name.into(), value.into()),
                None if SWITCHES.split(' ').any(|name| name == long) => {
                    (long.into(), String::new())
                }
                None => (long.into(), next_word()),
            });
            continue;
        }
        let mut letters = word[1..].chars();
        while let Some(letter) = letters.next() {
            let value = match letters.as_str() {
                attached if let Some(value) = attached.strip_prefix('=') => value.into(),
                _ if SHORT_SWITCHES.contains(letter) => {
                    options.push((letter.into(), String::new()));
                    continue;
                }
                "" => next_word(),
                attached => attached.into(),
            };
            options.push((letter.into(), value));
            break;
        }
    }
    (options, words.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Call> {
        Call::parse(&Vec::from_iter(line.split(' ').map(OsString::from))).ok()
    }

    #[test]
    fn a_command_is_split_where_its_program_would_split_it() {
        for (line, engine, options, tail) in [
            (
                "docker run -itd --rm app --net host",
                "docker",
                "i= t= d= rm=",
                "app --net host",
            ),
            (
                "docker -D -c run container run -eA=1 --net=host -p 1:2 app",
                "docker -D -c run",
                "e=A=1 net=host p=1:2",
                "app",
            ),
            (
                "/bin/podman --url u run -ite A -- app",
                "/bin/podman --url u",
                "i= t= e=A",
                "-- app",
            ),
            (
                "docker compose -f a --dry-run -p=b up -d",
                "docker",
                "f=a dry-run= p=b",
                "up -d",
            ),
            ("docker-compose --file", "docker", "file=", ""),
        ] {
            let call = parse(line).unwrap();
            let found = call
                .options
                .iter()
                .map(|(name, value)| format!("{name}={value}"));
            let found = [call.engine.0.clone(), found.collect(), call.tail.clone()];
            assert_eq!(found.map(|words| words.join(" ")), [engine, options, tail]);
            assert_eq!(
                [call.head, call.option_words, call.tail].concat().join(" "),
                line
            );
        }
        for (line, detaches) in [
            ("docker run -itd app", true),
            ("docker run --detach=false app -d", false),
            ("docker compose up api -dV", true),
            ("docker compose up --build", false),
            ("docker compose run --rm -d api", true),
            ("docker compose run api ls -d", false),
        ] {
            assert_eq!(parse(line).unwrap().detaches(), detaches, "{line}");
        }
        for line in [
            "docker",
            "docker -H",
            "docker build .",
            "make run",
            "sudo docker run app",
        ] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
