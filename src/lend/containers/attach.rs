//! `attach`: a run with no command, for containers that exist already.

use super::binary::Volume;
use super::engine::{Container, Engine, Words};
use super::follow::Following;
use super::inside::FOLDER;
use super::{network, variables};
use crate::azcli::real_program;
use crate::lend::lender::Lender;
use crate::lend::start_run;
use crate::log;
use crate::model::Failure;
use crate::os::signals::StopSignals;
use crate::run::{Context, block_on, cannot_handle_signals};
use crate::vars;

/// Serves the containers, also after they restart, until a signal or until the last relay has failed.
/// With no `program` it uses Docker if that is there.
pub(crate) fn attach(
    context: &Context,
    program: Option<&str>,
    names: &[String],
) -> Result<(), Failure> {
    let program = match program {
        Some(program) => program,
        None if block_on(real_program("docker", &context.env))?.is_some() => "docker",
        None => "podman",
    };
    let env = start_run(context, &[program.into()])?;
    let (words, patience) = (Words(vec![program.into()]), context.patience());
    let engine = Engine {
        words: &words,
        env: &env,
        patience,
    };
    block_on(async {
        let mut signals = StopSignals::listen().map_err(cannot_handle_signals)?;
        let serving = async {
            let lender = Lender::of_run(&env, patience).await?;
            let mut filters = Vec::new();
            for name in names {
                let container = make_ready(name, engine, &lender, context).await;
                let container = container
                    .map_err(|failure| failure.within(format_args!("cannot serve {name}")))?;
                filters.push(format!("id={}", container.id));
            }
            log::finish();
            log::tell(format_args!("serving {} until Ctrl-C", names.join(", ")));
            let following = Following {
                engine: words.clone(),
                filters,
                services: None,
            };
            let report = |failure, was_last| {
                if was_last {
                    return Err(failure);
                }
                log::failure(&failure);
                Ok(())
            };
            following.serve(engine, &lender, report).await
        };
        tokio::select! {
            () = signals.next() => Ok(()),
            failed = serving => failed,
        }
    })
}

async fn make_ready(
    name: &str,
    engine: Engine<'_>,
    lender: &Lender,
    context: &Context,
) -> Result<Container, Failure> {
    let container = engine.inspect(name).await.map_err(|failure| {
        let program = &engine.words.0[0];
        failure.fixed_by(format!(
            "name a container that `{program} ps` lists, or choose --engine"
        ))
    })?;
    network::check_all(engine, lender, &format!("container:{}", container.id)).await?;
    let own = container.variables();
    variables::check_follows_run(&own)?;
    // Providers would ask the metadata address.
    if own.is_true(vars::ARM_USE_MSI) && own.text(vars::ARM_MSI_ENDPOINT).is_none() {
        return Err(variables::outranked_by(vars::ARM_USE_MSI));
    }
    if !container.state.running {
        tracing::warn!("{name} is not running, and is served once it starts");
    }
    if own.text(vars::IDENTITY_ENDPOINT).is_none() {
        tracing::warn!(
            "{name} was created without the run's variables, so only `az` and the tools that run it are served"
        );
    }
    if !container
        .mounts
        .iter()
        .flatten()
        .any(|mount| mount.destination == FOLDER)
    {
        let volume = Volume::provide(engine, context.settings.container_image.as_deref()).await?;
        volume.copy_into(engine, &container.id).await?;
    }
    Ok(container)
}
