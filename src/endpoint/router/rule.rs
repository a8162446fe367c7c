//! The one rule for a request on the standard port: the holder's own identity needs evidence.

use super::runs::Among;
use crate::config::Callers;
use crate::endpoint::caller::{Caller, Shell};
use crate::model::{Code, Failure, Reason, RunId};

const UNSEEN: &str = "its process cannot be found";

/// Who answers a request.
#[derive(Debug)]
pub(crate) enum Destination {
    /// The holder of the port, as itself.
    Own,
    /// The daemon, as the caller's variables say.
    Shell(Shell),
    /// Another broker.
    Run(RunId),
}

pub(super) struct Situation {
    /// A daemon holds the port. Otherwise a run does, which serves only its own command.
    pub is_daemon: bool,
    pub has_profiles: bool,
    pub admitted_by: Callers,
    pub is_own_user: bool,
}

#[derive(Debug)]
pub(super) enum Verdict {
    Go(Destination),
    /// The holder answers, unless one of those runs is live.
    OwnUnless(Among, Failure),
    Refuse(Failure),
}

pub(super) fn judge(caller: Caller, situation: &Situation) -> Verdict {
    let &Situation {
        is_daemon,
        has_profiles,
        admitted_by,
        is_own_user,
    } = situation;
    let own = Verdict::Go(Destination::Own);
    // A key or `callers = loopback` is how a broker is opened to other containers.
    let expects_unseen = admitted_by != Callers::SameUser;
    match caller {
        Caller::Run(run) => Verdict::Go(Destination::Run(run)),
        Caller::Unregistered => {
            Verdict::Refuse(unplaced("its run has not registered with the daemon"))
        }
        Caller::Unseen if expects_unseen && is_daemon => own,
        Caller::Unseen if expects_unseen || (is_daemon && !has_profiles) => {
            Verdict::OwnUnless(Among::All, unplaced(UNSEEN))
        }
        Caller::Unseen => Verdict::Refuse(unplaced(UNSEEN)),
        _ if !is_daemon => Verdict::Refuse(no_daemon()),
        Caller::Shell(shell) => Verdict::Go(Destination::Shell(shell)),
        // Our runs and profiles are not another user's.
        _ if !is_own_user => own,
        Caller::Doubtful(why) => Verdict::Refuse(unplaced(why)),
        Caller::Plain if admitted_by == Callers::Key => own,
        Caller::Plain if has_profiles => Verdict::Refuse(unplaced(
            "the daemon has profiles, and the caller's variables name none of its identities",
        )),
        Caller::Plain => Verdict::OwnUnless(
            Among::Unseen,
            unplaced("a live `azbroker exec` is hidden from the daemon, or is another version"),
        ),
    }
}

fn unplaced(why: &str) -> Failure {
    Failure::new(
        Code::NotAdmitted,
        format!("it is not known which run or profile the caller belongs to: {why}"),
        "start the tool under `azbroker exec` or in a shell that has evaluated `azbroker env`, or have it call IDENTITY_ENDPOINT with IDENTITY_HEADER",
    )
}

pub(crate) fn no_daemon() -> Failure {
    Failure::new(
        Code::NoCredential,
        "no daemon is running: an `azbroker exec` holds this port, and it serves only its own command",
        "start `azbroker serve`, or run the command under `azbroker exec`",
    )
    .because(Reason::NoDaemon)
}

pub(crate) fn run_has_ended() -> Failure {
    Failure::new(
        Code::NotAdmitted,
        "the `azbroker exec` that this process was started under has ended",
        "start the command under a new `azbroker exec`, or run `azbroker env` to use the daemon",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use Callers::{Key, Loopback, SameUser};

    #[test]
    fn the_holders_own_identity_needs_evidence() {
        let (daemon, with_profiles, run) = ((true, false), (true, true), (false, false));
        let doubtful = || Caller::Doubtful("why");
        let shell = || {
            let url = String::new();
            Caller::Shell(Shell {
                url,
                key: None,
                command_of: None,
            })
        };
        for (caller, (is_daemon, has_profiles), admitted_by, expected) in [
            (shell(), with_profiles, SameUser, "Go(Shell"),
            (shell(), run, SameUser, "Refuse"),
            (Caller::Plain, daemon, SameUser, "OwnUnless(Unseen"),
            (Caller::Plain, with_profiles, SameUser, "Refuse"),
            (Caller::Plain, with_profiles, Loopback, "Refuse"),
            (Caller::Plain, with_profiles, Key, "Go(Own"),
            (Caller::Plain, run, Loopback, "Refuse"),
            (doubtful(), daemon, SameUser, "Refuse"),
            (Caller::Unregistered, daemon, Key, "Refuse"),
            (doubtful(), daemon, Key, "Refuse"),
            (Caller::Unseen, daemon, SameUser, "OwnUnless(All"),
            (Caller::Unseen, with_profiles, SameUser, "Refuse"),
            (Caller::Unseen, with_profiles, Loopback, "Go(Own"),
            (Caller::Unseen, run, SameUser, "Refuse"),
            (Caller::Unseen, run, Loopback, "OwnUnless(All"),
        ] {
            let case = format!("{caller:?} {is_daemon} {has_profiles} {admitted_by:?}");
            let situation = Situation {
                is_daemon,
                has_profiles,
                admitted_by,
                is_own_user: true,
            };
            let verdict = format!("{:?}", judge(caller, &situation));
            assert!(verdict.starts_with(expected), "{case}: {verdict}");
        }
    }
}
