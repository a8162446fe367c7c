//! Containers that share a network share one relay, so they must be one identity.

use std::collections::HashSet;

use super::IDENTITY_LABEL;
use super::engine::{Container, Engine};
use super::inside::PROGRAM;
use crate::lend::lender::Lender;
use crate::lend::{CHECK_RELAY, PART_COMMAND};
use crate::model::{Code, Failure};

/// The container whose network `mode` leads to, if any. Fails if that network is not for this run.
pub(super) async fn owner(
    engine: Engine<'_>,
    lender: &Lender,
    mode: &str,
) -> Result<Option<Container>, Failure> {
    let (mut mode, mut seen, mut owner) = (mode.to_owned(), HashSet::new(), None);
    while let Some(name) = mode.strip_prefix("container:")
        && seen.insert(name.to_owned())
    {
        let next = engine.inspect(name).await?;
        check_label(&next, lender)?;
        mode = owner.insert(next).host_config.network_mode.clone();
    }
    check_mode(&mode).map(|()| owner)
}

/// Like `owner`, and also fails if any container on that network is another identity's. Providers
/// call a URL that names no identity, so the relay itself could not tell their containers apart.
pub(super) async fn check_all(
    engine: Engine<'_>,
    lender: &Lender,
    mode: &str,
) -> Result<(), Failure> {
    let Some(owner) = owner(engine, lender, mode).await? else {
        return Ok(());
    };
    let (running, mut members) = (engine.running(&[]).await?, vec![&owner]);
    while let Some(member) = members.pop() {
        check_label(member, lender)?;
        if member.label(IDENTITY_LABEL).is_none() {
            check_not_attached(engine, lender, member).await?;
        }
        let has_joined = |other: &&Container| {
            let named = other.host_config.network_mode.strip_prefix("container:");
            other.id != owner.id && named.is_some_and(|it| it == member.id || it == member.name())
        };
        members.extend(running.iter().filter(has_joined));
    }
    Ok(())
}

/// `attach` cannot add a label, so we ask the binary that it has left there. Most containers have none.
async fn check_not_attached(
    engine: Engine<'_>,
    lender: &Lender,
    container: &Container,
) -> Result<(), Failure> {
    let identity = lender.identity();
    let args = [
        "exec",
        &container.id,
        PROGRAM,
        PART_COMMAND,
        CHECK_RELAY,
        &identity,
    ];
    let printed = engine.attempt(&args, b"").await?.unwrap_or_default();
    if printed.trim_ascii() != b"false" {
        return Ok(());
    }
    Err(Failure::new(
        Code::WrongIdentity,
        format!(
            "the network of {} is served as another identity, or with other limits",
            container.name()
        ),
        "end the other run, or use its profile and flags",
    ))
}

fn check_label(container: &Container, lender: &Lender) -> Result<(), Failure> {
    let label = container.label(IDENTITY_LABEL);
    if label.is_none_or(|identity| identity == lender.identity()) {
        return Ok(());
    }
    Err(Failure::new(
        Code::WrongIdentity,
        format!(
            "{} was created for another identity, subscription or limits",
            container.name()
        ),
        "use the profile and the flags that it was created with, or create it again",
    ))
}

/// On the host's network the relay would serve every user of that machine.
fn check_mode(mode: &str) -> Result<(), Failure> {
    if mode == "host" || mode.starts_with("ns:") {
        return Err(Failure::usage(
            format!(
                "on the network `{mode}`, every user of the engine's machine would get the run's tokens"
            ),
            "give the container a network of its own, and publish its ports",
        ));
    }
    Ok(())
}
