//! `doctor`: each source's verdict, and whatever else would spoil a run.

mod own_files;
mod redact;
mod report;
mod sources;
mod surroundings;

use std::sync::Arc;

use redact::Redactor;
use report::{Check, Level, Report, Summary};

use super::context::{Context, block_on};
use super::log::Prefix;
use super::output::{Exit, FAILED, WRONG_INPUT, print, showing_wait};
use crate::client;
use crate::config::{Env, Flags};
use crate::handoff::environment::URL;
use crate::source::Machine;
use crate::token::Failure;

/// Explain what works here, what does not, and how to fix it
///
/// The report is safe to paste in public: it holds no secret, user name, home path or whole id.
/// It exits 1 if no token can be had or something would spoil a run.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker doctor")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args, env: Env) -> Result<(), Exit> {
    let mut redactor = Redactor::new(&env);
    let context = Context::new(args.flags, env, Prefix::OurName);
    let context =
        context.map_err(|mistakes| Exit::new(WRONG_INPUT, redactor.lines(mistakes.text())))?;
    redactor.hide_settings(&context.settings);
    let mut report = block_on(async {
        Ok(showing_wait(|| "the sources".into(), examine(&context, &mut redactor)).await)
    })?;
    report.texts().for_each(|text| *text = redactor.lines(text));
    print(if args.json {
        format!(
            "{}\n",
            serde_json::to_string_pretty(&report).expect("the keys are text")
        )
    } else {
        report.to_string()
    })?;
    if report.ok {
        Ok(())
    } else {
        Err(Exit::quietly(FAILED.into()))
    }
}

async fn examine(context: &Context, redactor: &mut Redactor) -> Report {
    let machine = Arc::new(Machine::new(Arc::clone(&context.settings), &context.env));
    let (mut examined, running, header, authority, state) = tokio::join!(
        sources::examine(&machine, &context.settings),
        running_broker(context),
        own_files::exported_header(context),
        surroundings::authority(&machine, &context.settings),
        surroundings::state(&context.settings),
    );
    examined
        .names
        .iter()
        .for_each(|name| redactor.hide_name(name));
    let clock = surroundings::clock(&machine);
    let has_broker = running.as_ref().is_some_and(Result::is_ok);
    let broker_decides = matches!(running, Some(Ok(_) | Err(client::Error::Failed(_))));
    if broker_decides {
        examined.set_aside();
    }
    let running = running.map(|asked| asked.map_err(|error| Failure::from(error).within(URL)));
    // Commands here use a running broker, whatever this shell's own sources are.
    let summary = match (running.unwrap_or(examined.outcome), &clock) {
        (Ok(message), _) => Summary { message, fix: None },
        (Err(failure), Some(skew)) if failure.fix().contains("clock") => Summary {
            message: format!("{}, so: {failure}", skew.message),
            fix: Some(skew.fix.clone()),
        },
        (Err(failure), _) => Summary {
            message: failure.cause().into(),
            fix: Some(failure.fix().into()),
        },
    };
    let env = &context.env;
    let mut checks: Vec<Check> = surroundings::variables(env);
    let port = surroundings::port(&context.settings, env.text(URL).filter(|_| has_broker));
    checks.extend(
        [
            own_files::key_file(&context.settings),
            header.filter(|_| has_broker),
            own_files::audit_log(&context.settings),
            surroundings::proxy(env),
            authority,
            clock,
            port,
            surroundings::stand_in(env),
        ]
        .into_iter()
        .flatten(),
    );
    checks.extend(state);
    checks.sort_by_key(|check| check.level);
    Report {
        version: env!("CARGO_PKG_VERSION"),
        ok: summary.fix.is_none() && checks.iter().all(|check| check.level != Level::Problem),
        summary,
        broker_decides,
        sources: examined.rows,
        checks,
    }
}

/// `None` when the environment names no broker.
async fn running_broker(context: &Context) -> Option<Result<String, client::Error>> {
    let url = context.env.text(URL)?;
    let asking = async {
        let client = context
            .client(&url, context.settings.request_timeout)
            .map_err(client::Error::Failed)?;
        let status = client.whoami().await?;
        Ok(format!(
            "the broker at {} gives tokens through {}",
            client.url(),
            status.account.source
        ))
    };
    Some(asking.await)
}
