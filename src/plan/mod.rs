//! Decides a run: its route, its variables, and what the user is told first. Nothing here does I/O.
//!
//! Every way to start a run gathers [`Facts`], calls [`plan`], and applies the [`Plan`].

mod draft;
mod facts;
mod job;
mod ledger;
mod notices;
mod objection;
mod proxy;
mod question;
mod route;
#[cfg(test)]
mod tests;
mod tools;
mod undo;

use std::path::PathBuf;

use draft::Draft;
pub(crate) use facts::{Facts, RunningBroker, StandIn, Start};
pub(crate) use ledger::{Changes, is_in_use};
pub(crate) use proxy::follows_system_proxy;
pub(crate) use question::{Verdict, verdict};
pub(crate) use route::Route;
#[cfg(unix)]
pub(crate) use tools::server_of;

use crate::model::Failure;

pub(crate) struct Plan {
    pub changes: Changes,
    pub notices: Vec<String>,
    /// The folder in which the real `az` is to find the run's account, with no sign-in.
    pub signed_out_az: Option<PathBuf>,
}

pub(crate) fn plan(facts: &Facts) -> Result<Plan, Failure> {
    let (own, ledger) = facts.env.split();
    let mut draft = Draft::new(facts, &own, &ledger, route::choose(facts, &own)?);
    for tool in tools::ALL {
        tool.prepare(&mut draft)?;
    }
    let proxies = proxy::keep_off_broker(&mut draft);
    let changes = Changes::recording(&draft, &proxies);
    let mut notices = notices::general(facts, &own, &changes);
    notices.append(&mut draft.notices);
    Ok(Plan {
        changes,
        notices,
        signed_out_az: draft.signed_out_az,
    })
}
