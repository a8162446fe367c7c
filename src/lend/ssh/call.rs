//! The user's arguments, read just far enough to find the command.

use crate::model::Failure;

/// The options of `ssh` that take a value.
const WITH_VALUE: &str = "BDEFIJLOPQRSWbceilmopw";
/// With these, `ssh` runs no command of ours, or leaves the process that the run lives by.
const WITHOUT_SESSION: &str = "GNOQVWfs";

/// The arguments of `ssh`.
#[derive(Debug, PartialEq)]
pub(crate) struct Call<'a> {
    /// All that comes before the command.
    pub options: &'a [String],
    pub host: &'a str,
    pub command: &'a [String],
}

impl<'a> Call<'a> {
    /// Like `ssh`, this takes options after the host too.
    pub(crate) fn parse(args: &'a [String]) -> Result<Self, Failure> {
        let (mut host, mut at, mut takes_options) = (None, 0, true);
        while let Some(word) = args.get(at) {
            match word.strip_prefix('-') {
                Some("-") if takes_options => takes_options = false,
                Some(letters) if takes_options => {
                    let with_value = letters.find(|letter| WITH_VALUE.contains(letter));
                    let mut own = letters[..with_value.map_or(letters.len(), |at| at + 1)].chars();
                    if let Some(letter) = own.find(|letter| WITHOUT_SESSION.contains(*letter)) {
                        return Err(Failure::usage(
                            format!("with -{letter}, ssh has no session to lend the run to"),
                            "leave it out, or use ssh itself",
                        ));
                    }
                    at += usize::from(with_value.is_some_and(|at| at + 1 == letters.len()));
                }
                _ if host.is_none() => host = Some(word.as_str()),
                _ => break,
            }
            at += 1;
        }
        let wrong = || {
            Failure::usage(
                "ssh needs a host, and a value for each option",
                "see `man ssh`",
            )
        };
        let (options, command) = args.split_at_checked(at).ok_or_else(wrong)?;
        Ok(Self {
            options,
            host: host.ok_or_else(wrong)?,
            command,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_starts_where_ssh_would_start_it() {
        for (line, expected) in [
            ("box", Some(("box", ""))),
            ("-i key -At me@box ls -N", Some(("me@box", "ls -N"))),
            ("-ofoo=Ns box -p 22 -vl me ls", Some(("box", "ls"))),
            ("box -- -f", Some(("box", "-f"))),
            ("-- box -f", Some(("box", "-f"))),
            ("-vN box", None),
            ("box -W a:1", None),
            ("box -p", None),
            ("-v", None),
        ] {
            let args = Vec::from_iter(line.split(' ').map(String::from));
            let call = Call::parse(&args).ok();
            let found = call.map(|call| (call.host, call.command.join(" ")));
            assert_eq!(
                found,
                expected.map(|(host, rest)| (host, rest.into())),
                "{line}"
            );
        }
    }
}
