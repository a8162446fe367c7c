//! `doctor`: each source's verdict, and whatever else would spoil a run.

mod own_files;
mod redact;
mod report;
mod sources;
mod surroundings;

use std::sync::Arc;

pub(crate) use redact::Redactor;
use report::{Check, Level, Report, Summary};

use crate::client;
use crate::model::{Account, Failure, Reason};
use crate::peer::{Peer, check};
use crate::run::Context;
use crate::source::Machine;
use crate::vars;

/// The report is safe to paste in public.
pub(crate) async fn examine(context: &Context, mut redactor: Redactor) -> Report {
    redactor.hide_settings(&context.settings);
    let machine = Arc::new(Machine::new(Arc::clone(&context.settings), &context.env));
    let (mut examined, running, stray, header, authority, state) = tokio::join!(
        sources::examine(&machine, &context.settings),
        running_broker(context),
        surroundings::stray_variable(context),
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
    let broker_url = has_broker
        .then(|| context.env.text(vars::AZBROKER_URL))
        .flatten();
    let broker_decides = matches!(running, Some(Ok(_) | Err(client::Error::Failed(_))));
    if broker_decides {
        examined.defer_to_running_broker();
    }
    let account = match &running {
        Some(Ok((_, account))) => Some(account),
        _ if broker_decides => None,
        _ => examined.account.as_ref(),
    };
    let mfa = account
        .and_then(Account::mfa_advice)
        .map(|(cause, fix)| Check::new("mfa", Level::Note, cause, fix));
    let who = account.map(|account| {
        let profile = account
            .profile
            .as_ref()
            .map(|name| format!(", by the profile {name}"));
        let broker = broker_url
            .as_ref()
            .map(|url| format!(", from the broker at {url}"));
        format!(
            "{}, through {}{}{}",
            sources::describe(account),
            account.source,
            profile.unwrap_or_default(),
            broker.unwrap_or_default()
        )
    });
    let running = running.map(|asked| {
        asked
            .map(|(message, _)| message)
            .map_err(|error| Failure::from(error).within(vars::AZBROKER_URL))
    });
    // Commands here use a running broker, whatever this shell's own sources are.
    let outcome = running.unwrap_or(examined.outcome);
    // The table of sources gives the details.
    let in_short = outcome
        .as_ref()
        .err()
        .filter(|failure| !broker_decides && failure.details().next().is_some())
        .map(Failure::headline);
    let summary = match (outcome, &clock) {
        (Ok(message), _) => Summary { message, fix: None },
        (Err(failure), Some(skew)) if failure.reason == Reason::ClockSuspect => Summary {
            message: format!("{}, so: {failure}", skew.message),
            fix: Some(skew.fix.clone()),
        },
        (Err(failure), _) => Summary {
            message: failure.cause(),
            fix: Some(failure.fix().into()),
        },
    };
    let env = &context.env;
    let mut checks: Vec<Check> = surroundings::variables(env);
    let port = surroundings::port(&context.settings, broker_url).await;
    checks.extend(
        [
            own_files::key_file(&context.settings),
            stray,
            if has_broker { header } else { None },
            own_files::audit_log(&context.settings).await,
            surroundings::proxy(env),
            authority,
            clock,
            mfa,
            port,
            surroundings::stand_in(env).await,
        ]
        .into_iter()
        .flatten(),
    );
    checks.extend(state);
    checks.extend(own_files::stale_entries(context).await);
    checks.sort_by_key(|check| check.level);
    let mut report = Report {
        version: env!("CARGO_PKG_VERSION"),
        ok: summary.fix.is_none() && checks.iter().all(|check| check.level != Level::Problem),
        headline: who.or(in_short).unwrap_or_else(|| summary.message.clone()),
        summary,
        broker_decides,
        sources: examined.rows,
        checks,
    };
    report.texts().for_each(|text| *text = redactor.lines(text));
    report
}

/// `None` when the environment names no broker.
async fn running_broker(context: &Context) -> Option<Result<(String, Account), client::Error>> {
    let link = context.link().transpose()?;
    let asking = async {
        let peer = Peer {
            link: link.map_err(client::Error::Failed)?,
            patience: context.settings.request_timeout,
        };
        let client = peer.client()?;
        let status = client.whoami().await?;
        if peer.link.run.is_none() {
            check::daemon(
                &peer,
                context.request(),
                context.env.is_true(vars::ARM_USE_MSI),
            )
            .await
            .map_err(client::Error::Failed)?;
        }
        Ok((
            format!(
                "the broker at {} gives tokens through {}",
                client.url(),
                status.account.source
            ),
            status.account,
        ))
    };
    Some(asking.await)
}
