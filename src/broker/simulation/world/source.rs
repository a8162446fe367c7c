//! The world as the broker meets it: the search for a source, and the source itself.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tokio::time::{Instant, sleep};

use super::{
    ARM, ASSIGNED, AZ, Act, HOME, HOUR, HostKind, Issued, MANAGED, SourceCall, World, ask,
    client_id, id, object_id,
};
use crate::broker::Mode;
use crate::model::{Account, Ask, Code, Failure, Id, Kind, Principal, Secret, Token};
use crate::source::{Capabilities, Choice, Source, SourceFinder};

impl World {
    fn source(self: &Arc<Self>) -> Arc<dyn Source> {
        let (state, host) = (self.state(), self.host);
        let user = &state.signed_in;
        let principal = Principal {
            tenant_id: host.reports_tenant().then(|| id(HOME)),
            client_id: host.reports_client_id().then(|| client_id(user)),
            name: (host == HostKind::AzPerson).then(|| user.clone()),
            object_id: None,
        };
        Arc::new(Scripted {
            world: Arc::clone(self),
            sign_ins: state.sign_ins,
            account: Account::new(host.source(), host.kind(), principal),
        })
    }

    /// Ends a call that began in `era`, when `user` was signed in. A broker cannot detect a wrong principal
    /// before it has seen the right one, so in that case the source fails instead.
    fn perform(&self, ask: &Ask, user: &str, era: u32, act: &Act) -> Result<Token, Failure> {
        let (wall, host) = (self.wall(), self.host);
        let state = &mut *self.state();
        let refuse = |why| Failure::new(Code::WrongIdentity, why, "none");
        let tenant = ask.tenant.as_ref().map_or(HOME, Id::as_str);
        let holder = match &ask.selector {
            Some(selector) => (ASSIGNED.into_iter().chain([user]))
                .find(|name| selector.value().contains(name))
                .ok_or_else(|| refuse("the host has no such identity"))?,
            None => user,
        };
        let (holder, tenant, expires_on) = match *act {
            Act::Issue(life) | Act::Opaque(life) | Act::Repeat(life) => {
                (holder, tenant, wall + life)
            }
            Act::Expired => (holder, tenant, wall - HOUR),
            Act::WrongTenant => (holder, "elsewhere", wall + HOUR),
            Act::WrongPrincipal => ("stranger", tenant, wall + HOUR),
            Act::Fail(ref failure) => return Err(failure.clone()),
        };
        let repeated = state.issued.iter().rposition(|old| {
            matches!(act, Act::Repeat(_))
                && (&old.resource, &*old.holder, &*old.tenant) == (&ask.resource, holder, tenant)
        });
        let readable = repeated.map_or(!matches!(act, Act::Opaque(_)), |old| {
            state.issued[old].readable
        });
        let shown = state
            .shown
            .contains(ask.tenant.as_ref().map_or(HOME, Id::as_str));
        let passes_for_true = match act {
            Act::WrongTenant => !(shown || host.reports_tenant()),
            _ if ask.selector.is_some() || holder == state.rightful => false,
            _ => !(readable && (shown || host.reports_client_id())),
        };
        if passes_for_true && (era == state.era || self.mode == Mode::Pinned) {
            return Err(refuse("the source keeps this lie to itself"));
        }
        let serial = repeated.unwrap_or(state.issued.len());
        if repeated.is_none() {
            let text = if readable {
                format!("e30.{}._{serial}", claims(host, holder, tenant))
            } else {
                format!("opaque_{serial}")
            };
            state.issued.push(Issued {
                token: Token::new(Secret::new(text), expires_on).unwrap(),
                readable,
                resource: ask.resource.clone(),
                tenant: tenant.into(),
                holder: holder.into(),
                monotonic_ends: Vec::new(),
                era,
            });
        }
        let issued = &mut state.issued[serial];
        let life = issued.expires_on().duration_since(wall).unwrap_or_default();
        issued.monotonic_ends.push(Instant::now() + life);
        issued.era = issued.era.max(era);
        Ok(issued.token.clone())
    }
}

#[async_trait]
impl SourceFinder for Arc<World> {
    async fn choose(&self) -> Result<Choice, Failure> {
        self.state().searches += 1;
        let (takes, failure) = self.state().search.clone();
        sleep(takes).await;
        failure.map_or(Ok(()), Err)?;
        let (user, era) = {
            let mut state = self.state();
            state.rightful = state.signed_in.clone();
            (state.signed_in.clone(), state.era)
        };
        // IMDS is found by asking it for a token.
        let first_token = (self.host == HostKind::NamedIdentity)
            .then(|| self.perform(&ask(ARM), &user, era, &Act::Issue(HOUR)))
            .transpose()?;
        Ok(Choice {
            source: self.source(),
            first_token,
        })
    }
}

struct Scripted {
    world: Arc<World>,
    account: Account,
    sign_ins: u32,
}

/// Marks the end of a call, however it comes.
struct CallInProgress<'a>(&'a World, usize);

impl Drop for CallInProgress<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.running -= 1;
        state.calls[self.1].end = Some(Instant::now());
    }
}

#[async_trait]
impl Source for Scripted {
    fn account(&self) -> &Account {
        &self.account
    }

    fn capabilities(&self) -> Capabilities {
        match self.account.source.as_str() {
            AZ => Capabilities::of_program("az"),
            MANAGED => Capabilities::OF_HOST,
            _ => Capabilities::of_service("Entra"),
        }
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        let ((takes, act), user, era, running) = {
            let state = &mut *self.world.state();
            state.running += 1;
            state.calls.push(SourceCall {
                ask: ask.clone(),
                start: Instant::now(),
                end: None,
                at_once: state.running,
                era: state.era,
                act: None,
            });
            let running = CallInProgress(&self.world, state.calls.len() - 1);
            (
                (state.script)(ask),
                state.signed_in.clone(),
                state.era,
                running,
            )
        };
        sleep(takes).await;
        let outcome = self.world.perform(ask, &user, era, &act);
        self.world.state().calls[running.1].act =
            Some(outcome.clone().map_or_else(Act::Fail, |_| act));
        outcome
    }

    fn successor(&self) -> Option<Arc<dyn Source>> {
        let changed = self.world.state().sign_ins != self.sign_ins;
        (changed && self.account.source.as_str() == AZ).then(|| self.world.source())
    }
}

fn claims(host: HostKind, holder: &str, tenant: &str) -> String {
    let application = if host.kind() == Kind::Person {
        "cli"
    } else {
        holder
    };
    URL_SAFE_NO_PAD.encode(format!(
        r#"{{"tid":"{tenant}","oid":"{}","appid":"{}","xms_mirid":"/{holder}"}}"#,
        object_id(holder, tenant),
        client_id(application)
    ))
}
